// Eight lanes hold each of a thread's eight rows. Each divides for one row, and shuffles give all eight the quotients.
// RUN(SHARED): tegula compile %s --arch sm_90 --tune warps=1 --emit ptx
// SHARED: div.s32
// SHARED-NOT: div.s32
// SHARED: shfl.sync.idx
// SHARED-NOT: div.s32
//
// RUN(LEVEL): tegula compile %s --arch sm_90 -O 1 --tune warps=1 --emit ptx
// LEVEL-NOT: shfl
!matrix = tensor_view<32x32xi32, strides=[32,1]>
entry @quotients(%out: tile<ptr<i32>>, %divisor: tile<i32>) {
  %rows = iota : tile<32xi32>
  %divisor1 = reshape %divisor : _ -> tile<1xi32>
  %divisors = broadcast %divisor1 : _ -> tile<32xi32>
  %quotients = divi %rows, %divisors signed : tile<32xi32>
  %column = reshape %quotients : _ -> tile<32x1xi32>
  %all = broadcast %column : _ -> tile<32x32xi32>
  %aligned = assume div_by<16>, %out : tile<ptr<i32>>
  %tensor = make_tensor_view %aligned, shape=[32, 32], strides=[32, 1] : !matrix
  %tiles = make_partition_view %tensor : partition_view<tile=(32x32), !matrix>
  %zero = constant <i32: 0> : tile<i32>
  store_view_tko weak %all, %tiles[%zero, %zero] : _, _, _ -> token
}
