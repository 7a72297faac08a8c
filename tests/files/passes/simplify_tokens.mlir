// RUN: tegula opt %s --passes simplify-tokens,dce

// -----
// A fresh token, a repeat, and a token that another waits for leave the join.
// CHECK-NOT: make_token
// CHECK: [[A:%[0-9]+]] = store_ptr_tko weak %arg0, %arg1 :
// CHECK-NEXT: [[B:%[0-9]+]] = store_ptr_tko weak %arg0, %arg1 token=[[A]]
// CHECK-NEXT: [[C:%[0-9]+]] = print_tko
// CHECK-NEXT: [[ALL:%[0-9]+]] = join_tokens [[C]], [[B]] : token
// CHECK-NEXT: token=[[ALL]]
entry @k(%p: tile<ptr<i32>>, %x: tile<i32>) {
  %fresh = make_token : token
  %a = store_ptr_tko weak %p, %x token=%fresh : tile<ptr<i32>>, tile<i32> -> token
  %b = store_ptr_tko weak %p, %x token=%a : tile<ptr<i32>>, tile<i32> -> token
  %c = print_tko "apart" -> token
  %inner = join_tokens %fresh, %a, %c : token
  %all = join_tokens %inner, %b, %c : token
  %d = store_ptr_tko weak %p, %x token=%all : tile<ptr<i32>>, tile<i32> -> token
}
