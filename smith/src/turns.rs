//! Split-K products whose blocks wait for each other: in turn, or for a lock.
//!
//! A block only ever waits for one that started before it, so the kernel ends however few blocks run at once.

use tegula_ir::OpKind::{AddI, Break, Continue, Loop};
use tegula_ir::ScalarType::{BF16, F16, F32, I32};
use tegula_ir::{AtomicMode, Attr, Comparison, MemoryOrder, MemoryScope, Signedness, Value};

use crate::content::Content;
use crate::smith::{Made, Smith};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    /// Until an atomic finds that a counter has reached this split.
    Counter,
    /// The same, with plain loads that acquire and a store that releases.
    Flag,
    /// Until a compare-and-swap takes a lock, in any order.
    Lock,
}

pub(crate) fn split_k(smith: &mut Smith) -> Made<()> {
    let (ty, wait) =
        (smith.dice.pick(&[F16, BF16]), smith.dice.pick(&[Wait::Counter, Wait::Flag, Wait::Lock]));
    // Now and then, more blocks than a card runs at once.
    let ([m, n, k], [tiles, splits]) = match smith.dice.one_in(12) {
        true => ([32, 32, 32], [16, 64]),
        false => (
            smith.dice.pick(&[[32, 32, 32], [64, 64, 32], [16, 64, 64], [128, 64, 32]]),
            smith.dice.pick(&[[1, 2], [2, 3], [1, 5], [3, 2]]),
        ),
    };
    let (steps, rows) = (splits * smith.dice.pick(&[1, 2]) - smith.dice.below(2), smith.extent(m, tiles));
    let (lhs, rhs) =
        (smith.input(ty, [rows, k * steps], [m, k], 1)?, smith.input(ty, [k * steps, n], [k, n], 1)?);
    let (out, gates) =
        (smith.output(F32, [rows, n], [m, n])?, smith.buffer(I32, tiles, Content::All(0), true)?);
    smith.grid = [tiles as u32, splits as u32, 1];

    let ([tile, split, _], zero) = (smith.b.get_tile_block_id()?, smith.index(0)?);
    let (bounds, first) =
        ([split, smith.maybe_known(steps)?, smith.maybe_known(splits)?], smith.b.splat(&[m, n], 0f32)?);
    let mut sum = smith.count(bounds, &[first], |smith, step, carried| {
        let (left, right) = (smith.read(&lhs, [tile, step])?, smith.read(&rhs, [step, zero])?);
        Ok(vec![smith.b.mmaf(left, right, carried[0])?])
    })?[0];
    if smith.dice.one_in(2) {
        sum = add_split_from_alloca(smith, sum, split)?;
    }

    let gate = smith.b.offset(gates, tile)?;
    let entered = enter(smith, wait, gate, split)?;
    let [old, read] = smith.read_after(&out, [tile, zero], Some(entered))?;
    // Only a sum may be taken in any order; a difference shows whether the turns were kept.
    let new = if wait == Wait::Lock { smith.b.addf(sum, old)? } else { smith.b.subf(sum, old)? };
    let written = smith.write(&out, [tile, zero], new, Some(read))?;
    let next = if wait == Wait::Lock { zero } else { smith.by(AddI, split, 1)? };
    let b = smith.b.after(written).with(MemoryOrder::Release).with(MemoryScope::Device);
    if wait == Wait::Flag { b.store_ptr(gate, next) } else { b.atomic_rmw(gate, AtomicMode::Xchg, next) }
        .map(drop)
}

/// Spins until it is this block's turn, and gives the token of the access that found so.
fn enter(smith: &mut Smith, wait: Wait, gate: Value, split: Value) -> Made {
    let ([zero, one], start) = ([smith.index(0)?, smith.index(1)?], smith.b.make_token()?);
    let body = smith.region(&smith.types(&[start]), Continue, |smith, previous| {
        let b = smith.b.after(previous[0]).with(MemoryOrder::Acquire).with(MemoryScope::Device);
        let (seen, awaited) = match wait {
            Wait::Counter => (b.atomic_rmw(gate, AtomicMode::Add, zero)?, split),
            Wait::Flag => (b.load_ptr(gate)?, split),
            Wait::Lock => (b.atomic_cas(gate, zero, one)?, zero),
        };
        let (is_open, token) =
            (b.cmpi(Comparison::Equal, seen, awaited, Signedness::Signed)?, b.token_of(seen)?);
        smith.leave_if(is_open, Break, &[token])?;
        Ok(vec![token])
    })?;
    Ok(smith.nest(Loop, &[&[start]], &[start], &[body])?[0])
}

/// Adds `split` to `sum` by way of an `alloca`, which a back end may have to hold while the block waits.
fn add_split_from_alloca(smith: &mut Smith, sum: Value, split: Value) -> Made {
    let count = smith.dice.pick(&[4, 1 << 11, 1 << 16]);
    let scratch = smith.b.with(Attr::Alignment(16)).alloca(I32, count)?;
    let stored = smith.b.store_ptr(scratch, split)?;
    let loaded = smith.b.after(stored).load_ptr(scratch)?;
    let number = smith.convert(loaded, F32)?;
    let spread = smith.b.broadcast_to(number, &smith.shape(sum))?;
    smith.b.addf(sum, spread)
}
