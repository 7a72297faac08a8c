//! The transforms behind the standard passes, to call directly.
//!
//! Each takes a module that verifies and leaves one that does, keeps locations and assumptions, and takes time in
//! proportion to the module and its nesting depth. None but [`fuse_fma`] changes a bit of any defined result.

mod canonicalize;
mod cse;
mod dce;
mod fma;
mod fold;
mod licm;
mod loops;
mod ranges;
mod tokens;

use tegula_ir::{Attr, Dense, Module, Number, Op, OpKind, Region, Value, Verified};

pub use self::canonicalize::canonicalize;
pub use self::cse::cse;
pub use self::dce::dce;
pub use self::fma::fuse_fma;
pub use self::licm::licm;
pub use self::loops::{split_loops, split_loops_in, unroll, unroll_in, unroll_where};
pub use self::ranges::fold_ranges;
pub use self::tokens::simplify_tokens;

/// The cheap clean-up that comes before planning: `canonicalize`, `licm`, `cse` and `dce`.
///
/// # Panics
/// If a transform leaves a module that does not verify, which is a bug in it.
pub fn simplify(module: &Verified) -> Verified {
    let mut module = Module::clone(module);
    simplify_in_place(&mut module);
    module.verify().expect("simplification keeps a module valid")
}

/// [`simplify`], for a caller that verifies the result itself.
#[doc(hidden)]
pub fn simplify_in_place(module: &mut Module) {
    [canonicalize, licm, cse, dce].into_iter().for_each(|transform| transform(module));
}

fn bodies(m: &Module) -> Vec<Region> {
    m.entries().iter().map(|entry| entry.body).collect()
}

/// The ops of these kinds, each after those inside it.
fn innermost_first(m: &Module, kinds: &[OpKind]) -> Vec<Op> {
    let mut ops: Vec<_> = m.walk_all().filter(|&op| kinds.contains(&m.kind(op))).collect();
    ops.reverse();
    ops
}

/// A new constant before `anchor`, with the type of `like`.
fn constant_before(m: &mut Module, anchor: Op, like: Value, elements: Dense) -> Value {
    let op = m.insert_new(anchor, OpKind::Constant, &[], &[Attr::Value(elements)], &[m.ty(like)]);
    m.result(op)
}

/// A new constant before `anchor`, with the type of `like` and these bits in every element.
fn splat_before(m: &mut Module, anchor: Op, like: Value, bits: u64) -> Value {
    constant_before(m, anchor, like, Dense::splat(Number::from_bits(m.scalar_type(like), bits)))
}

/// The number of trips of a `for` whose bounds and positive step are constants.
#[doc(hidden)]
pub fn trip_count(m: &Module, op: Op) -> Option<u64> {
    let [lower, upper, step] = [0, 1, 2].map(|position| loop_bound(m, op, position));
    let (span, step) = ((upper? - lower?).max(0), step.filter(|&step| step > 0)?);
    Some(((span + step - 1) / step) as u64)
}

/// The lower bound, upper bound or step of a `for`, as it compares them, if that is a constant.
fn loop_bound(m: &Module, op: Op, position: usize) -> Option<i128> {
    let bound = m.operands(op)[position];
    Some(m.scalar_type(bound).int().value(m.constant(bound)?.splat_bits()?, !m.unsigned_cmp(op)))
}
