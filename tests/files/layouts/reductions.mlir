// A reduction works in the layout that its operand has, and its result comes back with no conversion.
//
// A row of 64 lies within one warp.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK-NOT: moves
// CHECK: load_view_tko
// CHECK-NEXT: layout [[L:\(.*]]
// CHECK-NEXT: reduce
// CHECK-NEXT: over 8 x 8 x 1 (registers, lanes, warps); layout [[L]]
// CHECK-NOT: moves
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @rows(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %totals = reduce %x dim=1 identities=[0.0 : f32] : tile<64x64xf32> -> tile<64xf32> (%l: tile<f32>, %r: tile<f32>) {
    %both = addf %l, %r : tile<f32>
    yield %both : tile<f32>
  }
  %column = reshape %totals : _ -> tile<64x1xf32>
  %all = broadcast %column : _ -> tile<64x64xf32>
  %y = divf %x, %all : tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A column crosses all four.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK-NOT: moves
// CHECK: load_view_tko
// CHECK-NEXT: layout [[L:\(.*]]
// CHECK-NEXT: reduce
// CHECK-NEXT: over 8 x 2 x 4 (registers, lanes, warps); layout [[L]]
// CHECK-NOT: moves
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @columns(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %totals = reduce %x dim=0 identities=[0.0 : f32] : tile<64x64xf32> -> tile<64xf32> (%l: tile<f32>, %r: tile<f32>) {
    %both = addf %l, %r : tile<f32>
    yield %both : tile<f32>
  }
  %row = reshape %totals : _ -> tile<1x64xf32>
  %all = broadcast %row : _ -> tile<64x64xf32>
  %y = divf %x, %all : tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}
