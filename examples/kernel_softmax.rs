//! Softmax along rows that fit in one tile.

mod support;

use support::{Example, Result};
use tegula::frontend::prelude::*;
use tegula::runtime::DType;

#[kernel]
fn softmax<E: Float, const N: usize>(out: &mut Out<E, S2<1, N>>, x: &Tensor<E, 2>) {
    let row = x.tiles(out.shape()).padded(Padding::NegInf).load(out.index()).cast::<f32>();
    let weights = (row - row.maximum::<1>().broadcast(row.shape())).exp();
    let scale = 1.0 / weights.sum::<1>();
    out.store((weights * scale.broadcast(row.shape())).cast());
}

fn check(example: &Example) -> Result {
    let (rows, columns) = (37, 1000);
    let x = example.random(DType::BF16, &[rows, columns], 1)?;
    let mut out = example.zeros(DType::BF16, &[rows, columns])?;
    example.export(softmax::<bf16, 1024>(partition(&mut out, S2), &x))?;
    softmax::<bf16, 1024>(partition(&mut out, S2), &x).launch(&example.jit)?;

    let weights: Vec<_> = x.download()?.to_f64().into_iter().map(f64::exp).collect();
    let sums: Vec<f64> = weights.chunks(columns).map(|row| row.iter().sum()).collect();
    example.check("kernel_softmax", &out, 1.0 / 256.0, |at| weights[at] / sums[at / columns])
}

fn bench(example: &Example) -> Result {
    let shape = [32768, 4096];
    let x = example.random(DType::BF16, &shape, 1)?;
    let (mut out, spare) = (example.zeros(DType::BF16, &shape)?, example.zeros(DType::BF16, &shape)?);
    let ours = softmax::<bf16, 4096>(partition(&mut out, S2), &x).prepare(&example.jit)?;
    example.race("softmax_bf16/tn4096_tma1", ours, [32768, 1, 1], &[&x, &spare], &[])
}

fn main() -> Result {
    support::main(check, bench)
}
