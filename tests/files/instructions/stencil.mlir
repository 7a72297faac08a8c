// Two taps, two rows apart. A thread holds the four rows of a column, and so loads six elements and not eight.
// The indices are compared and multiplied in 32 bits, and each row is a constant times the stride from one address.
//
// RUN(PLAN): tegula compile %s --arch sm_90 --tune warps=2 --emit plan
// PLAN: tile<4x64xf32>: 4-byte accesses; layout (64,4):(4,1)
// RUN(PTX): tegula compile %s --arch sm_90 --tune warps=2 --emit ptx
// PTX-NOT: {{(setp\.\w+|mul\.lo)\.[us]64}}
// PTX: ld.global.nc
// PTX-NOT: mul.wide.s32
// PTX: ld.global.nc
// PTX: ld.global.nc
// PTX: ld.global.nc
// PTX: ld.global.nc
// PTX: ld.global.nc
// PTX-NOT: ld.global
entry @difference(%a: tile<ptr<f32>>, %out: tile<ptr<f32>>, %top: tile<i32>, %height: tile<i32>, %pitch: tile<i32>) {
  %extent = assume bounded<0, ?>, %height : tile<i32>
  %stride = assume bounded<0, ?>, %pitch : tile<i32>
  %extent1 = reshape %extent : _ -> tile<1x1xi32>
  %extent64 = exti %extent1 signed : _ -> tile<1x1xi64>
  %extents = broadcast %extent64 : _ -> tile<4x64xi64>
  %stride1 = reshape %stride : _ -> tile<1x1xi32>
  %stride64 = exti %stride1 signed : _ -> tile<1x1xi64>
  %strides = broadcast %stride64 : _ -> tile<4x64xi64>
  %top1 = reshape %top : _ -> tile<1x1xi32>
  %tops = broadcast %top1 : _ -> tile<4x64xi32>
  %four = iota : tile<4xi32>
  %column = reshape %four : _ -> tile<4x1xi32>
  %down = broadcast %column : _ -> tile<4x64xi32>
  %sixty_four = iota : tile<64xi64>
  %row = reshape %sixty_four : _ -> tile<1x64xi64>
  %across = broadcast %row : _ -> tile<4x64xi64>
  %a1 = reshape %a : _ -> tile<1x1xptr<f32>>
  %all = broadcast %a1 : _ -> tile<4x64xptr<f32>>
  %first_row = offset %all, %across : _, _ -> tile<4x64xptr<f32>>
  %zero = constant <f32: 0.0> : tile<4x64xf32>
  %two = constant <i32: 2> : tile<4x64xi32>

  %here = addi %tops, %down : tile<4x64xi32>
  %here64 = exti %here signed : _ -> tile<4x64xi64>
  %has_here = cmpi less_than %here64, %extents, unsigned : tile<4x64xi64> -> tile<4x64xi1>
  %to_here = muli %here64, %strides : tile<4x64xi64>
  %at_here = offset %first_row, %to_here : _, _ -> tile<4x64xptr<f32>>
  %x, %x_read = load_ptr_tko weak %at_here, %has_here, %zero : _, _, _ -> tile<4x64xf32>, token

  %above = subi %here, %two : tile<4x64xi32>
  %above64 = exti %above signed : _ -> tile<4x64xi64>
  %has_above = cmpi less_than %above64, %extents, unsigned : tile<4x64xi64> -> tile<4x64xi1>
  %to_above = muli %above64, %strides : tile<4x64xi64>
  %at_above = offset %first_row, %to_above : _, _ -> tile<4x64xptr<f32>>
  %y, %y_read = load_ptr_tko weak %at_above, %has_above, %zero : _, _, _ -> tile<4x64xf32>, token

  %change = subf %x, %y : tile<4x64xf32>
  %tensor = make_tensor_view %out, shape=[4, 64], strides=[64, 1] : tensor_view<4x64xf32, strides=[64,1]>
  %tiles = make_partition_view %tensor : partition_view<tile=(4x64), tensor_view<4x64xf32, strides=[64,1]>>
  %origin = constant <i32: 0> : tile<i32>
  store_view_tko weak %change, %tiles[%origin, %origin] : _, _, _ -> token
}
