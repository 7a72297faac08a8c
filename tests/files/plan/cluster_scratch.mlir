// Both blocks of a cluster hold the whole of A, which is transposed through scratch. Each must put only its own rows there.
//
// RUN(PLAN): tegula explain %s --arch sm_90 --tune cluster=2
// PLAN: a cluster of 2
// PLAN: tile<64x128xf8E5M2>: by TMA into pipeline 0, 128-byte swizzle, multicast
// PLAN: A from scratch
// RUN: tegula differential %s --arch sm_90 -O3 --tune cluster=2 --tensors=%S/cluster_scratch.safetensors --args=a,c,sums,1
// CHECK-NOT: wrong
!left = tensor_view<4x128xf8E5M2, strides=[128,1]>
!product = tensor_view<128x4xf32, strides=[4,1]>
!column = tensor_view<128xf32, strides=[1]>
entry @matmul(%a: tile<ptr<f8E5M2>>, %c: tile<ptr<f32>>, %sums: tile<ptr<f32>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f8E5M2>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4, 128], strides=[128, 1] : !left
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x128), padding_value = zero, !left>
  %b_tiles = make_partition_view %a_tensor : partition_view<tile=(64x256), padding_value = zero, !left>
  %c_tensor = make_tensor_view %c, shape=[128, 4], strides=[4, 1] : !product
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(128x256), !product>
  %sums_tensor = make_tensor_view %sums, shape=[128], strides=[1] : !column
  %sums_tiles = make_partition_view %sums_tensor : partition_view<tile=(128), !column>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128x256xf32>
  %none = constant <f32: 0.0> : tile<128xf32>
  %product, %totals = for %k in (%zero to %steps, step %one) : tile<i32>
      iter_values(%acc = %empty, %so_far = %none) -> (tile<128x256xf32>, tile<128xf32>) {
    %stored, %x_read = load_view_tko weak %a_tiles[%k, %zero] : _, _ -> tile<64x128xf8E5M2>, token
    %x = permute %stored [1, 0] : tile<64x128xf8E5M2> -> tile<128x64xf8E5M2>
    %y, %y_read = load_view_tko weak %b_tiles[%k, %zero] : _, _ -> tile<64x256xf8E5M2>, token
    %next = mmaf %x, %y, %acc : _, _, tile<128x256xf32>
    %wide = ftof %x : _ -> tile<128x64xf32>
    %rows = reduce %wide dim=1 identities=[0.0 : f32] : tile<128x64xf32> -> tile<128xf32> (%p: tile<f32>, %q: tile<f32>) {
      %both = addf %p, %q : tile<f32>
      yield %both : tile<f32>
    }
    %more = addf %so_far, %rows : tile<128xf32>
    continue %next, %more : tile<128x256xf32>, tile<128xf32>
  }
  store_view_tko weak %product, %c_tiles[%zero, %zero] : _, _, _ -> token
  store_view_tko weak %totals, %sums_tiles[%zero] : _, _, _ -> token
}
