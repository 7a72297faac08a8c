// The elements of one store may share an address if they have the same value. Here threads and registers both do.

// RUN: tegula run %s --device cpu --check --args=5
// RUN: tegula run %s --device emu --args=5
// CHECK-NOT: race
cuda_tile.module @m {
  global @target <i32: 0> : tile<8xi32>
  entry @k(%value: tile<i32>) {
    %lanes = iota : tile<1024xi32>
    %seven = constant <i32: 7> : tile<1024xi32>
    %places = remi %lanes, %seven unsigned : tile<1024xi32>
    %target = get_global @target : tile<ptr<i32>>
    %target_1 = reshape %target : tile<ptr<i32>> -> tile<1xptr<i32>>
    %targets = broadcast %target_1 : tile<1xptr<i32>> -> tile<1024xptr<i32>>
    %to = offset %targets, %places : tile<1024xptr<i32>>, tile<1024xi32> -> tile<1024xptr<i32>>
    %value_1 = reshape %value : tile<i32> -> tile<1xi32>
    %values = broadcast %value_1 : tile<1xi32> -> tile<1024xi32>
    %done = store_ptr_tko weak %to, %values : tile<1024xptr<i32>>, tile<1024xi32> -> token
    return
  }
}
