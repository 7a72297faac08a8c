// RUN: tegula opt %s --passes 'unroll{max=3},canonicalize,dce'

// -----
// The unsigned loop makes three trips. Read as signed, the other makes four, which is too many.
// CHECK-NOT: for
// CHECK: muli %arg0
// CHECK-NEXT: constant <i8: -116>
// CHECK-NEXT: muli
// CHECK-NEXT: constant <i8: -76>
// CHECK-NEXT: muli
// CHECK-NEXT: for
// CHECK-NOT: muli
testing$func @f(%x: tile<i8>) -> (tile<i8>, tile<i8>) {
  %low = constant <i8: 100> : tile<i8>
  %high = constant <i8: 200> : tile<i8>
  %step = constant <i8: 40> : tile<i8>
  %short = for unsigned %i in (%low to %high, step %step) : tile<i8> iter_values(%a = %x) -> (tile<i8>) {
    %next = muli %a, %i : tile<i8>
    continue %next : tile<i8>
  }
  %long = for %i in (%high to %low, step %step) : tile<i8> iter_values(%a = %x) -> (tile<i8>) { continue %i : tile<i8> }
  return %short, %long : tile<i8>, tile<i8>
}
