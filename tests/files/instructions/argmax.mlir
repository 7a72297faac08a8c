// An argmax becomes a maximum and a minimum of positions, and each crosses its warp by `redux.sync`. A thread knows
// the order of its own positions, and so needs no minimum.
//
// RUN(SPLIT): tegula compile %s --arch sm_90 --emit prepared
// SPLIT: maxf
// SPLIT: mini
// SPLIT-NOT: reduce
// RUN(PTX): tegula compile %s --arch sm_90 --tune warps=1 --emit ptx
// PTX-NOT: shfl
// PTX: redux.sync.max.s32
// PTX-NOT: {{^\s*min\.s32}}
// PTX: redux.sync.min.s32
// PTX-NOT: shfl
entry @argmax(%a: tile<ptr<f32>>, %out: tile<ptr<i32>>) {
  %at = iota : tile<256xi32>
  %a1 = reshape %a : _ -> tile<1xptr<f32>>
  %all = broadcast %a1 : _ -> tile<256xptr<f32>>
  %from = offset %all, %at : _, _ -> tile<256xptr<f32>>
  %x, %read = load_ptr_tko weak %from : _ -> tile<256xf32>, token
  %best, %place = reduce %x, %at dim=0 identities=[0x7FFFFFFF : f32, 2147483647 : i32] : _, _ -> tile<f32>, tile<i32>
  (%v: tile<f32>, %w: tile<f32>, %i: tile<i32>, %j: tile<i32>) {
    %above = cmpf greater_than ordered %v, %w : tile<f32> -> tile<i1>
    %equal = cmpf equal ordered %v, %w : tile<f32> -> tile<i1>
    %v_number = cmpf equal ordered %v, %v : tile<f32> -> tile<i1>
    %w_nan = cmpf not_equal unordered %w, %w : tile<f32> -> tile<i1>
    %earlier = cmpi less_than %i, %j, signed : tile<i32> -> tile<i1>
    %over_nan = ori %v_number, %earlier : tile<i1>
    %over_number = select %equal, %earlier, %above : tile<i1>, tile<i1>
    %first = select %w_nan, %over_nan, %over_number : tile<i1>, tile<i1>
    %value = select %first, %v, %w : tile<i1>, tile<f32>
    %position = select %first, %i, %j : tile<i1>, tile<i32>
    yield %value, %position : tile<f32>, tile<i32>
  }
  store_ptr_tko weak %out, %place : _, _ -> token
}

// -----
// This body picks the second of two whenever either is a NaN, which no maximum does.
// RUN: tegula compile %s --arch sm_90 --emit prepared
// CHECK-NOT: maxf
// CHECK: cmpf greater_than
entry @careless(%a: tile<ptr<f32>>, %out: tile<ptr<i32>>) {
  %at = iota : tile<256xi32>
  %a1 = reshape %a : _ -> tile<1xptr<f32>>
  %all = broadcast %a1 : _ -> tile<256xptr<f32>>
  %from = offset %all, %at : _, _ -> tile<256xptr<f32>>
  %x, %read = load_ptr_tko weak %from : _ -> tile<256xf32>, token
  %best, %place = reduce %x, %at dim=0 identities=[0xFF800000 : f32, 0 : i32] : _, _ -> tile<f32>, tile<i32>
  (%v: tile<f32>, %w: tile<f32>, %i: tile<i32>, %j: tile<i32>) {
    %first = cmpf greater_than ordered %v, %w : tile<f32> -> tile<i1>
    %value = select %first, %v, %w : tile<i1>, tile<f32>
    %position = select %first, %i, %j : tile<i1>, tile<i32>
    yield %value, %position : tile<f32>, tile<i32>
  }
  store_ptr_tko weak %out, %place : _, _ -> token
}
