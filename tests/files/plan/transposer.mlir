// fp8 attention keeps P in registers: the transposer writes V with K in the order of an accumulator's lanes.
//
// RUN(PLAN): tegula compile %s --arch sm_90 --emit plan
// PLAN: the last MMA runs beside the next iteration's arithmetic
// PLAN: transposed into pipeline
// PLAN: A from registers, B from its stage
//
// RUN(SCHEDULE): tegula compile %s --arch sm_90 --emit schedule
// SCHEDULE: transposer: 1 x 3 warps
// SCHEDULE: wait until full: stage of group 2
// SCHEDULE: wait until empty, transpose load_view_tko
// SCHEDULE-NEXT: release stage of group 2
!halves = tensor_view<4096x4096xf16, strides=[4096,1]>
!matrix = tensor_view<4096x4096xf8E4M3FN, strides=[4096,1]>
entry @attention(%q: tile<ptr<f8E4M3FN>>, %k: tile<ptr<f8E4M3FN>>, %v: tile<ptr<f8E4M3FN>>, %o: tile<ptr<f16>>, %steps: tile<i32>) {
  %q_aligned = assume div_by<16>, %q : tile<ptr<f8E4M3FN>>
  %q_tensor = make_tensor_view %q_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %q_tiles = make_partition_view %q_tensor : partition_view<tile=(128x128), !matrix>
  %k_aligned = assume div_by<16>, %k : tile<ptr<f8E4M3FN>>
  %k_tensor = make_tensor_view %k_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %k_tiles = make_partition_view %k_tensor : partition_view<tile=(128x128), !matrix>
  %v_aligned = assume div_by<16>, %v : tile<ptr<f8E4M3FN>>
  %v_tensor = make_tensor_view %v_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %v_tiles = make_partition_view %v_tensor : partition_view<tile=(128x128), !matrix>
  %o_aligned = assume div_by<16>, %o : tile<ptr<f16>>
  %o_tensor = make_tensor_view %o_aligned, shape=[4096, 4096], strides=[4096, 1] : !halves
  %o_tiles = make_partition_view %o_tensor : partition_view<tile=(128x128), !halves>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %query, %q_read = load_view_tko weak %q_tiles[%i, %j] : _, _ -> tile<128x128xf8E4M3FN>, token
  %no_scores = constant <f32: 0.0> : tile<128x128xf32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %step in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %key, %k_read = load_view_tko weak %k_tiles[%step, %j] : _, _ -> tile<128x128xf8E4M3FN>, token
    %key_t = permute %key [1, 0] : _ -> tile<128x128xf8E4M3FN>
    %scores = mmaf %query, %key_t, %no_scores : _, _, tile<128x128xf32>
    %weights = exp2 %scores : tile<128x128xf32>
    %p = ftof %weights : _ -> tile<128x128xf8E4M3FN>
    %value, %v_read = load_view_tko weak %v_tiles[%step, %j] : _, _ -> tile<128x128xf8E4M3FN>, token
    %next = mmaf %p, %value, %acc fast_acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %o_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A V that is stored transposed only has K reordered.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: reordered along K into pipeline
// CHECK: A from registers, B from its stage
!halves = tensor_view<4096x4096xf16, strides=[4096,1]>
!matrix = tensor_view<4096x4096xf8E4M3FN, strides=[4096,1]>
entry @attention(%q: tile<ptr<f8E4M3FN>>, %k: tile<ptr<f8E4M3FN>>, %v: tile<ptr<f8E4M3FN>>, %o: tile<ptr<f16>>, %steps: tile<i32>) {
  %q_aligned = assume div_by<16>, %q : tile<ptr<f8E4M3FN>>
  %q_tensor = make_tensor_view %q_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %q_tiles = make_partition_view %q_tensor : partition_view<tile=(128x128), !matrix>
  %k_aligned = assume div_by<16>, %k : tile<ptr<f8E4M3FN>>
  %k_tensor = make_tensor_view %k_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %k_tiles = make_partition_view %k_tensor : partition_view<tile=(128x128), !matrix>
  %v_aligned = assume div_by<16>, %v : tile<ptr<f8E4M3FN>>
  %v_tensor = make_tensor_view %v_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %v_tiles = make_partition_view %v_tensor : partition_view<tile=(128x128), !matrix>
  %o_aligned = assume div_by<16>, %o : tile<ptr<f16>>
  %o_tensor = make_tensor_view %o_aligned, shape=[4096, 4096], strides=[4096, 1] : !halves
  %o_tiles = make_partition_view %o_tensor : partition_view<tile=(128x128), !halves>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %query, %q_read = load_view_tko weak %q_tiles[%i, %j] : _, _ -> tile<128x128xf8E4M3FN>, token
  %no_scores = constant <f32: 0.0> : tile<128x128xf32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %step in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %key, %k_read = load_view_tko weak %k_tiles[%step, %j] : _, _ -> tile<128x128xf8E4M3FN>, token
    %key_t = permute %key [1, 0] : _ -> tile<128x128xf8E4M3FN>
    %scores = mmaf %query, %key_t, %no_scores : _, _, tile<128x128xf32>
    %weights = exp2 %scores : tile<128x128xf32>
    %p = ftof %weights : _ -> tile<128x128xf8E4M3FN>
    %value, %v_read = load_view_tko weak %v_tiles[%step, %j] : _, _ -> tile<128x128xf8E4M3FN>, token
    %value_t = permute %value [1, 0] : _ -> tile<128x128xf8E4M3FN>
    %next = mmaf %p, %value_t, %acc fast_acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %o_tiles[%i, %j] : _, _, _ -> token
}
