// Loops that load straight from global memory are unrolled, for more loads in flight.
//
// Small tiles.
// RUN(TAKEN): tegula compile %s --arch sm_90 --emit plan
// TAKEN: unrolled {{[2-9]}} times
//
// RUN(LEVEL): tegula compile %s --arch sm_90 -O 1 --emit plan
// LEVEL: refused: not unrolled: that needs -O2
//
// RUN(OFF): tegula compile %s --arch sm_90 --tune unroll=1 --emit plan
// OFF: refused: not unrolled: overridden
//
// RUN(MORE): tegula compile %s --arch sm_90 --tune unroll=8 --emit plan
// MORE: unrolled 8 times
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @column_sums(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(4x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(4x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<4x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<4x128xf32>) {
    %x, %read = load_view_tko weak %a_tiles[%k, %j] : _, _ -> tile<4x128xf32>, token
    %next = addf %acc, %x : tile<4x128xf32>
    continue %next : tile<4x128xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// Two trips.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: not unrolled: it has too few trips
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @column_sums(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(4x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(4x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %steps = constant <i32: 2> : tile<i32>
  %empty = constant <f32: 0.0> : tile<4x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<4x128xf32>) {
    %x, %read = load_view_tko weak %a_tiles[%k, %j] : _, _ -> tile<4x128xf32>, token
    %next = addf %acc, %x : tile<4x128xf32>
    continue %next : tile<4x128xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A step that is only known at launch.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: not unrolled: its step is no small constant
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @column_sums(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>, %steps: tile<i32>, %stride: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(4x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(4x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<4x128xf32>
  %sum = for %k in (%zero to %steps, step %stride) : tile<i32> iter_values(%acc = %empty) -> (tile<4x128xf32>) {
    %x, %read = load_view_tko weak %a_tiles[%k, %j] : _, _ -> tile<4x128xf32>, token
    %next = addf %acc, %x : tile<4x128xf32>
    continue %next : tile<4x128xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// An `assert` between the loads.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: not unrolled: its body has control flow, an MMA or an `assert`
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @column_sums(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(4x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(4x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<4x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<4x128xf32>) {
    %x, %read = load_view_tko weak %a_tiles[%k, %j] : _, _ -> tile<4x128xf32>, token
    %fine = cmpi less_than %k, %j, signed : tile<i32> -> tile<i1>
    assert %fine, "out of range" : tile<i1>
    %next = addf %acc, %x : tile<4x128xf32>
    continue %next : tile<4x128xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// Large tiles, on a target that does not stream them by TMA.
// RUN(FULL): tegula compile %s --arch sm_80 --tune warps=8 --emit plan
// FULL: refused: not unrolled: the loads would take too many registers
//
// With more warps there is room for a second copy, though not for four.
// RUN(TWO): tegula compile %s --arch sm_80 --tune warps=16 --emit plan
// TWO: unrolled 2 times
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @column_sums(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<64x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x128xf32>) {
    %x, %read = load_view_tko weak %a_tiles[%k, %j] : _, _ -> tile<64x128xf32>, token
    %next = addf %acc, %x : tile<64x128xf32>
    continue %next : tile<64x128xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A known number of trips is divided evenly, into as few rounds as the registers allow.
// RUN: tegula compile %s --arch sm_90 --tune warps=4 --emit plan
// CHECK: unrolled 12 times
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @column_sums(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(4x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(4x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %steps = constant <i32: 36> : tile<i32>
  %empty = constant <f32: 0.0> : tile<4x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<4x128xf32>) {
    %x, %read = load_view_tko weak %a_tiles[%k, %j] : _, _ -> tile<4x128xf32>, token
    %next = addf %acc, %x : tile<4x128xf32>
    continue %next : tile<4x128xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}
