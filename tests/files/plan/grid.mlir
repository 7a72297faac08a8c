// The grid mode: a block for each tile block, or persistent blocks.
//
// All tile blocks have the same work.
// RUN(TAKEN): tegula compile %s --arch sm_90 --emit plan
// TAKEN: grid: persistent; a block takes many tile blocks
// TAKEN-NOT: in pairs
//
// RUN(LEVEL): tegula compile %s --arch sm_90 -O 2 --emit plan
// LEVEL: grid: a block for each tile block
// LEVEL: refused: no persistent blocks: that needs -O3
//
// RUN(OFF): tegula compile %s --arch sm_90 --tune persistent=0 --emit plan
// OFF: grid: a block for each tile block
// OFF: refused: no persistent blocks: overridden
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x128xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// The work grows along one axis.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: grid: persistent; {{.*}} in pairs from both ends of axis 1
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %k in (%zero to %j, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x128xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// It grows along two.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: grid: a block for each tile block
// CHECK: refused: no persistent blocks: the work of tile blocks may differ
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %steps = addi %i, %j : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x128xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A tile block that sees what others have done may wait for them.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: grid: a block for each tile block
// CHECK: refused: no persistent blocks: tile blocks may wait for each other
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>, %counter: tile<ptr<i32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x128xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %ticket, %taken = atomic_rmw_tko relaxed device %counter, add, %one : tile<ptr<i32>>, tile<i32> -> tile<i32>, token
  store_ptr_tko weak %counter, %ticket : _, _ -> token
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}
