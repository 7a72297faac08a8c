// `cuda_tile.div_by` on a parameter is a promise: the compiler uses it, and a launch checks it.
// RUN: tegula compile %s --arch sm_80
// CHECK: ld.global{{.*}}.v4
entry @aligned(%p: tile<ptr<f32>> {cuda_tile.div_by = #cuda_tile.div_by<16>}) {
  %t = make_tensor_view %p, shape=[2048], strides=[1] : tensor_view<2048xf32, strides=[1]>
  %v = make_partition_view %t : partition_view<tile=(1024), tensor_view<2048xf32, strides=[1]>>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %x, %read = load_view_tko weak %v[%zero] : _, _ -> tile<1024xf32>, token
  store_view_tko weak %x, %v[%one] : _, _, _ -> token
}
// -----
// RUN: not tegula run %s --device cpu --args=6
// CHECK: wants a multiple of 4, and got the integer 6
entry @k(%n: tile<i32> {cuda_tile.div_by = #cuda_tile.div_by<4>}) {}
// -----
// RUN: tegula verify %s
// expected-error @+1 {{parameter 0: the divisor must be a power of two, found 6}}
entry @k(%n: tile<i32> {cuda_tile.div_by = #cuda_tile.div_by<6>}) {}
// expected-error @+1 {{parameter 0: expected a tile of integers or pointers}}
entry @l(%x: tile<f32> {cuda_tile.div_by = #cuda_tile.div_by<4>}) {}
