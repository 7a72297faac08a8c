// A load moves above a square root, with the arithmetic for its index.
// RUN: tegula compile %s --arch sm_90 --emit prepared
// CHECK: load_view_tko
// CHECK-NEXT: addi
// CHECK-NEXT: load_view_tko
// CHECK-NEXT: sqrt
!vector = tensor_view<1024xf32, strides=[1]>
entry @normalise(%a: tile<ptr<f32>>, %i: tile<i32>, %j: tile<i32>) {
  %tensor = make_tensor_view %a, shape=[1024], strides=[1] : !vector
  %tiles = make_partition_view %tensor : partition_view<tile=(256), !vector>
  %x, %x_read = load_view_tko weak %tiles[%i] : _, _ -> tile<256xf32>, token
  %root = sqrt %x : tile<256xf32>
  %next = addi %i, %j : tile<i32>
  %weights, %read = load_view_tko weak %tiles[%next] : _, _ -> tile<256xf32>, token
  %y = mulf %root, %weights : tile<256xf32>
  store_view_tko weak %y, %tiles[%j] : _, _, _ -> token
}

// -----
// It stays behind an `assert`, which may guard it.
// CHECK: sqrt
// CHECK: assert
// CHECK: load_view_tko
!vector = tensor_view<1024xf32, strides=[1]>
entry @normalise(%a: tile<ptr<f32>>, %i: tile<i32>, %j: tile<i32>, %is_valid: tile<i1>) {
  %tensor = make_tensor_view %a, shape=[1024], strides=[1] : !vector
  %tiles = make_partition_view %tensor : partition_view<tile=(256), !vector>
  %x, %x_read = load_view_tko weak %tiles[%i] : _, _ -> tile<256xf32>, token
  %root = sqrt %x : tile<256xf32>
  assert %is_valid, "no such row" : tile<i1>
  %next = addi %i, %j : tile<i32>
  %weights, %read = load_view_tko weak %tiles[%next] : _, _ -> tile<256xf32>, token
  %y = mulf %root, %weights : tile<256xf32>
  store_view_tko weak %y, %tiles[%j] : _, _, _ -> token
}

// -----
// And behind a store that its token follows.
// CHECK: sqrt
// CHECK: store_view_tko
// CHECK: load_view_tko
!vector = tensor_view<1024xf32, strides=[1]>
entry @normalise(%a: tile<ptr<f32>>, %i: tile<i32>, %j: tile<i32>) {
  %tensor = make_tensor_view %a, shape=[1024], strides=[1] : !vector
  %tiles = make_partition_view %tensor : partition_view<tile=(256), !vector>
  %x, %x_read = load_view_tko weak %tiles[%i] : _, _ -> tile<256xf32>, token
  %root = sqrt %x : tile<256xf32>
  %written = store_view_tko weak %root, %tiles[%i] token = %x_read : _, _, _ -> token
  %next = addi %i, %j : tile<i32>
  %weights, %read = load_view_tko weak %tiles[%next] token = %written : _, _ -> tile<256xf32>, token
  %y = mulf %root, %weights : tile<256xf32>
  store_view_tko weak %y, %tiles[%j] : _, _, _ -> token
}
