// `ptxas` wants a thread to start with room for its widest `wgmma`: here 128 accumulators and a few more. Only a corner
// of the product is used, and the hint asks for more resident blocks than that leaves.
//
// RUN: tegula compile %s --arch sm_90
// CHECK: .maxnreg {{(1[6-9][0-9]|2[0-9][0-9])}}
// CHECK: wgmma.mma_async.sync.aligned.m64n256k16
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
!sums = tensor_view<4096x4096xf32, strides=[4096,1]>
entry @corner(%a: tile<ptr<f16>>, %c: tile<ptr<f32>>, %steps: tile<i32>) optimization_hints=<default = {occupancy = 4}> {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(64x16), !matrix>
  %b_tiles = make_partition_view %a_tensor : partition_view<tile=(16x256), !matrix>
  %c_tensor = make_tensor_view %c, shape=[4096, 4096], strides=[4096, 1] : !sums
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(64x8), !sums>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %empty = constant <f32: 0.0> : tile<64x256xf32>
  %one = constant <i32: 1> : tile<i32>
  %start = constant <f32: 0.0> : tile<64x8xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %start) -> (tile<64x8xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<64x16xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<16x256xf16>, token
    %product = mmaf %x, %y, %empty : _, _, tile<64x256xf32>
    %corner = extract %product[%zero, %zero] : tile<64x256xf32> -> tile<64x8xf32>
    %next = addf %acc, %corner : tile<64x8xf32>
    continue %next : tile<64x8xf32>
  }
  store_view_tko weak %sum, %c_tiles[%i, %j] : _, _, _ -> token
}
