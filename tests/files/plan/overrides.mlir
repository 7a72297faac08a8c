// An override or a hint that is not followed has its reason. One that is followed has no remark.
//
// A kernel with no loop.
// RUN(PIPELINE): tegula compile %s --arch sm_90 --tune stages=2 --emit plan
// PIPELINE: override `stages=2` did not apply: no load is staged
//
// RUN(PERSISTENT): tegula compile %s --arch sm_90 --tune persistent=1 --emit plan
// PERSISTENT: override `persistent=1` did not apply: there is no pipeline to keep full
//
// RUN(PING_PONG): tegula compile %s --arch sm_90 --tune ping_pong=1 --emit plan
// PING_PONG: override `ping_pong=1` did not apply: that needs persistent blocks with even work
//
// RUN(CLUSTER): tegula compile %s --arch sm_90 --tune cluster=2 -O1 --emit plan
// CLUSTER: override `cluster=2` did not apply: that needs -O2
//
// RUN(OVERLAP): tegula compile %s --arch sm_90 --tune overlap=1 --emit plan
// OVERLAP: override `overlap=1` did not apply: no loop allows any
//
// RUN(STORE_BUFFERS): tegula compile %s --arch sm_90 --tune store_buffers=2 --emit plan
// STORE_BUFFERS: override `store_buffers=2` did not apply: no store goes by TMA
//
// RUN(REBALANCE): tegula compile %s --arch sm_90 --tune rebalance=1 --emit plan
// REBALANCE: override `rebalance=1` did not apply: there is no producer
//
// RUN(UNROLL): tegula compile %s --arch sm_90 --tune unroll=4 --emit plan
// UNROLL: override `unroll=4` did not apply: no loop allows it
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @copy(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<64x64xf32>, token
  store_view_tko weak %x, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A matmul.
// RUN(FOLLOWED): tegula compile %s --arch sm_90 --tune warps=4,stages=3,persistent=1,ping_pong=1,overlap=1,store_buffers=2,rebalance=1 --emit plan
// FOLLOWED-NOT: did not apply
//
// RUN(RESIDENT): tegula compile %s --arch sm_90 --tune resident=4 --emit plan
// RESIDENT: override `resident=4` did not apply: registers and shared memory are planned for
//
// RUN(STREAMED_BYTES): tegula compile %s --arch sm_90 --tune streamed_bytes=1024 --emit plan
// STREAMED_BYTES: override `streamed_bytes=1024` did not apply: the kernel has MMAs
//
// RUN(UNROLL): tegula compile %s --arch sm_90 --tune unroll=4 --emit plan
// UNROLL: override `unroll=4` did not apply: the kernel has a pipeline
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
// Hints are filed by target, and followed as far as the tiles allow.
// RUN(HOPPER): tegula compile %s --arch sm_90 --emit plan
// HOPPER: a cluster of 2 blocks
// HOPPER-NOT: hint `num_cta_in_cga
// HOPPER: hint `occupancy = 4` not followed: registers and shared memory are planned for 3
//
// RUN(AMPERE): tegula compile %s --arch sm_80 --emit plan
// AMPERE-NOT: not followed
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) optimization_hints=<sm_90 = {num_cta_in_cga = 2, occupancy = 4}> {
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
