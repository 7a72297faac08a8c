//! Choosing the next token on the device, so that a graph can go on from it without the host.
//!
//! Sampling is the Gumbel-max trick: the greatest of `logit / temperature + noise` is a draw from the softmax.

use tegula::frontend::prelude::*;

use super::follow_closely;

/// Logits for each block of [`shortlist`].
pub const LOGITS: usize = 2048;

/// Scores whose greatest is a sample. Each position and token has noise of its own.
fn perturbed<S: Shape>(
    logits: Tile<f32, S>,
    ids: Tile<i32, S>,
    temperature: Scalar<f32>,
    seed: Scalar<u64>,
    position: Scalar<i32>,
) -> Tile<f32, S> {
    let counters = ids.cast::<u64>() + (position.cast::<u64>() << 32);
    logits / temperature - (-random::uniform(seed, counters).ln()).ln()
}

/// The best few of each block's logits, and their tokens. With `is_noisy` the noise is added here, to them all.
#[kernel(dynamic(seed))]
pub fn shortlist(
    scores: &mut Out<f32, Dyn<1>>,
    ids: &mut Out<i32, Dyn<1>>,
    logits: &Tensor<f32, 1>,
    position: &Tensor<i32, 1>,
    temperature: Scalar<f32>,
    seed: Scalar<u64>,
    is_noisy: bool,
) {
    follow_closely();
    let [block] = scores.index();
    let mut logits = logits.tiles(S1::<LOGITS>).padded(Padding::NegInf).load([block]);
    if is_noisy {
        logits = perturbed(logits, Tile::iota(S1) + block * LOGITS, temperature, seed, position.get([0]));
    }
    let (best, at) = match scores.shape().0 {
        [1] => (logits.maximum::<0>().reshape(scores.shape()), logits.argmax::<0>().reshape(ids.shape())),
        _ => logits.top_k(0, scores.shape()),
    };
    scores.store(best);
    ids.store(at + block * LOGITS);
}

/// Picks the next token from the shortlist, embeds it and advances the position.
///
/// With a `top_k` it samples from that many, and otherwise it takes the best. `length` is the shortlist's.
#[kernel(dynamic(seed))]
pub fn choose(
    token: &mut Out<i32, S1<1>>,
    position: &mut Out<i32, S1<1>>,
    x: &mut Out<f32, Dyn<2>>,
    scores: &Tensor<f32, 1>,
    ids: &Tensor<i32, 1>,
    embedding: &Tensor<bf16, 2>,
    temperature: Scalar<f32>,
    seed: Scalar<u64>,
    top_k: Option<usize>,
    length: usize,
) {
    follow_closely();
    let scores = scores.tiles(Dyn([length.next_power_of_two()])).padded(Padding::NegInf).load([0]);
    let place = match top_k {
        None => scores.argmax::<0>().reshape(S0),
        Some(k) => {
            let few = Dyn([k.next_power_of_two()]);
            let ((best, places), ranks) = (scores.top_k(0, few), Tile::<i32, _>::iota(few));
            let noisy =
                perturbed(best, ids.gather([places], 0), temperature, seed, position.load().reshape(S0));
            let winner = (ranks < k).select::<f32>(noisy, f32::NEG_INFINITY).argmax::<0>();
            (ranks == winner).select::<i32>(places, 0).sum::<0>().reshape(S0)
        }
    };
    let id = ids.get([place]);
    token.store(id.broadcast(S1));
    position.store(position.load() + 1);
    x.store(embedding.tiles(x.shape()).load([id, 0]).cast());
}
