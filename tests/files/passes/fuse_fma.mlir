// RUN: tegula opt %s --passes fuse-fma,dce

// -----
// A product and its sum become one op.
// CHECK: @f
// CHECK-NEXT: [[SUM:%[0-9]+]] = fma %arg0, %arg1, %arg2
// CHECK-NEXT: return [[SUM]]
testing$func @f(%a: tile<f32>, %b: tile<f32>, %c: tile<f32>) -> tile<f32> {
  %product = mulf %a, %b : tile<f32>
  %sum = addf %c, %product : tile<f32>
  return %sum : tile<f32>
}

// -----
// They do not if they round differently.
// CHECK: mulf
// CHECK-NEXT: addf
testing$func @f(%a: tile<f32>, %b: tile<f32>, %c: tile<f32>) -> tile<f32> {
  %product = mulf %a, %b rounding<zero> : tile<f32>
  %sum = addf %c, %product : tile<f32>
  return %sum : tile<f32>
}
