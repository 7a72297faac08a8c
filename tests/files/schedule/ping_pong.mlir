// Two consumers read the pipelines in turn. One passes the turn on once its last MMA is issued, before it waits for
// that or stores, and also if its loop has no trip.
//
// RUN(TAKEN): tegula compile %s --arch sm_90 --tune ping_pong=1 --emit schedule
// TAKEN: consumer: 2 x 4 warps
// TAKEN-NEXT: wait for the turn at the pipelines
// TAKEN-NOT: turn
// TAKEN: drain
// TAKEN-NEXT: pass the turn at the pipelines
// TAKEN-NEXT: wait for MMAs until 0 pending
// TAKEN: if skipped
// TAKEN-NEXT: pass the turn at the pipelines
// TAKEN-NOT: turn
// TAKEN: run store_view_tko
// TAKEN-NOT: turn
//
// RUN(REFUSED): tegula compile %s --arch sm_90 --tune ping_pong=0 --emit schedule
// REFUSED: consumer: 1 x 4 warps
// REFUSED-NOT: turn
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x32), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(32x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<64x64xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x64xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<64x32xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<32x64xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<64x64xf32>
    continue %next : tile<64x64xf32>
  }
  %narrow = ftof %sum : _ -> tile<64x64xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}
