//! Elementwise ops on whole tiles, and how undefined elements spread through them.

use tegula_ir::scalar::{Elementwise, Undefined};
use tegula_ir::{Module, Op, OpKind};

use crate::block::{Block, Outcome};
use crate::lanes::Lanes;
use crate::value::{TAINT_WIDTH, Tile, TileWriter, taint_of};
use crate::vector::{self, Vectorised};

/// An elementwise op, ready to run.
pub(crate) struct Mapping {
    /// What defines the op, and runs it on scalars and wherever there is no loop.
    exact: Elementwise,
    pub vectorised: Option<Vectorised>,
    /// The bytes of an element of each operand, the last one repeated, and of the result.
    widths: [usize; 4],
    count: usize,
}

impl Mapping {
    pub(crate) fn of(module: &Module, op: Op) -> Option<Mapping> {
        let exact = Elementwise::of(module, op)?;
        let ([a, b, c], result) = (vector::three_operands(module, op), module.result(op));
        Some(Mapping {
            exact,
            vectorised: Vectorised::of(module, op, exact),
            widths: [a, b, c, result].map(|value| module.element(value).storage().bytes()),
            count: module.element_count(result),
        })
    }
}

impl Block<'_> {
    pub(crate) fn elementwise(&mut self, op: Op, mapping: &Mapping) -> Outcome {
        let tiles = vector::three_operands(self.module, op).map(|operand| self.tile(operand));
        let uniform = tiles.iter().all(|tile| tile.bits.is_same() && tile.taint.is_same());
        let count = if uniform { 1 } else { mapping.count * self.batch };
        let (bits, widths) = (tiles.map(|tile| &tile.bits), mapping.widths);
        let vectorised = mapping.vectorised.as_ref().filter(|_| count > 1);
        let taint = match vectorised {
            _ if !self.checking() => Some(Lanes::Same(0)),
            Some(vectorised) if !vectorised.may_be_undefined(bits, widths, count) => {
                self.spread(op, tiles, count)
            }
            _ => None,
        };
        let tile = match (taint, vectorised) {
            (Some(taint), Some(vectorised)) => {
                Tile { bits: vectorised.apply.map(bits, widths, count).into(), taint }
            }
            (Some(taint), None) => {
                let lane = |i| mapping.exact.apply(bits.map(|operand| operand.get(i)));
                Tile { bits: Lanes::from_fn(widths[3], count, lane), taint }
            }
            (None, _) => self.checked_elementwise(op, mapping, tiles, count)?,
        };
        self.set(self.module.result(op), tile.into());
        Ok(())
    }

    /// The taints of the result of an op that adds none, unless they depend on the operands' values.
    fn spread(&self, op: Op, tiles: [&Tile; 3], count: usize) -> Option<Lanes> {
        let taints = tiles.map(|tile| &tile.taint);
        match self.module.kind(op) {
            _ if tiles.iter().all(|tile| tile.is_defined()) => Some(Lanes::Same(0)),
            OpKind::AndI | OpKind::MulI | OpKind::OrI | OpKind::Select => None,
            _ => Some(vector::greatest_u32().map(taints, [TAINT_WIDTH; 4], count).into()),
        }
    }

    fn checked_elementwise(
        &self,
        op: Op,
        mapping: &Mapping,
        [a, b, c]: [&Tile; 3],
        count: usize,
    ) -> Outcome<Tile> {
        let (kind, result) = (self.module.kind(op), self.module.result(op));
        let absorbing = match kind {
            OpKind::AndI | OpKind::MulI => Some(0),
            OpKind::OrI => Some(self.module.scalar_type(result).mask()),
            _ => None,
        };
        let mut tile = TileWriter::new(mapping.widths[3], count);
        for i in 0..count {
            let bits = [a.bits.get(i), b.bits.get(i), c.bits.get(i)];
            let taints = [a.taint.get(i), b.taint.get(i), c.taint.get(i)];
            let taint = if taints == [0; 3] {
                let broken = |promise| {
                    let problem =
                        format_args!("the result overflows, against the promise of no {promise} wrap");
                    Err(self.error_at(op, result, i, problem))
                };
                match mapping.exact.undefined(bits) {
                    None => 0,
                    Some(Undefined::SignedWrap) => return broken("signed"),
                    Some(Undefined::UnsignedWrap) => return broken("unsigned"),
                    // Padding lanes often divide by zero, which does no harm until the result is used.
                    Some(_) => taint_of(op),
                }
            } else if kind == OpKind::Select && taints[0] == 0 {
                taints[if bits[0] != 0 { 1 } else { 2 }]
            } else if (0..2).any(|side| taints[side] == 0 && Some(bits[side]) == absorbing) {
                0
            } else {
                taints.into_iter().max().unwrap_or(0)
            };
            tile.set(i, mapping.exact.apply(bits), taint);
        }
        Ok(tile.finish())
    }
}
