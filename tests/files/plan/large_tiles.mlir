// Eight blocks hold a row between them. Without clusters, a second loop reads it again.
// RUN(HOPPER): tegula compile %s --arch sm_90 --emit plan
// HOPPER: grid: a cluster of 8 blocks for each tile block
// HOPPER-NEXT: large tiles: each block of the cluster holds a piece
// HOPPER: prefetched into L2 by an earlier tile block
//
// RUN(PTX): tegula compile %s --arch sm_90
// PTX: ld.global.nc.L1::evict_first.v4
// PTX: prefetch.global.L2
// PTX: st.async
// PTX: st.global.L1::evict_first.v4
//
// RUN(AMPERE): tegula compile %s --arch sm_80 --emit plan
// AMPERE: large tiles: loops over pieces of 8192 elements, with 0 bytes of global scratch
// AMPERE: refused: no cluster: the target has none
!rows = tensor_view<64x262144xf32, strides=[262144,1]>
entry @rows(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>) {
  %x_aligned = assume div_by<16>, %x : tile<ptr<f32>>
  %x_tensor = make_tensor_view %x_aligned, shape=[64, 262144], strides=[262144, 1] : !rows
  %x_tiles = make_partition_view %x_tensor : partition_view<tile=(1x262144), !rows>
  %out_aligned = assume div_by<16>, %out : tile<ptr<f32>>
  %out_tensor = make_tensor_view %out_aligned, shape=[64, 262144], strides=[262144, 1] : !rows
  %out_tiles = make_partition_view %out_tensor : partition_view<tile=(1x262144), !rows>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %row, %read = load_view_tko weak %x_tiles[%i, %j] : _, _ -> tile<1x262144xf32>, token
  %sum = reduce %row dim=1 identities=[0.0 : f32] : tile<1x262144xf32> -> tile<1xf32> (%a: tile<f32>, %b: tile<f32>) {
    %both = addf %a, %b : tile<f32>
    yield %both : tile<f32>
  }
  %column = reshape %sum : _ -> tile<1x1xf32>
  %sums = broadcast %column : _ -> tile<1x262144xf32>
  %result = subf %row, %sums : tile<1x262144xf32>
  store_view_tko weak %result, %out_tiles[%i, %j] : _, _, _ -> token
}

// -----
// This row is first tried whole, and spills.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: grid: a cluster of 4 blocks for each tile block
!rows = tensor_view<64x65536xf32, strides=[65536,1]>
entry @rows(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>) {
  %x_aligned = assume div_by<16>, %x : tile<ptr<f32>>
  %x_tensor = make_tensor_view %x_aligned, shape=[64, 65536], strides=[65536, 1] : !rows
  %x_tiles = make_partition_view %x_tensor : partition_view<tile=(1x65536), !rows>
  %out_aligned = assume div_by<16>, %out : tile<ptr<f32>>
  %out_tensor = make_tensor_view %out_aligned, shape=[64, 65536], strides=[65536, 1] : !rows
  %out_tiles = make_partition_view %out_tensor : partition_view<tile=(1x65536), !rows>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %row, %read = load_view_tko weak %x_tiles[%i, %j] : _, _ -> tile<1x65536xf32>, token
  %sum = reduce %row dim=1 identities=[0.0 : f32] : tile<1x65536xf32> -> tile<1xf32> (%a: tile<f32>, %b: tile<f32>) {
    %both = addf %a, %b : tile<f32>
    yield %both : tile<f32>
  }
  %column = reshape %sum : _ -> tile<1x1xf32>
  %sums = broadcast %column : _ -> tile<1x65536xf32>
  %result = subf %row, %sums : tile<1x65536xf32>
  store_view_tko weak %result, %out_tiles[%i, %j] : _, _, _ -> token
}

