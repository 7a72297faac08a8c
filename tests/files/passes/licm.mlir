// RUN: tegula opt %s --passes licm

// -----
// Each op moves as far as its operands allow, but not one that may be undefined, out of a loop that may not run.
// CHECK: [[FOUR:%[0-9]+]] = constant <i32: 4>
// CHECK-NEXT: divi %arg0, [[FOUR]]
// CHECK-NEXT: for
// CHECK-NEXT: addi
// CHECK-NEXT: for
// CHECK-NEXT: divi %arg0, %arg1
// CHECK-NEXT: assume
testing$func @f(%x: tile<i32>, %n: tile<i32>) {
  for %i in (%x to %n, step %x) : tile<i32> {
    for %j in (%x to %n, step %x) : tile<i32> {
      %four = constant <i32: 4> : tile<i32>
      %quarter = divi %x, %four signed : tile<i32>
      %row = addi %quarter, %i : tile<i32>
      %risky = divi %x, %n signed : tile<i32>
      %promise = assume div_by<4>, %x : tile<i32>
    }
  }
}
