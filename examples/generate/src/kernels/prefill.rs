//! A whole prompt's way through a layer. Its length is `dynamic`, so no length needs a kernel of its own.

use tegula::frontend::prelude::*;
use tegula::frontend::wait_for_prerequisites;

use super::{MASKED, follow, score_scale, swiglu};

type Matrix<E = f32> = Tile<E, Dyn<2>>;

/// The RMS norm of a row of the residual stream, which must fit one tile.
#[device]
fn normalised(x: Matrix, gain: &Tensor<bf16, 1>, epsilon: f32) -> Matrix<bf16> {
    let mean_square = (x * x).sum::<1>() / gain.extent(0).cast::<f32>();
    (x * (mean_square + epsilon).rsqrt() * gain.tiles(Dyn([x.shape().0[1]])).load([0]).cast::<f32>()).cast()
}

/// Starts the residual stream `x` with each token's row of the embedding, and takes its norm.
#[kernel(shapes(x = [tokens, width], normal = [tokens, width], ids = [tokens], embedding = [_, width], gain = [width]), dynamic(tokens))]
pub fn embed(
    x: &mut Out<f32, Dyn<2>>,
    normal: &mut Out<bf16, Dyn<2>>,
    ids: &Tensor<i32, 1>,
    embedding: &Tensor<bf16, 2>,
    gain: &Tensor<bf16, 1>,
    epsilon: f32,
) {
    follow();
    let [token, _] = x.index();
    let row = embedding.tiles(x.shape()).load([ids.get([token]), 0]).cast();
    x.store(row);
    normal.store(normalised(row, gain, epsilon));
}

/// Adds the `splits` parts of a product to the residual stream `x`, and takes its norm.
#[kernel(shapes(x = [tokens, width], normal = [tokens, width], parts = [_, tokens, width], gain = [width]), dynamic(tokens))]
pub fn add_and_normalise(
    x: &mut Out<f32, Dyn<2>>,
    normal: &mut Out<bf16, Dyn<2>>,
    parts: &Tensor<bf16, 3>,
    gain: &Tensor<bf16, 1>,
    epsilon: f32,
    splits: usize,
) {
    follow();
    let ([token, _], parts) = (x.index(), parts.tiles(Dyn([1, 1, x.shape().0[1]])));
    let row = (0..splits)
        .fold(x.load(), |row, split| row + parts.load([split, token, 0]).reshape(row.shape()).cast());
    let normalised = normalised(row, gain, epsilon);
    x.store(row);
    normal.store(normalised);
}

/// This block's tile of `x @ matrix.T`, for each matrix, over its share of the inputs. The first axis of `out` counts
/// the shares, and `step` is how many inputs are taken at a time.
#[device]
fn products<const N: usize>(
    out: &Out<bf16, Dyn<3>>,
    x: &Tensor<bf16, 2>,
    matrices: [&Tensor<bf16, 2>; N],
    step: usize,
) -> [Matrix; N] {
    wait_for_prerequisites();
    let ([split, i, j], [_, rows, columns]) = (out.index(), out.shape().0);
    let (x, matrices) = (
        x.tiles(Dyn([rows, step])),
        matrices.map(|matrix| matrix.tiles(Dyn([step, columns])).dim_map([1, 0])),
    );
    let (mut sums, share) = ([Matrix::full(Dyn([rows, columns]), 0); N], x.count(1).div_ceil(out.extent(0)));
    for k in (split * share).max(0)..((split + 1) * share).min(x.count(1)) {
        let x = x.load([i, k]);
        sums = std::array::from_fn(|at| mma(x, matrices[at].load([k, j]), sums[at]));
    }
    sums
}

/// Parts whose sum is `x @ matrix.T`. With several, a short prompt has enough blocks to fill the GPU.
#[kernel(shapes(parts = [_, tokens, n], x = [tokens, k], matrix = [n, k]), dynamic(tokens))]
pub fn project(parts: &mut Out<bf16, Dyn<3>>, x: &Tensor<bf16, 2>, matrix: &Tensor<bf16, 2>, step: usize) {
    let [product] = products(parts, x, [matrix], step);
    parts.store(product.cast().reshape(parts.shape()));
}

