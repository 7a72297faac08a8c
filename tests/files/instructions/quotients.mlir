// Elements that are divided by one number share its reciprocal, and `div` is left for the ends of the range.
//
// RUN: tegula compile %s --arch sm_90
// CHECK: rcp.rn.f32
// CHECK-NOT: rcp.rn.f32
// CHECK: fma.rn.f32
// CHECK: div.rn.f32
!row = tensor_view<4096xf32, strides=[1]>
entry @scale(%x: tile<ptr<f32>>, %by: tile<f32>) {
  %tensor = make_tensor_view %x, shape=[4096], strides=[1] : !row
  %tiles = make_partition_view %tensor : partition_view<tile=(4096), !row>
  %zero = constant <i32: 0> : tile<i32>
  %row, %read = load_view_tko weak %tiles[%zero] : _, _ -> tile<4096xf32>, token
  %one = reshape %by : _ -> tile<1xf32>
  %all = broadcast %one : _ -> tile<4096xf32>
  %scaled = divf %row, %all : tile<4096xf32>
  store_view_tko weak %scaled, %tiles[%zero] token=%read : _, _, _ -> token
}
