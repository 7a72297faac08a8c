// How many consumer warps a tile block gets.
//
// One warpgroup holds a 128x128 accumulator, and `wgmma` can do with no less.
// RUN(COST): tegula compile %s --arch sm_90 --tune ping_pong=0 --emit plan
// COST: consumer warps: 4, producer warps: 1
//
// RUN(MORE): tegula compile %s --arch sm_90 --tune warps=8 --emit plan
// MORE: consumer warps: 8, producer warps: 1
// MORE-NOT: did not apply
//
// RUN(FEWER): tegula compile %s --arch sm_90 --tune warps=2 --emit plan
// FEWER: override `warps=2` did not apply: the nearest that its instructions and tiles allow is 4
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
// One of 128x256 takes two warpgroups, whatever the hint says.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: consumer warps: 8, producer warps: 1
// CHECK: hint `num_worker_warps_per_cta = 4` not followed: the cost model chose 8
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) optimization_hints=<sm_90 = {num_worker_warps_per_cta = 4}> {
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
// With one warp, a thread would hold more than 512 elements, so the planner tries again with more.
// RUN: tegula compile %s --arch sm_90 --tune warps=1 --emit plan
// CHECK: consumer warps: 4
// CHECK: override `warps=1` did not apply
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @copy(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(256x256), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(256x256), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<256x256xf32>, token
  store_view_tko weak %x, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A small tile gets one warp.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: threads: 32 on sm_90
!matrix = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @copy(%a: tile<ptr<f32>>, %c: tile<ptr<f32>>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(1x128), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f32>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(1x128), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %a_tiles[%i, %j] : _, _ -> tile<1x128xf32>, token
  store_view_tko weak %x, %c_tiles[%i, %j] : _, _, _ -> token
}
