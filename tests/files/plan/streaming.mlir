// 256 elements are work for one warp, but as many scattered loads get four.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: consumer warps: 4
// CHECK-NOT: resident blocks
entry @take(%a: tile<ptr<f32>>) {
  %at = iota : tile<256xi32>
  %squares = muli %at, %at : tile<256xi32>
  %a1 = reshape %a : _ -> tile<1xptr<f32>>
  %all = broadcast %a1 : _ -> tile<256xptr<f32>>
  %from = offset %all, %squares : _, _ -> tile<256xptr<f32>>
  %x, %read = load_ptr_tko weak %from : _ -> tile<256xf32>, token
  %y = negf %x : tile<256xf32>
  store_ptr_tko weak %from, %y token = %read : _, _ -> token
}

// -----
// A thread loads 32 words. The assembler is told that 32 warps are enough, so that it keeps them all in flight.
// RUN(MUCH): tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// MUCH: resident blocks: 8
//
// With 16 it would do so anyway.
// RUN(LITTLE): tegula compile %s --arch sm_90 --tune warps=8 --emit plan
// LITTLE-NOT: resident blocks
!vector = tensor_view<1048576xf32, strides=[1]>
entry @negate(%a: tile<ptr<f32>>) {
  %aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %tensor = make_tensor_view %aligned, shape=[1048576], strides=[1] : !vector
  %tiles = make_partition_view %tensor : partition_view<tile=(4096), !vector>
  %i, %j, %k = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %tiles[%i] : _, _ -> tile<4096xf32>, token
  %y = negf %x : tile<4096xf32>
  store_view_tko weak %y, %tiles[%i] token = %read : _, _, _ -> token
}

// -----
// `occupancy` is followed where the tiles fit.
// RUN(FITS): tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// FITS: resident blocks: 12
// RUN(FULL): tegula compile %s --arch sm_90 --tune warps=16 --emit plan
// FULL: hint `occupancy = 12` not followed
!vector = tensor_view<1048576xf32, strides=[1]>
entry @negate(%a: tile<ptr<f32>>) optimization_hints=<default = {occupancy = 12}> {
  %aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %tensor = make_tensor_view %aligned, shape=[1048576], strides=[1] : !vector
  %tiles = make_partition_view %tensor : partition_view<tile=(1024), !vector>
  %i, %j, %k = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %tiles[%i] : _, _ -> tile<1024xf32>, token
  %y = negf %x : tile<1024xf32>
  store_view_tko weak %y, %tiles[%i] token = %read : _, _, _ -> token
}
