// RUN: tegula opt %s --passes split-loops,canonicalize,dce

// -----
// Each side of the test gets a loop of its own.
// CHECK: for
// CHECK-NEXT: "early"
// CHECK: for
// CHECK-NEXT: "late"
// CHECK-NOT: if
entry @k(%low: tile<i32>, %high: tile<i32>, %bound: tile<i32>) {
  %step = constant <i32: 1> : tile<i32>
  for %i in (%low to %high, step %step) : tile<i32> {
    %early = cmpi less_than %i, %bound, signed : tile<i32> -> tile<i1>
    if %early { print_tko "early" -> token } else { print_tko "late" -> token }
  }
}

// -----
// With a step of 2, the second loop would start at the wrong counter.
// CHECK: for
// CHECK: if
// CHECK-NOT: for
entry @k(%low: tile<i32>, %high: tile<i32>, %bound: tile<i32>) {
  %step = constant <i32: 2> : tile<i32>
  for %i in (%low to %high, step %step) : tile<i32> {
    %early = cmpi less_than %i, %bound, signed : tile<i32> -> tile<i1>
    if %early { print_tko "early" -> token } else { print_tko "late" -> token }
  }
}
