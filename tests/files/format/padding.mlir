// A padding value that the element type lacks is an error where the kernel is compiled or run. The file still opens.
// RUN: tegula compile %s --arch sm_100
// RUN: tegula run %s --device cpu
// -----
entry @k(%p: tile<ptr<f8E4M3FN>>) {
  %t = make_tensor_view %p, shape=[6], strides=[1] : tensor_view<6xf8E4M3FN, strides=[1]>
  // expected-error @+1 {{the padding value is neg_inf, but f8E4M3FN has no infinity}}
  %v = make_partition_view %t : partition_view<tile=(8), padding_value = neg_inf, tensor_view<6xf8E4M3FN, strides=[1]>>
}
// -----
entry @k(%p: tile<ptr<f4E2M1FN>>) {
  %t = make_tensor_view %p, shape=[6], strides=[1] : tensor_view<6xf4E2M1FN, strides=[1]>
  // expected-error @+1 {{f4E2M1FN has no NaN}}
  %v = make_partition_view %t : partition_view<tile=(8), padding_value = nan, tensor_view<6xf4E2M1FN, strides=[1]>>
}
// -----
entry @k(%p: tile<ptr<f8E8M0FNU>>) {
  %t = make_tensor_view %p, shape=[6], strides=[1] : tensor_view<6xf8E8M0FNU, strides=[1]>
  // expected-error @+1 {{f8E8M0FNU has no negative zero}}
  %v = make_partition_view %t : partition_view<tile=(8), padding_value = neg_zero, tensor_view<6xf8E8M0FNU, strides=[1]>>
}
// -----
// RUN: tegula dis %s
// CHECK: padding_value = pos_inf
entry @k(%p: tile<ptr<f8E4M3FN>>) {
  %t = make_tensor_view %p, shape=[6], strides=[1] : tensor_view<6xf8E4M3FN, strides=[1]>
  %v = make_partition_view %t : partition_view<tile=(8), padding_value = pos_inf, tensor_view<6xf8E4M3FN, strides=[1]>>
}
// -----
// RUN: tegula compile %s --arch sm_100
// CHECK: .entry k
entry @k(%p: tile<ptr<f8E5M2>>, %q: tile<ptr<f8E8M0FNU>>) {
  %t = make_tensor_view %p, shape=[6], strides=[1] : tensor_view<6xf8E5M2, strides=[1]>
  %v = make_partition_view %t : partition_view<tile=(8), padding_value = pos_inf, tensor_view<6xf8E5M2, strides=[1]>>
  %u = make_tensor_view %q, shape=[6], strides=[1] : tensor_view<6xf8E8M0FNU, strides=[1]>
  %w = make_partition_view %u : partition_view<tile=(8), padding_value = zero, tensor_view<6xf8E8M0FNU, strides=[1]>>
}
