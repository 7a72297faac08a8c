// RUN: tegula opt %s --passes infer-types

// -----
// A literal takes the type of its use, and a scalar is broadcast.
// CHECK: constant <f16: 2.000000e+00> : tile<8xf16>
// CHECK-NEXT: mulf
// CHECK-NEXT: reshape %arg1 : tile<f16> -> tile<1xf16>
// CHECK-NEXT: [[WIDE:%[0-9]+]] = broadcast
// CHECK-NEXT: addf {{%[0-9]+}}, [[WIDE]] : tile<8xf16>
testing$func @f(%x: tile<8xf16>, %scalar: tile<f16>) {
  %two = constant <i32: 2> : _
  %y = mulf %x, %two : _
  %z = addf %y, %scalar : _
}

// -----
// Element types never convert.
entry @k() {
  %a = constant <f32: 1.0> : tile<f32> // expected-note {{this is f32}}
  %b = constant <f16: 1.0> : tile<f16> // expected-note {{this is f16}}
  %c = addf %a, %b : _ // expected-error {{the types f32 and f16 must be the same}}
}

// -----
// A literal saturates as `itof` and `ftof` do.
// CHECK: constant <f8E4M3FN: -4.480000e+02>
// CHECK: constant <f8E4M3FN: 4.480000e+02>
entry @k(%p: tile<ptr<f8E4M3FN>>) {
  %integer = constant <i32: -1000> : _
  %float = constant <f32: 1000.0> : _
  store_ptr_tko weak %p, %integer : _, _ -> token
  store_ptr_tko weak %p, %float : _, _ -> token
}
