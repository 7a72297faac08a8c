// RUN: tegula opt %s --passes ranges,dce

// -----
// An assert and a mask that ranges prove go. A sum that may wrap proves nothing.
// CHECK-NOT: "proved"
// CHECK: assert {{.*}} "may wrap"
// CHECK-NEXT: load_ptr_tko relaxed device %arg0 : tile<ptr<f32>> ->
entry @k(%p: tile<ptr<f32>>, %given: tile<i32>) {
  %n = assume bounded<8, ?>, %given : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  for %i in (%zero to %n, step %one) : tile<i32> {
    %inside = cmpi less_than %i, %n, signed : tile<i32> -> tile<i1>
    assert %inside, "proved" : tile<i1>
    %next = addi %i, %n : tile<i32>
    %positive = cmpi greater_than %next, %zero, signed : tile<i32> -> tile<i1>
    assert %positive, "may wrap" : tile<i1>
    %seven = constant <i32: 7> : tile<i32>
    %lane = andi %i, %seven : tile<i32>
    %mask = cmpi less_than %lane, %n, unsigned : tile<i32> -> tile<i1>
    %x, %t = load_ptr_tko relaxed device %p, %mask : tile<ptr<f32>>, tile<i1> -> tile<f32>, token
  }
}
