//! Matrix products.

use crate::{Dyn, Elem, S2, S3, Shape, Tile, bf16, f8e4m3, f8e5m2, f16, tf32};

/// The shape of a left operand that can be multiplied by one of shape `Right`.
#[diagnostic::on_unimplemented(message = "a `{Self}` matrix cannot be multiplied by a `{Right}` one")]
pub trait Product<Right: Shape>: Shape {
    /// The shape of the product.
    type Output: Shape;
}

impl<const M: usize, const N: usize, const K: usize> Product<S2<K, N>> for S2<M, K> {
    type Output = S2<M, N>;
}

impl<const B: usize, const M: usize, const N: usize, const K: usize> Product<S3<B, K, N>> for S3<B, M, K> {
    type Output = S3<B, M, N>;
}

impl<const R: usize> Product<Dyn<R>> for Dyn<R> {
    type Output = Dyn<R>;
}

/// A type in which products of an `A` and a `B` can be summed.
#[diagnostic::on_unimplemented(message = "products of `{A}` and `{B}` cannot be summed in `{Self}`")]
pub trait Accumulates<A: Elem, B: Elem>: Elem {}

macro_rules! accumulators {
    ($($sum:ty: $($left:ident $right:ident),*;)*) => {$($(impl Accumulates<$left, $right> for $sum {})*)*};
}
accumulators! {
    f16: f16 f16, f8e4m3 f8e4m3, f8e5m2 f8e5m2;
    f32: f16 f16, bf16 bf16, tf32 tf32, f32 f32, f8e4m3 f8e4m3, f8e5m2 f8e5m2;
    f64: f64 f64;
    i32: i8 i8, i8 u8, u8 i8, u8 u8;
}

/// `left @ right + acc`, with an optional batch dimension in front.
#[track_caller]
pub fn mma<A: Elem, B: Elem, C: Accumulates<A, B>, L: Product<R>, R: Shape>(
    left: Tile<A, L>,
    right: Tile<B, R>,
    acc: Tile<C, L::Output>,
) -> Tile<C, L::Output> {
    acc.then(acc.shape, |t, acc| {
        let (left, right) = (t.value(left.handle)?, t.value(right.handle)?);
        match C::TYPE.is_float() {
            true => t.b.mmaf(left, right, acc),
            false => t.b.mmai(left, right, acc, [A::SIGNEDNESS, B::SIGNEDNESS]),
        }
    })
}

/// [`mma()`] of narrow floats, each operand with its scales: one for each block along K.
#[track_caller]
pub fn mma_scaled<A: Elem, F: Elem, L: Product<R>, R: Shape>(
    (left, left_scales): (Tile<A, L>, Tile<F, impl Shape>),
    (right, right_scales): (Tile<A, R>, Tile<F, impl Shape>),
    acc: Tile<f32, L::Output>,
) -> Tile<f32, L::Output> {
    acc.then(acc.shape, |t, acc| {
        let v = t.values([left.handle, right.handle, left_scales.handle, right_scales.handle])?;
        t.b.mmaf_scaled(v[0], v[1], acc, [v[2], v[3]])
    })
}
