// RUN: tegula opt %s --passes dce

// -----
// An unused weak load and a cycle of carried values go. A load that acquires stays, and so does the order of the stores.
// CHECK: [[FIRST:%[0-9]+]] = store_ptr_tko
// CHECK-NEXT: load_ptr_tko acquire
// CHECK-NEXT: [[SUM:%[0-9]+]] = for {{.*}} -> (tile<i32>) {
// CHECK-NEXT: addi
// CHECK: store_ptr_tko weak %arg0, [[SUM]] token=[[FIRST]]
entry @k(%p: tile<ptr<i32>>, %n: tile<i32>) {
  %first = store_ptr_tko weak %p, %n : tile<ptr<i32>>, tile<i32> -> token
  %unused, %loaded = load_ptr_tko weak %p token=%first : tile<ptr<i32>> -> tile<i32>, token
  %ordered, %acquired = load_ptr_tko acquire device %p : tile<ptr<i32>> -> tile<i32>, token
  %r:3 = for %i in (%n to %n, step %n) : tile<i32> iter_values(%a = %n, %b = %n, %c = %n) -> (tile<i32>, tile<i32>, tile<i32>) {
    %sum = addi %c, %i : tile<i32>
    continue %b, %a, %sum : tile<i32>, tile<i32>, tile<i32>
  }
  %last = store_ptr_tko weak %p, %r#2 token=%loaded : tile<ptr<i32>>, tile<i32> -> token
}
