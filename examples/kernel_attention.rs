//! Attention with an online softmax, causal or not. Tensors are `[batch, head, position, feature]`, and the
//! positions must be a whole number of tiles.

mod support;

use support::{Example, Result};
use tegula::frontend::prelude::*;
use tegula::runtime::DType;

/// `scale` includes log2(e), so that the exponentials are powers of two.
#[kernel(hints(sm_90(num_worker_warps_per_cta = 8)))]
fn attention<const M: usize, const N: usize, const D: usize>(
    out: &mut Out<bf16, S4<1, 1, M, D>>,
    q: &Tensor<bf16, 4>,
    k: &Tensor<bf16, 4>,
    v: &Tensor<bf16, 4>,
    scale: Scalar<f32>,
    causal: bool,
) {
    let ([batch, head, i, _], zero) = (out.index(), Scalar::new(0));
    let query = q.load_like(out).reshape(S2::<M, D>);
    let (keys, values) = (k.tiles(S4::<1, 1, D, N>).dim_map([0, 1, 3, 2]), v.tiles(S4::<1, 1, N, D>));
    let rows = (Tile::iota(S1::<M>) + i * M).column();
    let (mut peak, mut total) =
        (Tile::<f32, _>::full(S2::<M, 1>, f32::NEG_INFINITY), Tile::<f32, S2<M, 1>>::zeros());
    let mut acc = Tile::<f32, S2<M, D>>::zeros();
    let steps = if causal { ((i + 1) * M).div_ceil(N).min(values.count(2)) } else { values.count(2) };
    for j in 0..steps {
        let mut scores =
            mma(query, keys.load([batch, head, zero, j]).reshape(S2::<D, N>), Tile::<f32, _>::zeros());
        if causal && j >= i * M / N {
            let columns = Tile::iota(S1::<N>) + j * N;
            scores = (rows.broadcast(S2::<M, N>) >= columns.broadcast(S2::<M, N>))
                .select(scores, f32::NEG_INFINITY);
        }
        let new_peak = peak.max(scores.maximum::<1>() * scale);
        let weights = scores.mul_add(scale, -new_peak.broadcast(S2::<M, N>)).exp2().with(Attr::FlushToZero);
        let shrink = (peak - new_peak).exp2().with(Attr::FlushToZero);
        (peak, total) = (new_peak, total.mul_add(shrink, weights.sum::<1>()));
        let block = values.load([batch, head, j, zero]).reshape(S2::<N, D>);
        acc = mma(weights.cast::<bf16>(), block, acc * shrink.broadcast(S2::<M, D>));
    }
    let mean = (acc / total.broadcast(S2::<M, D>)).with(Rounding::Approx).with(Attr::FlushToZero);
    out.store(mean.cast().reshape(out.shape()));
}

fn scale(features: usize) -> f32 {
    std::f32::consts::LOG2_E / (features as f32).sqrt()
}

fn check(example: &Example) -> Result {
    let shape @ [_, _, length, features] = [1, 2, 256, 64];
    let [q, k, v] = [1, 2, 3].map(|seed| example.random(DType::BF16, &shape, seed));
    let (q, k, v, mut out) = (q?, k?, v?, example.zeros(DType::BF16, &shape)?);
    let (queries, keys, values) = (q.download()?.to_f64(), k.download()?.to_f64(), v.download()?.to_f64());
    for causal in [false, true] {
        example.export(attention::<128, 64, 64>(
            partition(&mut out, S4),
            &q,
            &k,
            &v,
            scale(features),
            causal,
        ))?;
        attention::<128, 64, 64>(partition(&mut out, S4), &q, &k, &v, scale(features), causal)
            .launch(&example.jit)?;

        let mut expected = vec![];
        for (row, query) in queries.chunks(features).enumerate() {
            let first = row / length * length;
            let seen = first..if causal { row + 1 } else { first + length };
            let score = |at: usize| query.iter().zip(&keys[at * features..]).map(|(q, k)| q * k).sum::<f64>();
            let weights: Vec<_> = seen.map(|at| (at, (score(at) / (features as f64).sqrt()).exp())).collect();
            let total: f64 = weights.iter().map(|pair| pair.1).sum();
            let mean = |feature| {
                weights.iter().map(|(at, weight)| weight * values[at * features + feature]).sum::<f64>()
                    / total
            };
            expected.extend((0..features).map(mean));
        }
        example.check(
            if causal { "kernel_attention, causal" } else { "kernel_attention" },
            &out,
            1.0 / 128.0,
            |at| expected[at],
        )?;
    }
    Ok(())
}

fn bench(example: &Example) -> Result {
    for (workload, shape, causal) in
        [("attention_d128", [4, 16, 4096, 128], false), ("attention_d128_causal", [2, 16, 8192, 128], true)]
    {
        let [q, k, v] = [1, 2, 3].map(|seed| example.random(DType::BF16, &shape, seed));
        let (q, k, v) = (q?, k?, v?);
        let (mut out, spare) = (example.zeros(DType::BF16, &shape)?, example.zeros(DType::BF16, &shape)?);
        let ours = attention::<128, 128, 128>(partition(&mut out, S4), &q, &k, &v, scale(128), causal)
            .prepare(&example.jit)?;
        let (case, grid) = (
            format!("{workload}/tm128_tn128_num_worker_warps8"),
            [shape[2] / 128, shape[1], shape[0]].map(|n| n as u32),
        );
        example.race(&case, ours, grid, &[&q, &k, &v, &spare], &[scale(128)])?;
    }
    Ok(())
}

fn main() -> Result {
    support::main(check, bench)
}
