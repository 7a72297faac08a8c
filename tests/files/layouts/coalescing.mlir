// A memory access proposes the layout in which a warp touches whole sectors. Layouts print as (threads, values) to a
// column-major position, as in CuTe.
//
// Each thread has four neighbours of a row, and its neighbouring lane the next four.
// RUN(WIDE): tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// WIDE: load_view_tko
// WIDE-NEXT: 16-byte accesses; layout ((16,2,4),(4,2)):((64,1,4),(16,2))
// WIDE-NEXT: store_view_tko
// WIDE-NEXT: 16-byte accesses; layout ((16,2,4),(4,2)):((64,1,4),(16,2))
// WIDE-NOT: moves
//
// RUN(PLAIN): tegula compile %s --arch sm_90 --tune warps=4 -O 0 --emit plan
// PLAIN: load_view_tko
// PLAIN-NEXT: 4-byte accesses
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @aligned(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(16x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(16x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<16x64xf32>, token
  store_view_tko weak %x, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// Without known alignment, lanes take neighbouring elements.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK: load_view_tko
// CHECK-NEXT: 4-byte accesses; layout ((32,4),(2,4)):((16,4),(512,1))
// CHECK-NEXT: refused: no wider accesses
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @unaligned(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_tensor = make_tensor_view %a, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(16x64), !matrix>
  %c_tensor = make_tensor_view %c, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(16x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<16x64xf32>, token
  store_view_tko weak %x, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// The load is only as wide as keeps the wider store in whole sectors.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK-NOT: moves
// CHECK: load_view_tko
// CHECK-NEXT: 8-byte accesses; layout [[L:\(.*]]
// CHECK: store_view_tko
// CHECK-NEXT: 16-byte accesses; layout [[L]]
// CHECK-NOT: moves
!f16_matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
!f32_matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @widen(%a: tile<ptr<f16>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !f16_matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !f16_matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !f32_matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !f32_matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf16>, token
  %y = ftof %x : _ -> tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}
