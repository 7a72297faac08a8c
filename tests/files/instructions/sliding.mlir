// A convolution of four taps, whose producer gathers rows one further down at each tap. Ahead of the loop, it works out
// at which taps each row is outside the signal. In the loop, a copy's mask is one test of those bits.
//
// RUN: tegula compile %s --arch sm_90 --emit ptx
// CHECK: {{shl\.b32 %\w+, 4294967295, }}
// CHECK: mbarrier.try_wait
// CHECK-NOT: setp.lt.u32
// CHECK: cp.async.cg.shared.global
!matrix = tensor_view<4096x64xf16, strides=[64,1]>
!result = tensor_view<4096x64xf32, strides=[64,1]>
entry @convolve(%signal: tile<ptr<f16>>, %weights: tile<ptr<f16>>, %out: tile<ptr<f32>>, %length: tile<i32>, %steps: tile<i32>) {
  %a = assume div_by<16>, %signal : tile<ptr<f16>>
  %b = assume div_by<16>, %weights : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b, shape=[4096, 64], strides=[64, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x64), !matrix>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %three = constant <i32: 3> : tile<i32>

  %extent = assume bounded<0, ?>, %length : tile<i32>
  %extent1 = reshape %extent : _ -> tile<1x1xi32>
  %extent64 = exti %extent1 signed : _ -> tile<1x1xi64>
  %extents = broadcast %extent64 : _ -> tile<64x64xi64>
  %count = iota : tile<64xi32>
  %column = reshape %count : _ -> tile<64x1xi32>
  %down = broadcast %column : _ -> tile<64x64xi32>
  %padding = constant <i32: 2> : tile<64x64xi32>
  %first = subi %down, %padding : tile<64x64xi32>
  %count64 = iota : tile<64xi64>
  %row = reshape %count64 : _ -> tile<1x64xi64>
  %across = broadcast %row : _ -> tile<64x64xi64>
  %a1 = reshape %a : _ -> tile<1x1xptr<f16>>
  %all = broadcast %a1 : _ -> tile<64x64xptr<f16>>
  %strides = constant <i64: 64> : tile<64x64xi64>
  %outside = constant <f16: 0.0> : tile<64x64xf16>
  %empty = constant <f32: 0.0> : tile<64x64xf32>

  %total = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x64xf32>) {
    %tap = andi %k, %three : tile<i32>
    %tap1 = reshape %tap : _ -> tile<1x1xi32>
    %taps = broadcast %tap1 : _ -> tile<64x64xi32>
    %rows = addi %first, %taps : tile<64x64xi32>
    %rows64 = exti %rows signed : _ -> tile<64x64xi64>
    %inside = cmpi less_than %rows64, %extents, unsigned : tile<64x64xi64> -> tile<64x64xi1>
    %starts = muli %rows64, %strides : tile<64x64xi64>
    %offsets = addi %starts, %across : tile<64x64xi64>
    %at = offset %all, %offsets : _, _ -> tile<64x64xptr<f16>>
    %x, %x_read = load_ptr_tko weak %at, %inside, %outside : _, _, _ -> tile<64x64xf16>, token
    %w, %w_read = load_view_tko weak %b_tiles[%k, %zero] : _, _ -> tile<64x64xf16>, token
    %next = mmaf %x, %w, %acc : tile<64x64xf16>, tile<64x64xf16>, tile<64x64xf32>
    continue %next : tile<64x64xf32>
  }
  %tensor = make_tensor_view %out, shape=[4096, 64], strides=[64, 1] : !result
  %tiles = make_partition_view %tensor : partition_view<tile=(64x64), !result>
  store_view_tko weak %total, %tiles[%zero, %zero] : _, _, _ -> token
}
