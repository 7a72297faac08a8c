// Unaligned rows go an element at a time. With 16 masks in each thread, tiles inside the tensor take a branch that has none.
// RUN(TAKEN): tegula compile %s --arch sm_90 --tune warps=1 --emit ptx
// TAKEN: bra.uni
// TAKEN: {{^\s*ld.global}}
// TAKEN: {{@%p\d+ ld.global}}
// TAKEN: {{^\s*st.global}}
// TAKEN: {{@%p\d+ st.global}}
//
// With four, the branch would cost more than they do.
// RUN(FEW): tegula compile %s --arch sm_90 --tune warps=4 --emit ptx
// FEW-NOT: bra
!vector = tensor_view<?xf32, strides=[1]>
entry @negate(%a: tile<ptr<f32>>, %length: tile<i32>) {
  %tensor = make_tensor_view %a, shape=[%length], strides=[1] : tile<i32> -> !vector
  %tiles = make_partition_view %tensor : partition_view<tile=(512), !vector>
  %i, %j, %k = get_tile_block_id : tile<i32>
  %x, %read = load_view_tko weak %tiles[%i] : _, _ -> tile<512xf32>, token
  %y = negf %x : tile<512xf32>
  store_view_tko weak %y, %tiles[%i] token = %read : _, _, _ -> token
}
