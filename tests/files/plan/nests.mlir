// Loops over taps and channels become one, so that MMAs run on from the last channels of a tap into the next tap.
// RUN(ONE): tegula compile %s --arch sm_90 --emit prepared
// ONE: for
// ONE-NOT: for
// RUN(LEVEL): tegula compile %s --arch sm_90 -O 2 --emit prepared
// LEVEL: for
// LEVEL: for
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @convolve(%a: tile<ptr<f16>>, %taps: tile<i32>, %channels: tile<i32>) {
  %aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %tensor = make_tensor_view %aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %tiles = make_partition_view %tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<64x64xf32>
  %sum = for %tap in (%zero to %taps, step %one) : tile<i32> iter_values(%outer = %empty) -> (tile<64x64xf32>) {
    %row = addi %i, %tap : tile<i32>
    %part = for %k in (%zero to %channels, step %one) : tile<i32> iter_values(%acc = %outer) -> (tile<64x64xf32>) {
      %x, %x_read = load_view_tko weak %tiles[%row, %k] : _, _ -> tile<64x64xf16>, token
      %w, %w_read = load_view_tko weak %tiles[%k, %tap] : _, _ -> tile<64x64xf16>, token
      %next = mmaf %x, %w, %acc : tile<64x64xf16>, tile<64x64xf16>, tile<64x64xf32>
      continue %next : tile<64x64xf32>
    }
    continue %part : tile<64x64xf32>
  }
  %result = ftof %sum : _ -> tile<64x64xf16>
  store_view_tko weak %result, %tiles[%j, %i] : _, _, _ -> token
}

// -----
// The inner loop's bounds change from tap to tap.
// RUN: tegula compile %s --arch sm_90 --emit prepared
// CHECK: for
// CHECK: for
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @triangle(%a: tile<ptr<f16>>, %taps: tile<i32>, %channels: tile<i32>) {
  %aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %tensor = make_tensor_view %aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %tiles = make_partition_view %tensor : partition_view<tile=(64x64), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<64x64xf32>
  %sum = for %tap in (%zero to %taps, step %one) : tile<i32> iter_values(%outer = %empty) -> (tile<64x64xf32>) {
    %row = addi %i, %tap : tile<i32>
    %part = for %k in (%tap to %channels, step %one) : tile<i32> iter_values(%acc = %outer) -> (tile<64x64xf32>) {
      %x, %x_read = load_view_tko weak %tiles[%row, %k] : _, _ -> tile<64x64xf16>, token
      %w, %w_read = load_view_tko weak %tiles[%k, %tap] : _, _ -> tile<64x64xf16>, token
      %next = mmaf %x, %w, %acc : tile<64x64xf16>, tile<64x64xf16>, tile<64x64xf32>
      continue %next : tile<64x64xf32>
    }
    continue %part : tile<64x64xf32>
  }
  %result = ftof %sum : _ -> tile<64x64xf16>
  store_view_tko weak %result, %tiles[%j, %i] : _, _, _ -> token
}
