// The layout of an accumulator is fixed by the instruction, and spreads to the ops around it.
//
// The epilogue works in it. TMA stores from it; plain stores convert once, where elements are narrowest.
// RUN(TMA): tegula compile %s --arch sm_90 --emit plan
// TMA: mmaf
// TMA-NEXT: wgmma {{.*}}; layout [[L:\(.*]]
// TMA-NEXT: maxf
// TMA-NEXT: layout [[L]]
// TMA-NEXT: ftof
// TMA-NEXT: layout [[L]]
// TMA-NEXT: store_view_tko
// TMA-NEXT: by TMA{{.*}}; layout [[L]]
// TMA-NOT: moves
//
// RUN(PLAIN): tegula compile %s --arch sm_80 --emit plan
// PLAIN: mmaf
// PLAIN-NEXT: mma.sync {{.*}}; layout [[L:\(.*]]
// PLAIN-NEXT: maxf
// PLAIN-NEXT: layout [[L]]
// PLAIN-NEXT: ftof
// PLAIN-NEXT: layout [[L]]
// PLAIN-NEXT: store_view_tko
// PLAIN-NEXT: 16-byte accesses
// PLAIN-NEXT: moves a tile<128x128xf16> through shared memory, from [[L]]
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
  %active = maxf %sum, %empty : tile<128x128xf32>
  %narrow = ftof %active : _ -> tile<128x128xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// One MMA's accumulator has the layout of the next one's A.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK-NOT: moves
// CHECK: mmaf
// CHECK-NEXT: layout [[L:\(.*]]
// CHECK-NEXT: exp2
// CHECK-NEXT: layout [[L]]
// CHECK-NEXT: ftof
// CHECK-NEXT: layout [[L]]
// CHECK: mmaf
// CHECK-NEXT: A from registers, B from its stage
// CHECK-NOT: moves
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
