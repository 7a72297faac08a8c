// Whether the producer gives its registers to the consumers, by `setmaxnreg`.
//
// Two warpgroups with 128 registers of accumulator in each thread.
// RUN(TAKEN): tegula compile %s --arch sm_90 --emit plan
// TAKEN: registers: {{[0-9]+}} for a consumer's thread, {{[0-9]+}} for the producer's
// TAKEN: should fit
// TAKEN-NOT: no `setmaxnreg`
//
// RUN(OFF): tegula compile %s --arch sm_90 --tune rebalance=0 --emit plan
// OFF-NOT: for the producer's
// OFF: refused: no `setmaxnreg`: the assembler would ignore `setmaxnreg`
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x256), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x256), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x256xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x256xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x256xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<128x256xf32>
    continue %next : tile<128x256xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x256xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// An `assert` is a call, beside which the assembler ignores it.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: no `setmaxnreg`: the assembler ignores `setmaxnreg` beside an `assert` or a print
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x256), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x256), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %fine = cmpi less_than %i, %steps, signed : tile<i32> -> tile<i1>
  assert %fine, "too many tile blocks" : tile<i1>
  %empty = constant <f32: 0.0> : tile<128x256xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x256xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x256xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<128x256xf32>
    continue %next : tile<128x256xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x256xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// Small tiles need no more.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: no `setmaxnreg`: the consumers have enough
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(32x32), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(32x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(32x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<32x64xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<32x64xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<32x32xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<32x64xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<32x64xf32>
    continue %next : tile<32x64xf32>
  }
  %narrow = ftof %sum : _ -> tile<32x64xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}
