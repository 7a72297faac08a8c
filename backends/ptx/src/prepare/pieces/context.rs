//! What the rewriting of any op works with: the new values of the old ones, and loops over pieces.

use rustc_hash::FxHashMap;
use tegula_ir::{Module, Op, OpKind, Region, Type, Value, ValueMap};
use tegula_passes::analysis::flow::{all_bits, index_bits};
use tegula_passes::analysis::range::Ranges;
use tegula_passes::layout::bits::ones;

use super::demand::Demands;
use super::piece::{Piece, lowest};
use super::scratch::Scratch;
use super::writer::Writer;
use super::{Result, Setback, Spread};

/// Where a stored tile is.
#[derive(Clone)]
pub(super) enum Home {
    /// In global scratch, in row-major order. A loop writes what it carries on to the `spare` buffer.
    Scratch { buffer: Value, spare: Option<Value> },
    /// One piece, in registers.
    Held(Piece, Value),
}

pub(super) struct Context<'a> {
    pub old: &'a Module,
    pub ranges: &'a Ranges,
    pub demands: &'a Demands,
    pub w: Writer<'a>,
    /// The most elements of a tile that is not large.
    pub limit: usize,
    /// If each block of a cluster takes one piece of every large tile, and there are no loops over them.
    pub spread: Option<Spread>,
    /// If a thread block takes only the piece with this number, and there are no loops over them either.
    pub quarter: Option<Value>,
    /// The new value of each old one that is not large.
    pub map: ValueMap,
    pub homes: FxHashMap<Value, Home>,
    pub scratch: Scratch,
    pub known: Known,
}

/// The pieces that are at hand in the open regions.
#[derive(Default)]
pub(super) struct Known {
    pieces: FxHashMap<(Value, Piece), Value>,
    learnt: Vec<(Value, Piece)>,
}

impl Known {
    pub fn get(&self, tile: Value, piece: &Piece) -> Option<Value> {
        self.pieces.get(&(tile, piece.clone())).copied()
    }

    pub fn learn(&mut self, tile: Value, piece: &Piece, value: Value) {
        if self.pieces.insert((tile, piece.clone()), value).is_none() {
            self.learnt.push((tile, piece.clone()));
        }
    }
}

impl Context<'_> {
    pub fn is_large(&self, value: Value) -> bool {
        self.old.is_tile(value) && self.old.element_count(value) > self.limit
    }

    /// The type of `piece` of `tile`.
    pub fn type_of(&mut self, tile: Value, piece: &Piece) -> Type {
        self.w.m.tile_type(&piece.shape(self.old.shape(tile)), self.old.element(tile))
    }

    /// A new region, which `fill` writes and ends.
    pub fn region(
        &mut self,
        args: &[Type],
        fill: impl FnOnce(&mut Self, &[Value]) -> Result<()>,
    ) -> Result<Region> {
        let region = self.w.m.new_region(args);
        let (outer, mark, token) =
            (std::mem::replace(&mut self.w.region, region), self.known.learnt.len(), self.scratch.token);
        let args = self.w.m.args(region).to_vec();
        fill(self, &args)?;
        let Known { pieces, learnt } = &mut self.known;
        for key in learnt.drain(mark..) {
            pieces.remove(&key);
        }
        (self.w.region, self.scratch.token) = (outer, token);
        Ok(region)
    }

    /// A loop with a trip for each setting of the bits of `mask`. `body` takes the counter and the carried values.
    pub fn repeat(
        &mut self,
        mask: u32,
        inits: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let [zero, trips, one] = [0, 1 << mask.count_ones(), 1].map(|number| self.w.int(number));
        if mask == 0 {
            return body(self, zero, inits);
        }
        let inits = [&[self.scratch.token], inits].concat();
        let types: Vec<Type> =
            std::iter::once(&zero).chain(&inits).map(|&value| self.w.m.ty(value)).collect();
        let region = self.region(&types, |cx, args| {
            cx.scratch.token = args[1];
            let next = body(cx, args[0], &args[2..])?;
            cx.w.op(OpKind::Continue, &[&[&[cx.scratch.token], &next[..]].concat()], &[], &[], &[]);
            Ok(())
        })?;
        let op = self.w.op(OpKind::For, &[&[zero], &[trips], &[one], &inits], &[], &types[1..], &[region]);
        self.scratch.token = self.w.m.result(op);
        Ok(self.w.m.results(op)[1..].to_vec())
    }

    /// Runs `body` for each piece of `tile` that this thread block takes on behalf of `op`.
    pub fn each_piece(
        &mut self,
        op: Op,
        tile: Value,
        inits: &[Value],
        body: impl FnOnce(&mut Self, &Piece, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        if let Some(own) = self.own_piece(tile)? {
            return body(self, &own, inits);
        }
        let all = all_bits(self.old, tile);
        let fixed = all & !self.kept(op, tile);
        if let Some(number) = self.quarter {
            return body(self, &Piece::whole(all).fixing(fixed, number), inits);
        }
        self.repeat(fixed, inits, |cx, counter, carried| {
            body(cx, &Piece::whole(all).fixing(fixed, counter), carried)
        })
    }

    /// The bits that the pieces keep in which `op` takes `tile`. They are boxes.
    pub fn kept(&self, op: Op, tile: Value) -> u32 {
        let (bits, room) = (index_bits(self.old, tile), self.limit.ilog2());
        let mut dims = bits.dims().iter().rev().filter(|&&dim| dim != 0);
        let rows = dims
            .nth(1)
            .filter(|_| self.demands.square.contains(&op))
            .map_or(0, |&rows| lowest(rows, room / 2));
        rows | lowest(bits.all() & !rows, room - rows.count_ones())
    }

    /// In a cluster, the blocks divide a tile's longest dimension.
    pub fn own_piece(&self, tile: Value) -> Result<Option<Piece>> {
        let Some(spread) = &self.spread else { return Ok(None) };
        let bits = index_bits(self.old, tile);
        let longest = bits.dims().iter().copied().max_by_key(|dim| dim.count_ones()).unwrap_or(0);
        let shared = longest.count_ones().checked_sub(spread.blocks.ilog2());
        let shared = shared.ok_or(Setback::Refused("no dimension is as long as the cluster".into()))?;
        Ok(Some(Piece::whole(bits.all()).fixing(ones(longest).skip(shared as usize).sum(), spread.rank)))
    }

    /// A copy of `op` that takes `groups` for its operands, and gives tiles of `shape`.
    pub fn like(&mut self, op: Op, groups: &[&[Value]], shape: &[usize]) -> Op {
        let old = self.old;
        let ty = |&result: &Value| {
            if old.is_tile(result) { self.w.m.tile_type(shape, old.element(result)) } else { old.ty(result) }
        };
        let results: Vec<Type> = old.results(op).iter().map(ty).collect();
        let bodies: Vec<Region> =
            old.regions(op).iter().map(|&body| self.w.m.clone_region(body, &mut self.map)).collect();
        let copy = self.w.op(old.kind(op), groups, old.attrs(op), &results, &bodies);
        self.w.m.copy_place(op, copy);
        copy
    }
}
