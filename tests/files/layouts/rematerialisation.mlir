// A tile that is wanted in two layouts is worked out again in each, if that is cheap.
//
// Arithmetic on an `iota` is.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK-NOT: moves
// CHECK: iota
// CHECK-NEXT: rematerialised
// CHECK: negf
// CHECK-NEXT: tile<64x64xf32>: rematerialised
// CHECK-NOT: moves
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @both_sides(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %count = iota : tile<4096xi32>
  %square = reshape %count : _ -> tile<64x64xi32>
  %ramp = itof %square signed : _ -> tile<64x64xf32>
  %shared = negf %ramp : tile<64x64xf32>
  %before = addf %x, %shared : tile<64x64xf32>
  %t = permute %before [1, 0] : _ -> tile<64x64xf32>
  %back = addf %t, %shared : tile<64x64xf32>
  %y = permute %back [1, 0] : _ -> tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A logarithm is not, so it is computed once and converted.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK: log
// CHECK-NEXT: tile<64x64xf32>: in registers
// CHECK: moves a tile<64x64xf32> through shared memory
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @both_sides(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  %count = iota : tile<4096xi32>
  %square = reshape %count : _ -> tile<64x64xi32>
  %ramp = itof %square signed : _ -> tile<64x64xf32>
  %shared = log %ramp : tile<64x64xf32>
  %before = addf %x, %shared : tile<64x64xf32>
  %t = permute %before [1, 0] : _ -> tile<64x64xf32>
  %back = addf %t, %shared : tile<64x64xf32>
  %y = permute %back [1, 0] : _ -> tile<64x64xf32>
  store_view_tko weak %y, %c_tiles[%i, %j] : _, _, _ -> token
}
