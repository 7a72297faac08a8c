// The matmul of docs/architecture.md, at each stage. That page quotes this output, so change both together.
//
// RUN(PREPARED): tegula compile %s --arch sm_90 --emit prepared
// PREPARED: for
// PREPARED-NEXT: load_view_tko
// PREPARED-NEXT: load_view_tko
// PREPARED-NEXT: mmaf
// PREPARED-NEXT: continue
//
// RUN(PLAN): tegula compile %s --arch sm_90 --emit plan
// PLAN: two consumers in ping-pong
// PLAN-NEXT: grid: persistent
// PLAN: stages of 32768 bytes, filled by TMA
// PLAN: MMAs run on into the next iteration
// PLAN: wgmma m64n128, A from its stage, B from its stage
// PLAN-NEXT: ftof
// PLAN-NEXT: layout ((4,8,4),(2,16,2,2)):((256,1,16),(128,1024,8,64))
// PLAN-NEXT: store_view_tko
// PLAN-NEXT: by TMA
//
// RUN(PLAIN): tegula compile %s --arch sm_90 --tune store_buffers=0 --emit plan
// PLAIN: store_view_tko
// PLAIN-NEXT: 16-byte accesses; layout ((16,2,4),(8,16)):((1024,1,32),(128,2))
// PLAIN: moves a tile<128x128xf16> through shared memory
//
// RUN(SCHEDULE): tegula compile %s --arch sm_90 --emit schedule
// SCHEDULE: consumer: 2 x 4 warps
// SCHEDULE-NEXT: wait for the turn at the pipelines
// SCHEDULE: body
// SCHEDULE-NEXT: acquire stage of group 0
// SCHEDULE: wait until full: stage of group 0
// SCHEDULE: issue mmaf
// SCHEDULE-NEXT: wait for MMAs until 1 pending
// SCHEDULE-NEXT: release previous stage of group 0
// SCHEDULE-NEXT: keep stage of group 0
// SCHEDULE-NEXT: drain
// SCHEDULE-NEXT: pass the turn at the pipelines
// SCHEDULE-NEXT: wait for MMAs until 0 pending
// SCHEDULE-NEXT: release previous stage of group 0
// SCHEDULE-NEXT: if skipped
// SCHEDULE-NEXT: pass the turn at the pipelines
// SCHEDULE: run store_view_tko
// SCHEDULE: producer:
// SCHEDULE: body
// SCHEDULE-NEXT: acquire stage of group 0 in pipeline 0
// SCHEDULE-NEXT: wait until empty, fill with load_view_tko
// SCHEDULE-NEXT: fill with load_view_tko {{.*}}, mark full
//
// RUN(THREAD): tegula compile %s --arch sm_90 --emit thread-ir
// THREAD: WgmmaFence
// THREAD: Wgmma(
// THREAD: WgmmaCommit
// THREAD: WgmmaWait(1)
// THREAD: MbarrierArrive
//
// RUN(PTX): tegula compile %s --arch sm_90 --emit ptx
// PTX: .target sm_90a
// PTX: .reqntid 384
// PTX: wgmma.fence
// PTX: wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16
// PTX: wgmma.commit_group
// PTX: wgmma.wait_group.sync.aligned 1
// PTX: mbarrier.arrive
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
