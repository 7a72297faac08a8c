//! Appends ops to a region. Nothing is checked here: the prepared module is verified as a whole.

use tegula_ir::ScalarType::{I1, I32};
use tegula_ir::{Attr, Comparison, Dense, Element, Module, Number, Op, OpKind, Region, ScalarType};
use tegula_ir::{Signedness, Type, Value};
use tegula_passes::layout::bits::{compress, ones};

use super::piece::{Piece, groups};

const UNSIGNED: Attr = Attr::Signedness(Signedness::Unsigned);

pub(super) struct Writer<'a> {
    pub m: &'a mut Module,
    pub region: Region,
    /// The op whose place in the source new ones take.
    pub place: Op,
}

impl Writer<'_> {
    pub fn op(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        attrs: &[Attr],
        results: &[Type],
        regions: &[Region],
    ) -> Op {
        let op = self.m.new_op(kind, groups, attrs, results, regions);
        self.m.copy_place(self.place, op);
        self.m.append(self.region, op);
        op
    }

    /// An op that has one operand in each group, and gives a tile.
    pub fn tile(
        &mut self,
        kind: OpKind,
        operands: &[Value],
        attrs: &[Attr],
        shape: &[usize],
        element: impl Into<Element>,
    ) -> Value {
        let (groups, ty): (Vec<&[Value]>, _) =
            (operands.chunks(1).collect(), self.m.tile_type(shape, element));
        let op = self.op(kind, &groups, attrs, &[ty], &[]);
        self.m.result(op)
    }

    pub fn shape(&self, tile: Value) -> Vec<usize> {
        self.m.shape(tile).to_vec()
    }

    pub fn splat(&mut self, shape: &[usize], ty: ScalarType, bits: u64) -> Value {
        self.tile(OpKind::Constant, &[], &[Attr::Value(Dense::splat(Number::from_bits(ty, bits)))], shape, ty)
    }

    pub fn int(&mut self, number: u32) -> Value {
        self.splat(&[], I32, number.into())
    }

    /// An elementwise op that gives the type of `lhs`. Integers are unsigned.
    pub fn binary(&mut self, kind: OpKind, lhs: Value, rhs: Value) -> Value {
        let attrs = matches!(kind, OpKind::ShrI | OpKind::MinI).then_some(UNSIGNED);
        self.tile(kind, &[lhs, rhs], attrs.as_slice(), &self.shape(lhs), self.m.element(lhs))
    }

    /// The same with a constant.
    pub fn by(&mut self, kind: OpKind, lhs: Value, bits: u64) -> Value {
        let rhs = self.splat(&self.shape(lhs), self.m.scalar_type(lhs), bits);
        self.binary(kind, lhs, rhs)
    }

    pub fn compare(&mut self, comparison: Comparison, lhs: Value, rhs: Value) -> Value {
        self.tile(OpKind::CmpI, &[lhs, rhs], &[comparison.into(), UNSIGNED], &self.shape(lhs), I1)
    }

    pub fn is_zero(&mut self, scalar: Value) -> Value {
        let zero = self.int(0);
        self.compare(Comparison::Equal, scalar, zero)
    }

    /// `condition` may be a scalar.
    pub fn select(&mut self, mut condition: Value, chosen: Value, other: Value) -> Value {
        let shape = self.shape(chosen);
        if self.m.shape(condition).is_empty() {
            condition = self.spread(condition, &shape);
        }
        self.tile(OpKind::Select, &[condition, chosen, other], &[], &shape, self.m.element(chosen))
    }

    pub fn convert(&mut self, kind: OpKind, tile: Value, to: impl Into<Element>) -> Value {
        self.tile(kind, &[tile], (kind == OpKind::ExtI).then_some(UNSIGNED).as_slice(), &self.shape(tile), to)
    }

    /// Unsigned integers in another width.
    pub fn resize(&mut self, tile: Value, to: ScalarType) -> Value {
        match self.m.scalar_type(tile) {
            from if from == to => tile,
            from if from.bits() < to.bits() => self.convert(OpKind::ExtI, tile, to),
            _ => self.convert(OpKind::TruncI, tile, to),
        }
    }

    fn shaped(&mut self, kind: OpKind, tile: Value, shape: &[usize]) -> Value {
        if self.m.shape(tile) == shape {
            tile
        } else {
            self.tile(kind, &[tile], &[], shape, self.m.element(tile))
        }
    }

    pub fn reshape(&mut self, tile: Value, shape: &[usize]) -> Value {
        self.shaped(OpKind::Reshape, tile, shape)
    }

    pub fn broadcast(&mut self, tile: Value, shape: &[usize]) -> Value {
        self.shaped(OpKind::Broadcast, tile, shape)
    }

    /// A tile of copies of a scalar.
    pub fn spread(&mut self, scalar: Value, shape: &[usize]) -> Value {
        let single = self.reshape(scalar, &vec![1; shape.len()]);
        self.broadcast(single, shape)
    }

    pub fn extract(&mut self, tile: Value, indices: &[Value], shape: &[usize]) -> Value {
        let ty = self.m.tile_type(shape, self.m.element(tile));
        let op = self.op(OpKind::Extract, &[&[tile], indices], &[], &[ty], &[]);
        self.m.result(op)
    }

    pub fn token(&mut self) -> Value {
        let op = self.op(OpKind::MakeToken, &[], &[], &[Type::TOKEN], &[]);
        self.m.result(op)
    }

    pub fn join(&mut self, first: Value, second: Value) -> Value {
        let op = self.op(OpKind::JoinTokens, &[&[first, second]], &[], &[Type::TOKEN], &[]);
        self.m.result(op)
    }

    /// The number that the bits of `mask` spell in the index of the first element of `piece`.
    pub fn number(&mut self, piece: &Piece, mask: u32) -> Value {
        // Bits that come from one scalar and move equally far are taken together.
        let mut moves: Vec<(Value, i32, u64)> = Vec::new();
        for (bit, to) in ones(mask).zip(0..) {
            let Some((scalar, from)) = piece.source(bit) else { continue };
            match moves.last_mut().filter(|last| (last.0, last.1) == (scalar, to - from as i32)) {
                Some(last) => last.2 |= 1 << from,
                None => moves.push((scalar, to - from as i32, 1 << from)),
            }
        }
        let zero = self.int(0);
        moves.into_iter().fold(zero, |sum, (scalar, distance, taken)| {
            let bits = self.by(OpKind::AndI, scalar, taken);
            let moved = self.by(
                if distance < 0 { OpKind::ShrI } else { OpKind::ShlI },
                bits,
                distance.unsigned_abs().into(),
            );
            self.binary(OpKind::AddI, sum, moved)
        })
    }

    /// The same for each of its elements, in a tile of `shape`. It is a sum of ranges, which the axis analysis follows.
    pub fn numbers(&mut self, piece: &Piece, mask: u32, shape: &[usize]) -> Value {
        let (kept, first) = (piece.kept(), self.number(piece, mask));
        let mut sum = self.spread(first, shape);
        for run in groups(mask, kept)
            .into_iter()
            .flat_map(|run| groups(kept, run).into_iter().filter(move |own| own & run != 0))
        {
            let range = self.tile(OpKind::Iota, &[], &[], &[1 << run.count_ones()], I32);
            let range = self.by(OpKind::MulI, range, compress(1 << run.trailing_zeros(), mask).into());
            let range = self.repeat_along(range, kept, kept & !run, shape);
            sum = self.binary(OpKind::AddI, sum, range);
        }
        sum
    }

    /// A tile of `shape` whose index has the bits `kept`, from one that lacks those of `added`.
    pub fn repeat_along(&mut self, tile: Value, kept: u32, added: u32, shape: &[usize]) -> Value {
        let (narrow, wide) = (extents(kept, added, kept & !added), extents(kept, added, kept));
        let tile = self.reshape(tile, &narrow);
        let tile = self.broadcast(tile, &wide);
        self.reshape(tile, shape)
    }

    /// `piece` in a tile of `shape`, from a `tile` that holds a piece around it, which keeps the bits `kept`.
    pub fn cut_out(&mut self, tile: Value, kept: u32, piece: &Piece, shape: &[usize]) -> Value {
        let fixed = piece.fixed();
        let indices: Vec<Value> =
            groups(kept, fixed).into_iter().map(|group| self.number(piece, group)).collect();
        let tile = self.reshape(tile, &extents(kept, fixed, kept));
        let part = self.extract(tile, &indices, &extents(kept, fixed, !fixed));
        self.reshape(part, shape)
    }
}

/// A dimension for each of the [`groups`], with those of its bits that are `present`.
fn extents(mask: u32, marked: u32, present: u32) -> Vec<usize> {
    groups(mask, marked).into_iter().map(|group| 1 << (group & present).count_ones()).collect()
}
