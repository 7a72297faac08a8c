// A loop over taps is unrolled, and the stencil that it gives has few warps, so that each thread holds 32 neighbours.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: consumer warps: 2
// CHECK-NOT: : for
entry @moving_sum(%a: tile<ptr<f32>>) {
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %taps = constant <i32: 7> : tile<i32>
  %empty = constant <f32: 0.0> : tile<2048xf32>
  %positions = iota : tile<2048xi32>
  %a1 = reshape %a : _ -> tile<1xptr<f32>>
  %all = broadcast %a1 : _ -> tile<2048xptr<f32>>
  %sum = for %k in (%zero to %taps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<2048xf32>) {
    %k1 = reshape %k : _ -> tile<1xi32>
    %shift = broadcast %k1 : _ -> tile<2048xi32>
    %at = addi %positions, %shift : tile<2048xi32>
    %from = offset %all, %at : _, _ -> tile<2048xptr<f32>>
    %x, %read = load_ptr_tko weak %from : _ -> tile<2048xf32>, token
    %next = addf %acc, %x : tile<2048xf32>
    continue %next : tile<2048xf32>
  }
  %far = constant <i32: 4096> : tile<2048xi32>
  %beyond = addi %positions, %far : tile<2048xi32>
  %to = offset %all, %beyond : _, _ -> tile<2048xptr<f32>>
  store_ptr_tko weak %to, %sum : _, _ -> token
}

// -----
// A loop that moves by whole tiles has nothing to share, and stays.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: : for
entry @tile_sum(%a: tile<ptr<f32>>) {
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %taps = constant <i32: 7> : tile<i32>
  %side = constant <i32: 2048> : tile<i32>
  %empty = constant <f32: 0.0> : tile<2048xf32>
  %positions = iota : tile<2048xi32>
  %a1 = reshape %a : _ -> tile<1xptr<f32>>
  %all = broadcast %a1 : _ -> tile<2048xptr<f32>>
  %sum = for %k in (%zero to %taps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<2048xf32>) {
    %start = muli %k, %side : tile<i32>
    %k1 = reshape %start : _ -> tile<1xi32>
    %shift = broadcast %k1 : _ -> tile<2048xi32>
    %at = addi %positions, %shift : tile<2048xi32>
    %from = offset %all, %at : _, _ -> tile<2048xptr<f32>>
    %x, %read = load_ptr_tko weak %from : _ -> tile<2048xf32>, token
    %next = addf %acc, %x : tile<2048xf32>
    continue %next : tile<2048xf32>
  }
  %far = constant <i32: 16384> : tile<2048xi32>
  %beyond = addi %positions, %far : tile<2048xi32>
  %to = offset %all, %beyond : _, _ -> tile<2048xptr<f32>>
  store_ptr_tko weak %to, %sum : _, _ -> token
}
