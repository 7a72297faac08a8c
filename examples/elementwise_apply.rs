//! Any operator over any number of inputs, with ragged edges and a pinned thread-value layout.

mod support;

use support::{Example, Result};
use tegula::frontend::cute::{Layout, make_layout_tv};
use tegula::frontend::prelude::*;
use tegula::runtime::DType;

#[kernel]
fn apply<E: Elem, const INPUTS: usize>(
    out: &mut Out<E, Dyn<2>>,
    inputs: [&Tensor<E, 2>; INPUTS],
    layout: &Layout,
    operator: impl Fn([Tile<E, Dyn<2>>; INPUTS]) -> Tile<E, Dyn<2>>,
) {
    out.store(operator(inputs.map(|input| input.load_like(out))).pin(layout));
}

/// The tile that these threads and their values cover, and who holds which of its elements.
fn tiling(threads: &str, values: &str) -> Result<(Dyn<2>, Layout)> {
    let (tile, layout) = make_layout_tv(&threads.parse()?, &values.parse()?)?;
    Ok((Dyn([tile[0], tile[1]]), layout))
}

fn check(example: &Example) -> Result {
    let (shape, (tile, layout)) = ([100, 300], tiling("(4,64):(64,1)", "(16,4):(4,1)")?);
    println!("a {:?} tile has the thread-value layout {layout}", tile.0);
    let [a, b, c] = [1, 2, 3].map(|seed| example.random(DType::F32, &shape, seed));
    let (inputs, mut out) = ([a?, b?, c?], example.zeros(DType::F32, &shape)?);
    let floor = 0.25;
    let operator = |[a, b, c]: [Tile<f32, _>; 3]| (a * b + c).max(floor);
    example.export(apply(partition(&mut out, tile), inputs.each_ref(), &layout, operator))?;
    apply(partition(&mut out, tile), inputs.each_ref(), &layout, operator).launch(&example.jit)?;

    let [a, b, c] = inputs.each_ref().map(|input| input.download().map(|array| array.to_f64()));
    let (a, b, c) = (a?, b?, c?);
    example.check("elementwise_apply", &out, 1e-6, |at| (a[at] * b[at] + c[at]).max(floor))
}

fn bench(example: &Example) -> Result {
    const LENGTH: usize = 1 << 27;
    let (a, b) = (example.random(DType::F32, &[LENGTH], 1)?, example.random(DType::F32, &[LENGTH], 2)?);
    let (mut out, spare) = (example.zeros(DType::F32, &[LENGTH])?, example.zeros(DType::F32, &[LENGTH])?);
    for (threads, values) in [("(1,256)", "(1,4)"), ("(1,1024)", "(1,4)")] {
        let (tile, layout) = tiling(threads, values)?;
        let row = partition(ViewMut::from(&mut out).reshape(&[1, LENGTH]), tile);
        let inputs = [&a, &b].map(|input| View::from(input).reshape(&[1, LENGTH]));
        let ours = apply(row, inputs, &layout, |[a, b]: [Tile<f32, _>; 2]| a + b).prepare(&example.jit)?;
        let grid = ours.grid();
        example.race(&format!("vector_add_f32/t{}", tile.0[1]), ours, grid, &[&a, &b, &spare], &[])?;
    }
    Ok(())
}

fn main() -> Result {
    support::main(check, bench)
}