// -----
// This one fits.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: grid: a block for each tile block
// CHECK-NOT: large tiles
!rows = tensor_view<64x16384xf32, strides=[16384,1]>
entry @rows(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>) {
  %x_aligned = assume div_by<16>, %x : tile<ptr<f32>>
  %x_tensor = make_tensor_view %x_aligned, shape=[64, 16384], strides=[16384, 1] : !rows
  %x_tiles = make_partition_view %x_tensor : partition_view<tile=(1x16384), !rows>
  %out_aligned = assume div_by<16>, %out : tile<ptr<f32>>
  %out_tensor = make_tensor_view %out_aligned, shape=[64, 16384], strides=[16384, 1] : !rows
  %out_tiles = make_partition_view %out_tensor : partition_view<tile=(1x16384), !rows>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %row, %read = load_view_tko weak %x_tiles[%i, %j] : _, _ -> tile<1x16384xf32>, token
  %sum = reduce %row dim=1 identities=[0.0 : f32] : tile<1x16384xf32> -> tile<1xf32> (%a: tile<f32>, %b: tile<f32>) {
    %both = addf %a, %b : tile<f32>
    yield %both : tile<f32>
  }
  %column = reshape %sum : _ -> tile<1x1xf32>
  %sums = broadcast %column : _ -> tile<1x16384xf32>
  %result = subf %row, %sums : tile<1x16384xf32>
  store_view_tko weak %result, %out_tiles[%i, %j] : _, _, _ -> token
}

// -----
// A store that waits for the load may overwrite the row, so it cannot be read again.
// RUN: tegula compile %s --arch sm_80 --emit plan
// CHECK: large tiles: loops over pieces of 8192 elements, with 1048576 bytes of global scratch
!rows = tensor_view<64x262144xf32, strides=[262144,1]>
entry @rows(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>) {
  %x_aligned = assume div_by<16>, %x : tile<ptr<f32>>
  %x_tensor = make_tensor_view %x_aligned, shape=[64, 262144], strides=[262144, 1] : !rows
  %x_tiles = make_partition_view %x_tensor : partition_view<tile=(1x262144), !rows>
  %out_aligned = assume div_by<16>, %out : tile<ptr<f32>>
  %out_tensor = make_tensor_view %out_aligned, shape=[64, 262144], strides=[262144, 1] : !rows
  %out_tiles = make_partition_view %out_tensor : partition_view<tile=(1x262144), !rows>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %row, %read = load_view_tko weak %x_tiles[%i, %j] : _, _ -> tile<1x262144xf32>, token
  %sum = reduce %row dim=1 identities=[0.0 : f32] : tile<1x262144xf32> -> tile<1xf32> (%a: tile<f32>, %b: tile<f32>) {
    %both = addf %a, %b : tile<f32>
    yield %both : tile<f32>
  }
  %column = reshape %sum : _ -> tile<1x1xf32>
  %sums = broadcast %column : _ -> tile<1x262144xf32>
  %result = subf %row, %sums : tile<1x262144xf32>
  store_view_tko weak %result, %x_tiles[%i, %j] token=%read : _, _, _ -> token
}

// -----
// For a few spills, that is not worth it.
// RUN: tegula compile %s --arch sm_80 --emit plan
// CHECK-NOT: large tiles: loops
!rows = tensor_view<64x65536xf32, strides=[65536,1]>
entry @rows(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>) {
  %x_aligned = assume div_by<16>, %x : tile<ptr<f32>>
  %x_tensor = make_tensor_view %x_aligned, shape=[64, 65536], strides=[65536, 1] : !rows
  %x_tiles = make_partition_view %x_tensor : partition_view<tile=(1x65536), !rows>
  %out_aligned = assume div_by<16>, %out : tile<ptr<f32>>
  %out_tensor = make_tensor_view %out_aligned, shape=[64, 65536], strides=[65536, 1] : !rows
  %out_tiles = make_partition_view %out_tensor : partition_view<tile=(1x65536), !rows>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %row, %read = load_view_tko weak %x_tiles[%i, %j] : _, _ -> tile<1x65536xf32>, token
  %sum = reduce %row dim=1 identities=[0.0 : f32] : tile<1x65536xf32> -> tile<1xf32> (%a: tile<f32>, %b: tile<f32>) {
    %both = addf %a, %b : tile<f32>
    yield %both : tile<f32>
  }
  %column = reshape %sum : _ -> tile<1x1xf32>
  %sums = broadcast %column : _ -> tile<1x65536xf32>
  %result = subf %row, %sums : tile<1x65536xf32>
  store_view_tko weak %result, %x_tiles[%i, %j] token=%read : _, _, _ -> token
}