/// `out = silu(x @ gate.T) * (x @ up.T)`, as one part.
#[kernel(shapes(out = [_, tokens, n], x = [tokens, k], gate_and_up = [n, k]), dynamic(tokens))]
pub fn gated(
    out: &mut Out<bf16, Dyn<3>>,
    x: &Tensor<bf16, 2>,
    gate_and_up: [&Tensor<bf16, 2>; 2],
    step: usize,
) {
    let [gate, up] = products(out, x, gate_and_up, step);
    out.store(swiglu(gate, up).cast().reshape(out.shape()));
}

/// Applies the rotary embedding to the queries and the keys of `qkv`, and fills the cache.
///
/// Tensors are `[head, token, feature]`, and a tile is half a head wide.
#[kernel(
    shapes(
        queries = [_, tokens, size], keys = [kv_heads, tokens, size], values = [kv_heads, tokens, size],
        qkv = [_, tokens, size], rotary = [tokens, size]
    ),
    dynamic(tokens)
)]
pub fn rotate(
    queries: &mut Out<bf16, Dyn<3>>,
    keys: &mut TensorMut<bf16, 3>,
    values: &mut TensorMut<bf16, 3>,
    qkv: &Tensor<bf16, 3>,
    rotary: [&Tensor<f32, 2>; 2],
) {
    follow();
    let ([head, tokens, half], tile @ Dyn([_, rows, columns])) = (queries.index(), queries.shape());
    let (qkv, [keys_out, values_out]) =
        (qkv.tiles(tile), [&*keys, &*values].map(|cache| cache.tiles_mut(tile)));
    let load = |head: Scalar<i32>, half| qkv.load([head.max(0).min(qkv.count(0) - 1), tokens, half]);
    let [cosines, sines] = rotary.map(|table| table.tiles(Dyn([rows, columns])).load([tokens, half]));
    let rotated = |head| {
        (load(head, half).cast::<f32>() * cosines + load(head, (half + 1) % 2).cast::<f32>() * sines).cast()
    };
    let query = rotated(head);
    if head < keys.extent(0) {
        let (key_head, place) = (queries.extent(0) + head, [head.min(keys_out.count(0) - 1), tokens, half]);
        let (key, value) = (rotated(key_head), load(key_head + keys.extent(0), half));
        // SAFETY: no two blocks have the same index.
        unsafe {
            keys_out.store(place, key);
            values_out.store(place, value);
        }
    }
    queries.store(query);
}

/// Causal attention with an online softmax. `out` and `queries` have a row for each token, and a tile is one head wide.
#[kernel(shapes(out = [tokens, width], queries = [tokens, width], cache = [kv_heads, tokens, _]), dynamic(tokens))]
pub fn attend(
    out: &mut Out<bf16, Dyn<2>>,
    queries: &Tensor<bf16, 2>,
    cache: [&Tensor<bf16, 3>; 2],
    [group, step]: [usize; 2],
) {
    wait_for_prerequisites();
    let ([i, head], [rows, size]) = (out.index(), out.shape().0);
    let (keys, values) =
        (cache[0].tiles(Dyn([1, size, step])).dim_map([0, 2, 1]), cache[1].tiles(Dyn([1, step, size])));
    let (query, kv_head, scale) =
        (queries.load_like(out), (head / group).min(keys.count(0) - 1), score_scale(size));
    let (mut peak, mut total) =
        (Matrix::<f32>::full(Dyn([rows, 1]), MASKED), Matrix::<f32>::full(Dyn([rows, 1]), 0));
    let mut sum = Matrix::<f32>::full(out.shape(), 0);
    for j in 0..((i + 1) * rows).div_ceil(step).min(values.count(1)) {
        let keys = keys.load([kv_head, 0, j]).reshape(Dyn([size, step]));
        let mut scores = mma(query, keys, Matrix::<f32>::full(Dyn([rows, step]), 0));
        if j >= i * rows / step {
            let is_seen = Matrix::<i32>::iota(Dyn([rows, 1])) + i * rows
                >= Matrix::<i32>::iota(Dyn([1, step])) + j * step;
            scores = is_seen.select(scores, MASKED);
        }
        let new_peak = peak.max(scores.maximum::<1>() * scale);
        let weights = scores.mul_add(scale, -new_peak).exp2().with(Attr::FlushToZero);
        let shrink = (peak - new_peak).exp2().with(Attr::FlushToZero);
        (peak, total) = (new_peak, total.mul_add(shrink, weights.sum::<1>()));
        sum = mma(
            weights.cast::<bf16>(),
            values.load([kv_head, j, 0]).reshape(Dyn([step, size])),
            sum * shrink,
        );
    }
    out.store((sum / total).with(Rounding::Approx).cast());
}
