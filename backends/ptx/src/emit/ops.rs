//! Hands each op that runs within one step to its emitter.

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind};

use super::context::Context;
use super::stages::Stages;
use super::{
    Result, addresses, atomics, debug, grid, memory, mma, ordering, pool, prefetch, tiles, tma_store, windows,
};
use crate::thread::{GlobalId, Operand};

/// What some ops give without computing it.
pub(super) struct Surroundings<'a> {
    pub globals: &'a FxHashMap<&'a str, GlobalId>,
    pub tile_block: [Operand; 3],
}

#[derive(Clone, Copy)]
enum Emitter {
    /// Each element of the result comes from at most one element of each operand.
    Pointwise,
    Repack,
    Extract,
    Mma,
    Load,
    Store,
    Atomic,
    Multimem,
    Ordering,
    ViewShape,
    TileBlock,
    Grid,
    Global,
    Alloca,
    Assert,
    Print,
    /// A view is read where it is used, and a token holds no data.
    Nothing,
    /// The schedule has other steps for it, or it is rewritten before planning.
    Elsewhere,
}

const fn emitter(kind: OpKind) -> Option<Emitter> {
    use OpKind::*;
    Some(match kind {
        AbsF | AddF | Atan2 | Ceil | CmpF | Cos | CosH | DivF | Exp | Exp2 | Floor | Fma | FPowF | FPowI
        | Log | Log2 | MaxF | MinF | MulF | NegF | RemF | Rsqrt | Sin | SinH | Sqrt | SubF | Tan | TanH => {
            Emitter::Pointwise
        }
        AbsI | AddI | AndI | CmpI | DivI | MaxI | MinI | MulHiI | MulI | NegI | OrI | RemI | ShlI | ShrI
        | SubI | XorI => Emitter::Pointwise,
        Bitcast | ExtI | FToF | FToI | IToF | IntToPtr | PtrToInt | PtrToPtr | TruncI | Offset | Select => {
            Emitter::Pointwise
        }
        Assume | Broadcast | Cat | Constant | Insert | Iota | Permute | Reshape => Emitter::Pointwise,
        Pack | Unpack => Emitter::Repack,
        Extract => Emitter::Extract,
        MmaF | MmaI => Emitter::Mma,
        LoadPtr | LoadView => Emitter::Load,
        StorePtr | StoreView => Emitter::Store,
        AtomicCas | AtomicRedView | AtomicRmw => Emitter::Atomic,
        MultimemLoadReduceView | MultimemReduceView | MultimemStoreView => Emitter::Multimem,
        GdcLaunchDependents | GdcWait | MemoryFenceAlias => Emitter::Ordering,
        GetIndexSpaceShape | GetTensorShape => Emitter::ViewShape,
        GetTileBlockId => Emitter::TileBlock,
        GetNumTileBlocks => Emitter::Grid,
        GetGlobal => Emitter::Global,
        Alloca => Emitter::Alloca,
        Assert => Emitter::Assert,
        Print => Emitter::Print,
        MakeGatherScatterView
        | MakePartitionView
        | MakeStridedView
        | MakeTensorView
        | JoinTokens
        | MakeToken => Emitter::Nothing,
        Break | Continue | For | If | Loop | Return | Yield | Reduce | Scan | MmaFScaled => {
            Emitter::Elsewhere
        }
        _ => return None,
    })
}

// `OpKind` is non-exhaustive outside its crate, so the match alone would not notice a new op.
const _: () = {
    let mut at = 0;
    while at < OpKind::ALL.len() {
        assert!(emitter(OpKind::ALL[at]).is_some(), "the back end has no emitter for a new op");
        at += 1;
    }
};

pub(super) fn run(cx: &mut Context, stages: &Stages, surroundings: &Surroundings, op: Op) -> Result {
    let (m, plan) = (cx.m, cx.plan);
    if let Some(spread) = plan.request.cut.spread() {
        // Every block acts for its own piece.
        cx.threads.is_clustered = !spread.divided.contains(&op);
    }
    match emitter(m.kind(op)).unwrap_or(Emitter::Elsewhere) {
        Emitter::Repack if cx.partition.layouts.working.contains_key(&op) => tiles::merge_pieces(cx, op)?,
        Emitter::Pointwise | Emitter::Repack => pointwise(cx, stages, op)?,
        Emitter::Extract => tiles::extract(cx, op)?,
        Emitter::Mma => mma::mma(cx, stages, op)?,
        Emitter::Load if plan.staging.loads.is_taken(op) => {
            ordering::note_access(cx, op);
            pointwise(cx, stages, op)?;
        }
        Emitter::Load => memory::load(cx, op).and_then(|()| prefetch::after_load(cx, op))?,
        Emitter::Store | Emitter::Atomic if let Some(store) = plan.tma_stores.get(op) => {
            tma_store::store(cx, op, store)?
        }
        Emitter::Store => memory::store(cx, op)?,
        Emitter::Atomic => atomics::atomic(cx, op)?,
        Emitter::Multimem => memory::multimem(cx, op)?,
        Emitter::Ordering => ordering::ordering_op(cx, op),
        Emitter::ViewShape => addresses::view_shape(cx, op)?,
        Emitter::TileBlock => cx.define_scalars(op, &surroundings.tile_block),
        Emitter::Grid => {
            let extents = grid::grid(cx.b, plan);
            cx.define_scalars(op, &extents);
        }
        Emitter::Global => {
            let address = cx.b.global_address(surroundings.globals[m.symbol(op)]);
            cx.define_scalars(op, &[address]);
        }
        Emitter::Alloca => pool::alloca(cx, op),
        Emitter::Assert => debug::assert(cx, op)?,
        Emitter::Print => debug::print(cx, op)?,
        Emitter::Nothing => {}
        Emitter::Elsewhere => {
            return Err(m.error(op, "a bug in tegula: it has reached the emitter as a plain op"));
        }
    }
    Ok(())
}

/// A staged tile is read from its buffer, whatever op gives it.
fn pointwise(cx: &mut Context, stages: &Stages, op: Op) -> Result {
    let result = cx.m.result(op);
    if cx.partition.placement.in_registers(result) {
        let layout = cx.layout(result);
        let elements = if cx.plan.staging.tiles.contains_key(&result) && !cx.partition.is_producer() {
            let (offset, shared) = stages.buffer(cx, result, false);
            let address = cx.b.shared_address(offset);
            windows::read_shared(cx, cx.m.scalar_type(result), address, shared, &layout)
        } else {
            tiles::evaluate(cx, op, &layout)?
        };
        cx.define(result, &layout, elements);
    }
    Ok(())
}
