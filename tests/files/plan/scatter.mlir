// The tile blocks of a scatter start along the rows, and each still runs once.
// RUN(PLAN): tegula compile %s --arch sm_90 --emit plan
// PLAN: grid: a block for each tile block, along axis 1 first
// RUN(AGREES): tegula differential %s --device=emu --arch=sm_90 -O3 --grid=5,3,2 --tensors=%S/scatter.safetensors --args=ids,sums
entry @add_rows(%ids: tile<ptr<i32>>, %sums: tile<ptr<i32>>) {
  %i, %j, %z = get_tile_block_id : tile<i32>
  %at = offset %ids, %i : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
  %row, %read = load_ptr_tko weak %at : tile<ptr<i32>> -> tile<i32>, token
  %width = constant <i32: 3> : tile<i32>
  %start = muli %row, %width : tile<i32>
  %place = addi %start, %j : tile<i32>
  %target = offset %sums, %place : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
  %old, %done = atomic_rmw_tko relaxed device %target, add, %i : tile<ptr<i32>>, tile<i32> -> tile<i32>, token
}

// -----
// Tile blocks that use what an atomic gives may count on launch order.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK-NOT: along axis 1
entry @add_rows(%ids: tile<ptr<i32>>, %sums: tile<ptr<i32>>) {
  %i, %j, %z = get_tile_block_id : tile<i32>
  %at = offset %ids, %i : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
  %row, %read = load_ptr_tko weak %at : tile<ptr<i32>> -> tile<i32>, token
  %width = constant <i32: 3> : tile<i32>
  %start = muli %row, %width : tile<i32>
  %place = addi %start, %j : tile<i32>
  %target = offset %sums, %place : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
  %old, %done = atomic_rmw_tko relaxed device %target, add, %i : tile<ptr<i32>>, tile<i32> -> tile<i32>, token
  store_ptr_tko weak %at, %old token=%done : tile<ptr<i32>>, tile<i32> -> token
}
