// MMAs that only add to a carried accumulator run on into the next iteration.
//
// A plain matmul.
// RUN(TAKEN): tegula compile %s --arch sm_90 --emit plan
// TAKEN: MMAs run on into the next iteration
//
// RUN(OFF): tegula compile %s --arch sm_90 --tune overlap=0 --emit plan
// OFF: refused: no overlap between iterations: overridden
//
// RUN(AMPERE): tegula compile %s --arch sm_80 --emit plan
// AMPERE: refused: no overlap between iterations: only `wgmma` runs asynchronously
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
// The loop reads the accumulator.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: no overlap between iterations: the last MMA does not only add to a carried accumulator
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
    %negated = negf %acc : tile<128x128xf32>
    %next = mmaf %x, %y, %negated : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// fp8 sums are promoted to f32 in each iteration.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: no overlap between iterations: without `fast_acc`, each fp8 product is added in apart
// CHECK: promoted to f32
!f8E4M3FN_matrix = tensor_view<4096x4096xf8E4M3FN, strides=[4096,1]>
!f16_matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f8E4M3FN>>, %b: tile<ptr<f8E4M3FN>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f8E4M3FN>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !f8E4M3FN_matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x128), !f8E4M3FN_matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f8E4M3FN>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !f8E4M3FN_matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(128x128), !f8E4M3FN_matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !f16_matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x128), !f16_matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x128xf8E4M3FN>, token
    %y, %y_read = load_view_tko weak %b_tiles[%j, %k] : _, _ -> tile<128x128xf8E4M3FN>, token
    %y_t = permute %y [1, 0] : _ -> tile<128x128xf8E4M3FN>
    %next = mmaf %x, %y_t, %acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// With `fast_acc` they are not.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: MMAs run on into the next iteration
// CHECK-NOT: promoted
!f8E4M3FN_matrix = tensor_view<4096x4096xf8E4M3FN, strides=[4096,1]>
!f16_matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f8E4M3FN>>, %b: tile<ptr<f8E4M3FN>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f8E4M3FN>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !f8E4M3FN_matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(128x128), !f8E4M3FN_matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f8E4M3FN>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !f8E4M3FN_matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(128x128), !f8E4M3FN_matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !f16_matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x128), !f16_matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<128x128xf8E4M3FN>, token
    %y, %y_read = load_view_tko weak %b_tiles[%j, %k] : _, _ -> tile<128x128xf8E4M3FN>, token
    %y_t = permute %y [1, 0] : _ -> tile<128x128xf8E4M3FN>
    %next = mmaf %x, %y_t, %acc fast_acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}
