// RUN: tegula opt %s --passes cse

// -----
// Only what is in scope and has the same attributes is merged.
// CHECK: [[A:%[0-9]+]] = negi %arg0 : tile<i32>
// CHECK-NEXT: if
// CHECK-NEXT: absi [[A]]
// CHECK: else
// CHECK: absi [[A]]
// CHECK-NEXT: negi %arg0 overflow<no_signed_wrap>
testing$func @f(%x: tile<i32>, %c: tile<i1>) -> tile<i32> {
  %a = negi %x : tile<i32>
  %r = if %c -> (tile<i32>) {
    %b = negi %x : tile<i32>
    %inner = absi %b : tile<i32>
    yield %inner : tile<i32>
  } else { yield %x : tile<i32> }
  %outer = absi %a : tile<i32>
  %promised = negi %x overflow<no_signed_wrap> : tile<i32>
  return %r : tile<i32>
}

// -----
// Permutes of one type but different orders stay apart.
// CHECK: [[A:%[0-9]+]] = permute %arg0 [1, 2, 0]
// CHECK-NEXT: [[B:%[0-9]+]] = permute %arg0 [2, 0, 1]
// CHECK-NEXT: return [[A]], [[B]], [[A]]
testing$func @f(%x: tile<2x2x2xi8>) -> (tile<2x2x2xi8>, tile<2x2x2xi8>, tile<2x2x2xi8>) {
  %a = permute %x [1, 2, 0] : _ -> tile<2x2x2xi8>
  %b = permute %x [2, 0, 1] : _ -> tile<2x2x2xi8>
  %c = permute %x [1, 2, 0] : _ -> tile<2x2x2xi8>
  return %a, %b, %c : _, _, _
}
