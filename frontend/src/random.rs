//! Counter-based random numbers: each is a function of a seed and a counter, so no block needs any state.
//!
//! Give each element a counter of its own, such as its position in the tensor. Every device gives the same bits.

use std::panic::Location;

use crate::trace::on_behalf_of;
use crate::{Extents, Integer, Operand, S0, Scalar, Tile};

/// Four independent words for each counter, from Philox-4x32 with ten rounds.
///
/// The seed is its key, low word first, and the counter the first two of its four counter words.
#[track_caller]
pub fn philox<I: Integer, S: Extents>(
    seed: impl Operand<u64, S0>,
    counters: Tile<I, S>,
) -> [Tile<u32, S>; 4] {
    const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
    const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
    on_behalf_of(Location::caller(), || {
        let (shape, seed, counters) = (counters.shape(), Scalar::<u64>::new(seed), counters.cast::<u64>());
        let mut key = [seed.cast::<u32>(), (seed >> 32).cast()];
        let zero = Tile::<u32, S>::full(shape, 0);
        let mut words = [counters.cast::<u32>(), (counters >> 32).cast(), zero, zero];
        for _ in 0..10 {
            let [a, b, c, d] = words;
            words = [
                c.mul_high(MULTIPLIERS[1]) ^ b ^ key[0].broadcast(shape),
                c * MULTIPLIERS[1],
                a.mul_high(MULTIPLIERS[0]) ^ d ^ key[1].broadcast(shape),
                a * MULTIPLIERS[0],
            ];
            key = [key[0] + KEY_STEPS[0], key[1] + KEY_STEPS[1]];
        }
        words
    })
}

/// The middle of one of 2^23 equal parts of the interval from 0 to 1.
fn to_unit<S: Extents>(word: Tile<u32, S>) -> Tile<f32, S> {
    ((word >> 9).cast::<f32>() + 0.5) * 2f32.powi(-23)
}

/// Uniform between 0 and 1. It is never either, so its logarithm is finite and not zero.
#[track_caller]
pub fn uniform<I: Integer, S: Extents>(seed: impl Operand<u64, S0>, counters: Tile<I, S>) -> Tile<f32, S> {
    let [word, ..] = philox(seed, counters);
    on_behalf_of(Location::caller(), || to_unit(word))
}

/// Normal, with mean 0 and variance 1, by the Box-Muller transform. It is independent of [`uniform`] for the same counter.
#[track_caller]
pub fn normal<I: Integer, S: Extents>(seed: impl Operand<u64, S0>, counters: Tile<I, S>) -> Tile<f32, S> {
    let [_, radius, angle, _] = philox(seed, counters);
    on_behalf_of(Location::caller(), || {
        (to_unit(radius).ln() * -2.0).sqrt() * (to_unit(angle) * std::f32::consts::TAU).cos()
    })
}
