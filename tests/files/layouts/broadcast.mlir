// A broadcast holds no registers of its own: its source takes the layout of its user, less the bits that it adds.
//
// The row is loaded where it is needed, with copies in the threads that share a column.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK-NOT: moves
// CHECK: tile<1x64xf32>: 16-byte accesses; layout ((16,8),4):((4,0),1)
// CHECK-NEXT: broadcast
// CHECK-NEXT: tile<64x64xf32>: rematerialised
// CHECK-NOT: moves
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @add_row(%a: tile<ptr<f32>>, %b: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f32>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(1x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %row, %row_read = load_view_tko weak %b_tiles[%i, %j] : _, _ -> tile<1x64xf32>, token
  %rows = broadcast %row : _ -> tile<64x64xf32>
  %y = addf %x, %rows : tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}
