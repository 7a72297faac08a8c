// A layout spreads through the ops that keep it. A conversion is left where two meet.
//
// An elementwise chain needs none.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK: load_view_tko
// CHECK-NEXT: layout [[L:\(.*]]
// CHECK-NEXT: exp2
// CHECK-NEXT: in registers; layout [[L]]
// CHECK-NEXT: mulf
// CHECK-NEXT: in registers; layout [[L]]
// CHECK-NEXT: store_view_tko
// CHECK-NEXT: layout [[L]]
// CHECK-NOT: moves
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @chain(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %e = exp2 %x : tile<64x64xf32>
  %y = mulf %e, %x : tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A `permute` only renames index bits, but its load and its store cannot both coalesce.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK: load_view_tko
// CHECK-NEXT: 16-byte accesses
// CHECK-NEXT: permute
// CHECK-NEXT: in registers
// CHECK-NEXT: store_view_tko
// CHECK-NEXT: 16-byte accesses
// CHECK-NEXT: moves a tile<64x64xf32> through shared memory
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @transpose(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %y = permute %x [1, 0] : _ -> tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// Two transposes cancel.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK-NOT: moves
// CHECK: store_view_tko
// CHECK-NEXT: 16-byte accesses
// CHECK-NOT: moves
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @there_and_back(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %t = permute %x [1, 0] : _ -> tile<64x64xf32>
  %e = exp2 %t : tile<64x64xf32>
  %y = permute %e [1, 0] : _ -> tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A small tile stays within its warp.
// RUN: tegula compile %s --arch sm_90 --tune warps=1 --emit plan
// CHECK: moves a tile<8x8xf32> by shuffles
// CHECK-NOT: through shared memory
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @small(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(8x8), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(8x8), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<8x8xf32>, token
  %t = permute %x [1, 0] : _ -> tile<8x8xf32>
  %y = addf %x, %t : tile<8x8xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}