// -----
// A scan shares its loop with the store.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: large tiles: loops over pieces of 8192 elements, with 0 bytes of global scratch
// CHECK: refused: no cluster: the blocks could not share the `scan`
!rows = tensor_view<64x262144xf32, strides=[262144,1]>
entry @rows(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>) {
  %x_aligned = assume div_by<16>, %x : tile<ptr<f32>>
  %x_tensor = make_tensor_view %x_aligned, shape=[64, 262144], strides=[262144, 1] : !rows
  %x_tiles = make_partition_view %x_tensor : partition_view<tile=(1x262144), !rows>
  %out_aligned = assume div_by<16>, %out : tile<ptr<f32>>
  %out_tensor = make_tensor_view %out_aligned, shape=[64, 262144], strides=[262144, 1] : !rows
  %out_tiles = make_partition_view %out_tensor : partition_view<tile=(1x262144), !rows>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %row, %read = load_view_tko weak %x_tiles[%i, %j] : _, _ -> tile<1x262144xf32>, token
  %result = scan %row dim=1 reverse=false identities=[0.0 : f32] : tile<1x262144xf32> -> tile<1x262144xf32> (%a: tile<f32>, %b: tile<f32>) {
    %both = addf %a, %b : tile<f32>
    yield %both : tile<f32>
  }
  store_view_tko weak %result, %out_tiles[%i, %j] : _, _, _ -> token
}

// -----
// The loop along K runs once for each piece of the accumulator.
// RUN: tegula compile %s --arch sm_90 --emit plan
// CHECK: large tiles: loops over pieces of 16384 elements, with 0 bytes of global scratch
// CHECK: tile<128x128xf32>: wgmma
!matrix = tensor_view<4096x4096xf16, strides=[4096,1]>
entry @matmul(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f16>>, %steps: tile<i32>) {
  %a_aligned = assume div_by<16>, %a : tile<ptr<f16>>
  %a_tensor = make_tensor_view %a_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %a_tiles = make_partition_view %a_tensor : partition_view<tile=(512x64), !matrix>
  %b_aligned = assume div_by<16>, %b : tile<ptr<f16>>
  %b_tensor = make_tensor_view %b_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %b_tiles = make_partition_view %b_tensor : partition_view<tile=(64x512), !matrix>
  %c_aligned = assume div_by<16>, %c : tile<ptr<f16>>
  %c_tensor = make_tensor_view %c_aligned, shape=[4096, 4096], strides=[4096, 1] : !matrix
  %c_tiles = make_partition_view %c_tensor : partition_view<tile=(512x512), !matrix>
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %empty = constant <f32: 0.0> : tile<512x512xf32>
  %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<512x512xf32>) {
    %x, %x_read = load_view_tko weak %a_tiles[%i, %k] : _, _ -> tile<512x64xf16>, token
    %y, %y_read = load_view_tko weak %b_tiles[%k, %j] : _, _ -> tile<64x512xf16>, token
    %next = mmaf %x, %y, %acc : _, _, tile<512x512xf32>
    continue %next : tile<512x512xf32>
  }
  %narrow = ftof %sum : _ -> tile<512x512xf16>
  store_view_tko weak %narrow, %c_tiles[%i, %j] : _, _, _ -> token
}
