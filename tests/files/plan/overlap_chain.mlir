// MMA, arithmetic, MMA, as in attention: the last MMA is deferred behind the next iteration's first, or else runs on.
//
// Two warpgroups defer it and take turns.
// RUN(TURNS): tegula compile %s --arch sm_90 --emit plan
// TURNS: the last MMA runs beside the next iteration's arithmetic
// TURNS-NEXT: warpgroups take turns at the tensor cores
//
// RUN(DEFER): tegula compile %s --arch sm_90 --tune overlap=2 --emit plan
// DEFER: the last MMA runs beside the next iteration's arithmetic
// DEFER-NEXT: refused: no turns at the tensor cores: overridden
//
// RUN(LEVEL): tegula compile %s --arch sm_90 -O 2 --emit plan
// LEVEL: refused: no overlap between iterations: a chain of MMAs needs -O3
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @attention(%q: tile<ptr<f16>>, %k: tile<ptr<f16>>, %v: tile<ptr<f16>>, %o: tile<ptr<f16>>, %steps: tile<i32>) {
  %q_aligned = assume div_by<16>, %q : tile<ptr<f16>>
  %q_tensor = make_tensor_view %q_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %q_tiles = make_partition_view %q_tensor : partition_view<tile=(128x128), !matrix>
  %k_aligned = assume div_by<16>, %k : tile<ptr<f16>>
  %k_tensor = make_tensor_view %k_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %k_tiles = make_partition_view %k_tensor : partition_view<tile=(128x128), !matrix>
  %v_aligned = assume div_by<16>, %v : tile<ptr<f16>>
  %v_tensor = make_tensor_view %v_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %v_tiles = make_partition_view %v_tensor : partition_view<tile=(128x128), !matrix>
  %o_aligned = assume div_by<16>, %o : tile<ptr<f16>>
  %o_tensor = make_tensor_view %o_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %o_tiles = make_partition_view %o_tensor : partition_view<tile=(128x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %query, %q_read = load_view_tko weak %q_tiles[%i, %j] : _, _ -> tile<128x128xf16>, token
  %no_scores = constant <f32: 0.0> : tile<128x128xf32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %step in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %key, %k_read = load_view_tko weak %k_tiles[%step, %j] : _, _ -> tile<128x128xf16>, token
    %key_t = permute %key [1, 0] : _ -> tile<128x128xf16>
    %scores = mmaf %query, %key_t, %no_scores : _, _, tile<128x128xf32>
    %weights = exp2 %scores : tile<128x128xf32>
    %p = ftof %weights : _ -> tile<128x128xf16>
    %value, %v_read = load_view_tko weak %v_tiles[%step, %j] : _, _ -> tile<128x128xf16>, token
    %next = mmaf %p, %value, %acc : _, _, tile<128x128xf32>
    continue %next : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %o_tiles[%i, %j] : _, _, _ -> token
}

// -----
// One warpgroup has none to take turns with.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: the last MMA runs beside the next iteration's arithmetic
// CHECK-NEXT: refused: no turns at the tensor cores: that needs two warpgroups
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @attention(%q: tile<ptr<f16>>, %k: tile<ptr<f16>>, %v: tile<ptr<f16>>, %o: tile<ptr<f16>>, %steps: tile<i32>) {
  %q_aligned = assume div_by<16>, %q : tile<ptr<f16>>
  %q_tensor = make_tensor_view %q_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %q_tiles = make_partition_view %q_tensor : partition_view<tile=(64x64), !matrix>
  %k_aligned = assume div_by<16>, %k : tile<ptr<f16>>
  %k_tensor = make_tensor_view %k_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %k_tiles = make_partition_view %k_tensor : partition_view<tile=(64x64), !matrix>
  %v_aligned = assume div_by<16>, %v : tile<ptr<f16>>
  %v_tensor = make_tensor_view %v_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %v_tiles = make_partition_view %v_tensor : partition_view<tile=(64x64), !matrix>
  %o_aligned = assume div_by<16>, %o : tile<ptr<f16>>
  %o_tensor = make_tensor_view %o_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %o_tiles = make_partition_view %o_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %query, %q_read = load_view_tko weak %q_tiles[%i, %j] : _, _ -> tile<64x64xf16>, token
  %no_scores = constant <f32: 0.0> : tile<64x64xf32>
  %empty = constant <f32: 0.0> : tile<64x64xf32>
  %sum = for %step in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x64xf32>) {
    %key, %k_read = load_view_tko weak %k_tiles[%step, %j] : _, _ -> tile<64x64xf16>, token
    %key_t = permute %key [1, 0] : _ -> tile<64x64xf16>
    %scores = mmaf %query, %key_t, %no_scores : _, _, tile<64x64xf32>
    %weights = exp2 %scores : tile<64x64xf32>
    %p = ftof %weights : _ -> tile<64x64xf16>
    %value, %v_read = load_view_tko weak %v_tiles[%step, %j] : _, _ -> tile<64x64xf16>, token
    %next = mmaf %p, %value, %acc : _, _, tile<64x64xf32>
    continue %next : tile<64x64xf32>
  }
  %narrow = ftof %sum : _ -> tile<64x64xf16>
  store_view_tko weak %narrow, %o_tiles[%i, %j] : _, _, _ -> token
}

