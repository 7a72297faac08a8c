// A `%` that starts no conversion of C's stands for its value alone.
// RUN: tegula run %s --device cpu --args=-7,2.5
// RUN: tegula run %s --device emu --args=-7,2.5
// CHECK: <-7, 2.500000> in 100% of -7, -7one
entry @k(%i: tile<i32>, %x: tile<f32>) {
  print_tko "<%, %> in 100%% of %, % done\n", %i, %x, %i, %i : tile<i32>, tile<f32>, tile<i32>, tile<i32> -> token
}
// -----
// RUN: tegula verify %s
entry @k(%i: tile<i32>) {
  // expected-error @+1 {{the format takes 2 values, found 3}}
  print_tko "%, % done\n", %i, %i, %i : tile<i32>, tile<i32>, tile<i32> -> token
}
