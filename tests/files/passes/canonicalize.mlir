// RUN: tegula opt %s --passes canonicalize,dce

// -----
// Constants fold in the mode asked for, but not where executors could differ.
// CHECK: [[SQUARE:%[0-9]+]] = constant <i32: 49>
// CHECK-NEXT: [[ROUNDED:%[0-9]+]] = constant <f16: [2.050000e+03, 2.000000e+00]>
// CHECK-NEXT: [[UNDEFINED:%[0-9]+]] = divi
// CHECK: [[NAN:%[0-9]+]] = divf
// CHECK-NEXT: [[INEXACT:%[0-9]+]] = sin
// CHECK-NEXT: return [[SQUARE]], [[ROUNDED]], [[UNDEFINED]], [[NAN]], [[INEXACT]], %arg0
testing$func @f(%x: tile<i32>) -> (tile<i32>, tile<2xf16>, tile<i32>, tile<f32>, tile<f32>, tile<i32>) {
  %zero = constant <i32: 0> : tile<i32>
  %seven = constant <i32: 7> : tile<i32>
  %square = muli %seven, %seven : tile<i32>
  %halves = constant <f16: [2048.0, 1.0]> : tile<2xf16>
  %one = constant <f16: 1.0> : tile<2xf16>
  %rounded = addf %halves, %one rounding<positive_inf> : tile<2xf16>
  %undefined = divi %seven, %zero signed : tile<i32>
  %nothing = constant <f32: 0.0> : tile<f32>
  %nan = divf %nothing, %nothing : tile<f32>
  %inexact = sin %nothing : tile<f32>
  %same = addi %zero, %x : tile<i32>
  return %square, %rounded, %undefined, %nan, %inexact, %same : tile<i32>, tile<2xf16>, tile<i32>, tile<f32>, tile<f32>, tile<i32>
}

// -----
// Constant branches are taken, and what follows an exit goes.
// CHECK: @f
// CHECK-NEXT: [[Z:%[0-9]+]] = loop : tile<i32>
// CHECK-NEXT: break %arg0
// CHECK-NEXT: }
// CHECK-NEXT: return [[Z]]
testing$func @f(%x: tile<i32>) -> tile<i32> {
  %true = constant <i1: true> : tile<i1>
  %y = if %true -> (tile<i32>) { yield %x : tile<i32> } else { %n = negi %x : tile<i32> yield %n : tile<i32> }
  %z = loop iter_values(%a = %y) : tile<i32> -> tile<i32> {
    if %true { break %a : tile<i32> }
    print "unreachable"
    continue %a : tile<i32>
  }
  return %z : tile<i32>
}

// -----
// Adding zero changes a negative zero, so it stays.
// CHECK: [[SUM:%[0-9]+]] = addf %arg0
// CHECK-NEXT: return [[SUM]]
testing$func @f(%x: tile<f32>) -> tile<f32> {
  %zero = constant <f32: 0.0> : tile<f32>
  %sum = addf %x, %zero : tile<f32>
  return %sum : tile<f32>
}

// -----
// A parameter's divisor becomes an `assume`.
// CHECK: @f(%arg0: tile<i32>)
// CHECK-NEXT: [[N:%[0-9]+]] = assume div_by<8>, %arg0
// CHECK-NEXT: return [[N]]
testing$func @f(%n: tile<i32> {cuda_tile.div_by = #cuda_tile.div_by<8>}) -> tile<i32> {
  return %n : tile<i32>
}
