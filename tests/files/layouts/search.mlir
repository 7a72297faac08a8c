// No load has the shape of a tile of all pairs. Each thread gets long parts of rows, so that their sums take few shuffles,
// and both operands are loaded where they are needed.
// RUN(SEARCH): tegula compile %s --arch sm_90 --tune warps=4,stages=0 --emit plan
// SEARCH-NOT: moves
// SEARCH: over 16 x 2 x 1 (registers, lanes, warps); layout ((2,64),(4,4,2)):((512,2),(128,1024,1))
// SEARCH-NOT: moves
//
// Below -O2 each load keeps its coalesced layout, and is converted.
// RUN(PLAIN): tegula compile %s --arch sm_90 -O 1 --tune warps=4,stages=0 --emit plan
// PLAIN: moves
!vector = tensor_view<4096xf32, strides=[1]>
entry @all_pairs(%a: tile<ptr<f32>>, %steps: tile<i32>) {
  %aligned = assume div_by<16>, %a : tile<ptr<f32>>
  %tensor = make_tensor_view %aligned, shape=[4096], strides=[1] : !vector
  %long = make_partition_view %tensor : partition_view<tile=(128), !vector>
  %short = make_partition_view %tensor : partition_view<tile=(32), !vector>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<128xf32>
  %own, %own_read = load_view_tko weak %long[%i] : _, _ -> tile<128xf32>, token
  %column = reshape %own : _ -> tile<128x1xf32>
  %columns = broadcast %column : _ -> tile<128x32xf32>
  %total = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<128xf32>) {
    %other, %read = load_view_tko weak %short[%k] : _, _ -> tile<32xf32>, token
    %row = reshape %other : _ -> tile<1x32xf32>
    %rows = broadcast %row : _ -> tile<128x32xf32>
    %gaps = subf %rows, %columns : tile<128x32xf32>
    %sums = reduce %gaps dim=1 identities=[0.0 : f32] : _ -> tile<128xf32>
    (%x: tile<f32>, %y: tile<f32>) {
      %sum = addf %x, %y : tile<f32>
      yield %sum : tile<f32>
    }
    %next = addf %acc, %sums : tile<128xf32>
    continue %next : tile<128xf32>
  }
  store_view_tko weak %total, %long[%i] : _, _, _ -> token
}
