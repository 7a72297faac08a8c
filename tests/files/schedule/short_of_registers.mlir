// Attention's backward pass with tiles that nearly fill the registers. Waiting late would spill, so the MMA that reads A
// from registers finishes before the next accumulator starts, and that MMA before a row vector is read from its stage.
//
// RUN: tegula compile %s --arch sm_90 --emit schedule
// CHECK: issue mmaf
// CHECK: run
// CHECK: issue mmaf
// CHECK-NOT: begin mmaf
// CHECK: wait for MMAs until 0 pending
// CHECK: issue mmaf
// CHECK-NOT: run broadcast
// CHECK: wait for MMAs until 0 pending
// CHECK: run load_view_tko
// CHECK: issue mmaf
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
!floats = tensor_view<4096x4096xf32, strides=[4096,1]>
!sum = tile<128x64xf32>
!scores = tile<128x128xf32>
entry @backward(%halves: tile<ptr<f16>>, %deltas: tile<ptr<f32>>, %out: tile<ptr<f32>>, %steps: tile<i32>) {
  %halves_aligned = assume div_by<16>, %halves : tile<ptr<f16>>
  %matrix = make_tensor_view %halves_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %tiles = make_partition_view %matrix : partition_view<tile=(128x64), !matrix>
  %deltas_aligned = assume div_by<16>, %deltas : tile<ptr<f32>>
  %delta_tensor = make_tensor_view %deltas_aligned, shape=[4096, 4096], strides=[4096, 1] : !floats
  %rows = make_partition_view %delta_tensor : partition_view<tile=(1x128), !floats>
  %out_aligned = assume div_by<16>, %out : tile<ptr<f32>>
  %out_tensor = make_tensor_view %out_aligned, shape=[4096, 4096], strides=[4096, 1] : !floats
  %out_tiles = make_partition_view %out_tensor : partition_view<tile=(128x64), !floats>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %two = constant <i32: 2> : tile<i32>
  %no_sum = constant <f32: 0.0> : !sum
  %no_scores = constant <f32: 0.0> : !scores
  %k, %k_read = load_view_tko weak %tiles[%i, %zero] : _, _ -> tile<128x64xf16>, token
  %v, %v_read = load_view_tko weak %tiles[%i, %one] : _, _ -> tile<128x64xf16>, token
  %dk, %dv = for %step in (%zero to %steps, step %one) : tile<i32> iter_values(%k_sum = %no_sum, %v_sum = %no_sum) -> (!sum, !sum) {
    %q, %q_read = load_view_tko weak %tiles[%step, %two] : _, _ -> tile<128x64xf16>, token
    %do, %do_read = load_view_tko weak %tiles[%step, %j] : _, _ -> tile<128x64xf16>, token
    %q_t = permute %q [1, 0] : _ -> tile<64x128xf16>
    %s = mmaf %k, %q_t, %no_scores : _, _, !scores
    %p = exp2 %s : !scores
    %p_narrow = ftof %p : _ -> tile<128x128xf16>
    %v_next = mmaf %p_narrow, %do, %v_sum : _, _, !sum
    %do_t = permute %do [1, 0] : _ -> tile<64x128xf16>
    %dp = mmaf %v, %do_t, %no_scores : _, _, !scores
    %delta, %delta_read = load_view_tko weak %rows[%zero, %step] : _, _ -> tile<1x128xf32>, token
    %delta_rows = broadcast %delta : _ -> !scores
    %centred = subf %dp, %delta_rows : !scores
    %ds = mulf %p, %centred : !scores
    %ds_narrow = ftof %ds : _ -> tile<128x128xf16>
    %k_next = mmaf %ds_narrow, %q, %k_sum : _, _, !sum
    continue %k_next, %v_next : !sum, !sum
  }
  store_view_tko weak %dk, %out_tiles[%i, %zero] : _, _, _ -> token
  store_view_tko weak %dv, %out_tiles[%i, %one] : _, _, _ -> token
}