// -----
// It runs on if its B has no stage of its own.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: the last MMAs run on into the next iteration
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @attention(%q: tile<ptr<f16>>, %k: tile<ptr<f16>>, %o: tile<ptr<f16>>, %steps: tile<i32>) {
  %q_aligned = assume div_by<16>, %q : tile<ptr<f16>>
  %q_tensor = make_tensor_view %q_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %q_tiles = make_partition_view %q_tensor : partition_view<tile=(64x64), !matrix>
  %k_aligned = assume div_by<16>, %k : tile<ptr<f16>>
  %k_tensor = make_tensor_view %k_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %k_tiles = make_partition_view %k_tensor : partition_view<tile=(64x64), !matrix>
  %o_aligned = assume div_by<16>, %o : tile<ptr<f16>>
  %o_tensor = make_tensor_view %o_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %o_tiles = make_partition_view %o_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %query, %q_read = load_view_tko weak %q_tiles[%i, %j] : _, _ -> tile<64x64xf16>, token
  %no_scores = constant <f32: 0.0> : tile<64x64xf32>
  %empty = constant <f32: 0.0> : tile<64x64xf32>
  %sum = for %step in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x64xf32>) {
    %key, %k_read = load_view_tko weak %k_tiles[%step, %j] : _, _ -> tile<64x64xf16>, token
    %key_t = permute %key [1, 0] : _ -> tile<64x64xf16>
    %scores = mmaf %query, %key_t, %no_scores : _, _, tile<64x64xf32>
    %weights = exp2 %scores : tile<64x64xf32>
    %p = ftof %weights : _ -> tile<64x64xf16>
    %next = mmaf %p, %key, %acc : _, _, tile<64x64xf32>
    continue %next : tile<64x64xf32>
  }
  %narrow = ftof %sum : _ -> tile<64x64xf16>
  store_view_tko weak %narrow, %o_tiles[%i, %j] : _, _, _ -> token
}

// -----
// The last MMA can neither be deferred nor run on if the loop reads its result.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: refused: no overlap between iterations: the last MMA is not only carried
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @attention(%q: tile<ptr<f16>>, %k: tile<ptr<f16>>, %v: tile<ptr<f16>>, %o: tile<ptr<f16>>, %steps: tile<i32>) {
  %q_aligned = assume div_by<16>, %q : tile<ptr<f16>>
  %q_tensor = make_tensor_view %q_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %q_tiles = make_partition_view %q_tensor : partition_view<tile=(128x128), !matrix>
  %k_aligned = assume div_by<16>, %k : tile<ptr<f16>>
  %k_tensor = make_tensor_view %k_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %k_tiles = make_partition_view %k_tensor : partition_view<tile=(128x128), !matrix>
  %v_aligned = assume div_by<16>, %v : tile<ptr<f16>>
  %v_tensor = make_tensor_view %v_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %v_tiles = make_partition_view %v_tensor : partition_view<tile=(128x128), !matrix>
  %o_aligned = assume div_by<16>, %o : tile<ptr<f16>>
  %o_tensor = make_tensor_view %o_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %o_tiles = make_partition_view %o_tensor : partition_view<tile=(128x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %query, %q_read = load_view_tko weak %q_tiles[%i, %j] : _, _ -> tile<128x128xf16>, token
  %no_scores = constant <f32: 0.0> : tile<128x128xf32>
  %empty = constant <f32: 0.0> : tile<128x128xf32>
  %sum = for %step in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128x128xf32>) {
    %key, %k_read = load_view_tko weak %k_tiles[%step, %j] : _, _ -> tile<128x128xf16>, token
    %key_t = permute %key [1, 0] : _ -> tile<128x128xf16>
    %scores = mmaf %query, %key_t, %no_scores : _, _, tile<128x128xf32>
    %weights = exp2 %scores : tile<128x128xf32>
    %p = ftof %weights : _ -> tile<128x128xf16>
    %value, %v_read = load_view_tko weak %v_tiles[%step, %j] : _, _ -> tile<128x128xf16>, token
    %next = mmaf %p, %value, %acc : _, _, tile<128x128xf32>
    %negated = negf %next : tile<128x128xf32>
    continue %negated : tile<128x128xf32>
  }
  %narrow = ftof %sum : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %o_tiles[%i, %j] : _, _, _ -> token
}
