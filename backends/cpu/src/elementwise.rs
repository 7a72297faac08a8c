//! Elementwise ops on whole tiles, and how undefined elements spread through them.

use tegula_ir::scalar::{Elementwise, Undefined};
use tegula_ir::{Op, OpKind};

use crate::block::{Block, Outcome};
use crate::value::{Lanes, Tile, TileWriter, taint_of};

impl Block<'_> {
    pub(crate) fn elementwise(&mut self, op: Op, elementwise: &Elementwise) -> Outcome {
        let (operands, result) = (self.module.operands(op), self.module.result(op));
        // An op with fewer than three operands ignores the rest.
        let tiles = [0, 1, 2].map(|index| self.tile(operands[index.min(operands.len() - 1)]));
        let [a, b, c] = tiles;
        let uniform = tiles.iter().all(|tile| tile.bits.is_same() && tile.taint.is_same());
        let count = if uniform { 1 } else { self.module.element_count(result) };
        let tile = if self.checking() {
            self.checked_elementwise(op, elementwise, tiles, count)?
        } else {
            Tile::defined(Lanes::from_fn(count, |i| {
                elementwise.apply([a.bits.get(i), b.bits.get(i), c.bits.get(i)])
            }))
        };
        self.set(result, tile.into());
        Ok(())
    }

    fn checked_elementwise(
        &self,
        op: Op,
        elementwise: &Elementwise,
        [a, b, c]: [&Tile; 3],
        count: usize,
    ) -> Outcome<Tile> {
        let (kind, result) = (self.module.kind(op), self.module.result(op));
        let absorbing = match kind {
            OpKind::AndI | OpKind::MulI => Some(0),
            OpKind::OrI => Some(self.module.scalar_type(result).mask()),
            _ => None,
        };
        let mut tile = TileWriter::new(count);
        for i in 0..count {
            let bits = [a.bits.get(i), b.bits.get(i), c.bits.get(i)];
            let taints = [a.taint.get(i), b.taint.get(i), c.taint.get(i)];
            let taint = if taints == [0; 3] {
                let broken = |promise| {
                    let problem =
                        format_args!("the result overflows, against the promise of no {promise} wrap");
                    Err(self.error_at(op, result, i, problem))
                };
                match elementwise.undefined(bits) {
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
            tile.set(i, elementwise.apply(bits), taint);
        }
        Ok(tile.finish())
    }
}
