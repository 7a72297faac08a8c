// A loop with fewer trips than copies skips its unrolled part, so the rest of it needs a barrier of its own
// between the two stores. Without one the emulator reports a race.

// RUN(PLAN): tegula explain %s --arch sm_80 --tune warps=2
// RUN: tegula run %s --device emu --arch sm_80 --tune warps=2 --args=1
// PLAN: unrolled
// CHECK-NOT: race
cuda_tile.module @m {
  global @source <i32: 7> : tile<64xi32>
  global @target <i32: 0> : tile<128xi32>
  entry @k(%trips: tile<i32>) {
    %lanes = iota : tile<64xi32>
    %last = constant <i32: 63> : tile<64xi32>
    %reversed = subi %last, %lanes : tile<64xi32>
    %source = get_global @source : tile<ptr<i32>>
    %source_1 = reshape %source : tile<ptr<i32>> -> tile<1xptr<i32>>
    %sources = broadcast %source_1 : tile<1xptr<i32>> -> tile<64xptr<i32>>
    %from = offset %sources, %lanes : tile<64xptr<i32>>, tile<64xi32> -> tile<64xptr<i32>>
    %target = get_global @target : tile<ptr<i32>>
    %target_1 = reshape %target : tile<ptr<i32>> -> tile<1xptr<i32>>
    %targets = broadcast %target_1 : tile<1xptr<i32>> -> tile<64xptr<i32>>
    %forwards = offset %targets, %lanes : tile<64xptr<i32>>, tile<64xi32> -> tile<64xptr<i32>>
    %backwards = offset %targets, %reversed : tile<64xptr<i32>>, tile<64xi32> -> tile<64xptr<i32>>
    %first = store_ptr_tko weak %forwards, %last : tile<64xptr<i32>>, tile<64xi32> -> token
    %zero = constant <i32: 0> : tile<i32>
    %one = constant <i32: 1> : tile<i32>
    for %i in (%zero to %trips, step %one) : tile<i32> {
      %x, %read = load_ptr_tko weak %from : tile<64xptr<i32>> -> tile<64xi32>, token
      %second = store_ptr_tko weak %backwards, %x token = %first : tile<64xptr<i32>>, tile<64xi32> -> token
    }
    return
  }
}
