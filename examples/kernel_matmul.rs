//! A tiled matrix product of any size.

mod support;

use support::{Example, Result};
use tegula::frontend::prelude::*;
use tegula::runtime::DType;

#[kernel]
fn matmul<const M: usize, const N: usize, const K: usize>(
    c: &mut Out<bf16, S2<M, N>>,
    a: &Tensor<bf16, 2>,
    b: &Tensor<bf16, 2>,
) {
    let (a, b) = (a.tiles(S2::<M, K>), b.tiles(S2::<K, N>));
    let [i, j] = c.index();
    let mut acc = Tile::<f32, _>::zeros();
    for k in 0..a.count(1) {
        acc = mma(a.load([i, k]), b.load([k, j]), acc);
    }
    c.store(acc.cast());
}

fn check(example: &Example) -> Result {
    let (m, n, k) = (200, 136, 328);
    let (a, b) = (example.random(DType::BF16, &[m, k], 1)?, example.random(DType::BF16, &[k, n], 2)?);
    let mut c = example.zeros(DType::BF16, &[m, n])?;
    example.export(matmul::<128, 128, 64>(partition(&mut c, S2).grouped(8), &a, &b))?;
    matmul::<128, 128, 64>(partition(&mut c, S2).grouped(8), &a, &b).launch(&example.jit)?;

    let (a, b) = (a.download()?.to_f64(), b.download()?.to_f64());
    example.check("kernel_matmul", &c, 1.0 / 256.0, |at| {
        (0..k).map(|s| a[at / n * k + s] * b[s * n + at % n]).sum()
    })
}

fn bench(example: &Example) -> Result {
    let shape = [4096, 4096];
    let (a, b) = (example.random(DType::BF16, &shape, 1)?, example.random(DType::BF16, &shape, 2)?);
    let (mut c, spare) = (example.zeros(DType::BF16, &shape)?, example.zeros(DType::BF16, &shape)?);
    let square = matmul::<128, 128, 64>(partition(&mut c, S2).grouped(8), &a, &b);
    example.race(
        "matmul_bf16_nn_4096/tm128_tn128",
        square.prepare(&example.jit)?,
        [1024, 1, 1],
        &[&a, &b, &spare],
        &[],
    )?;
    let wide = matmul::<128, 256, 64>(partition(&mut c, S2).grouped(8), &a, &b).num_worker_warps_per_cta(8);
    example.race(
        "matmul_bf16_nn_4096/tm128_tn256_num_worker_warps8",
        wide.prepare(&example.jit)?,
        [512, 1, 1],
        &[&a, &b, &spare],
        &[],
    )
}

fn main() -> Result {
    support::main(check, bench)
}
