// The producer builds the map of a tensor that does not follow from the parameters, or that may start before its
// allocation. TMA faults on a box wholly outside such a tensor, so those boxes go to a map of zeros.
//
// RUN(PLAN): tegula compile %s --arch sm_90 --emit plan
// PLAN: tensor map 2: box [64, 64]
// PLAN: by TMA into pipeline 0, 128-byte swizzle, with a map that the producer builds
// PLAN: by TMA into pipeline 0, 128-byte swizzle
// PLAN-NOT: that the producer builds
//
// RUN(SCHEDULE): tegula compile %s --arch sm_90 --emit schedule
// SCHEDULE: producer:
// SCHEDULE: build tensor maps, if they have changed
// SCHEDULE-NEXT: for
//
// RUN(ALONE): tegula compile %s --arch sm_90 --tune persistent=0,resident=1 --emit plan
// ALONE: by cp.async into pipeline 0
// ALONE-NEXT: refused: no TMA: each block would wait for a map of its own
!matrix = tensor_view<4000x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f32>>, %shift: tile<i32>, %skip: tile<i32>) {
  %a_moved = offset %a, %shift : tile<ptr<f16>>, tile<i32> -> tile<ptr<f16>>
  %a_aligned = assume div_by<16>, %a_moved : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4000, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), padding_value = zero, !matrix>
  %forwards = assume bounded<0, ?>, %skip : tile<i32>
  %b_moved = offset %b, %forwards : tile<ptr<f16>>, tile<i32> -> tile<ptr<f16>>
  %b_aligned = assume div_by<16>, %b_moved : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4000, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x64), padding_value = zero, !matrix>
  %c_tensor = make_tensor_view %c, shape=[4096, 4096], strides=[4096, 1] : tensor_view<4096x4096xf32, strides=[4096,1]>
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), tensor_view<4096x4096xf32, strides=[4096,1]>>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %steps = constant <i32: 63> : tile<i32>
  %empty = constant <f32: 0.0> : tile<64x64xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x64xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<64x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x64xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<64x64xf32>
    continue %next : tile<64x64xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}

// -----
// One map for each iteration would cost more than it saves.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: by cp.async into pipeline 0
// CHECK-NEXT: refused: no TMA: the tensor changes with each iteration
!matrix = tensor_view<4000x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f32>>, %shift: tile<i32>, %skip: tile<i32>) {
  %forwards = assume bounded<0, ?>, %skip : tile<i32>
  %b_moved = offset %b, %forwards : tile<ptr<f16>>, tile<i32> -> tile<ptr<f16>>
  %b_aligned = assume div_by<16>, %b_moved : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4000, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x64), padding_value = zero, !matrix>
  %c_tensor = make_tensor_view %c, shape=[4096, 4096], strides=[4096, 1] : tensor_view<4096x4096xf32, strides=[4096,1]>
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x64), tensor_view<4096x4096xf32, strides=[4096,1]>>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %steps = constant <i32: 63> : tile<i32>
  %empty = constant <f32: 0.0> : tile<64x64xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x64xf32>) {
    %a_moved = offset %a, %k : tile<ptr<f16>>, tile<i32> -> tile<ptr<f16>>
    %a_aligned = assume div_by<16>, %a_moved : tile<ptr<f16>>
    %a_tensor = make_tensor_view %a_aligned, shape=[4000, 4096], strides=[4096, 1] : !matrix
    %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x64), padding_value = zero, !matrix>
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<64x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x64xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<64x64xf32>
    continue %next : tile<64x64xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}
