//! Elementwise ops, constants, and the ops that rearrange a tile.

use smallvec::SmallVec;
use tegula_ir::{Dense, Op, OpKind, ScalarType, Value};
use tegula_passes::analysis::flow::{index_bits, result_map, source_map};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, compress, ones};

use super::shared::decode;
use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::thread::Ty::{U16, U32, U64};
use crate::thread::{Access, Class, Cmp, Operand};

impl Lowerer<'_> {
    /// The result of `op` in `layout`, from its operands in whichever layouts that takes.
    pub(super) fn evaluate(&mut self, op: Op, layout: &Layout) -> Result<Tile> {
        let m = self.m;
        let result = m.result(op);
        match m.kind(op) {
            OpKind::Constant => {
                let dense = m.dense(op).ok_or_else(|| m.error(op, "it has no value"))?;
                Ok(self.constant(dense, layout))
            }
            OpKind::Iota => {
                let positions = self.positions(layout, &BitMap::dropping(layout.all(), 0));
                Ok(self.by_steps(result, layout, |this, at| {
                    Ok(this.narrowed(m.scalar_type(result), positions[at]))
                })?)
            }
            OpKind::Assume | OpKind::Reshape | OpKind::Permute | OpKind::Broadcast => {
                self.sourced(op, 0, layout)
            }
            OpKind::Cat => {
                let top = index_bits(m, result).beyond(&index_bits(m, m.operands(op)[0]));
                let parts = [self.sourced(op, 1, layout)?, self.sourced(op, 0, layout)?];
                Ok(self.overlay(result, layout, top, top.into(), parts))
            }
            OpKind::Insert => {
                let (slices, chosen) = self.chosen_slice(op, result, m.operands(op)[0]);
                let parts = [self.sourced(op, 0, layout)?, self.sourced(op, 1, layout)?];
                Ok(self.overlay(result, layout, slices, chosen, parts))
            }
            OpKind::Pack | OpKind::Unpack => self.split_into_pieces(op, layout),
            _ => {
                let operands: SmallVec<[Tile; 3]> =
                    m.operands(op).iter().map(|&operand| self.get(operand, layout)).collect::<Result<_>>()?;
                self.by_steps(result, layout, |this, at| {
                    let elements: SmallVec<[Operand; 3]> = operands.iter().map(|tile| tile[at]).collect();
                    scalar::elementwise(this.b, m, op, &elements)
                })
            }
        }
    }

    /// Computes only the elements that do not follow from another by a known step. The rest are that one plus a
    /// constant, which ends up in an address's offset, or the very same operand.
    fn by_steps(
        &mut self,
        tile: Value,
        layout: &Layout,
        mut compute: impl FnMut(&mut Self, usize) -> Result<Operand>,
    ) -> Result<Tile> {
        let (axis, class) = (&self.plan.facts.axes[tile], scalar::class_of(self.m.element(tile)));
        let derived = match self.plan.facts.request.opt_level {
            0 => 0,
            _ if self.m.scalar_type(tile).bits() < 32 => axis.uniform(),
            _ => axis.known(),
        };
        let mut elements: Vec<Operand> = Vec::with_capacity(layout.per_thread());
        for (at, slot) in layout.slots().enumerate() {
            let distance = ones(slot & derived).filter_map(|bit| axis.step(bit)).fold(0, i64::wrapping_add);
            elements.push(match (slot & derived, distance) {
                (0, _) => compute(self, at)?,
                (_, 0) => elements[layout.register_of(slot & !derived)],
                _ => self.b.add(class.unsigned(), elements[layout.register_of(slot & !derived)], distance),
            });
        }
        Ok(elements.into())
    }

    /// An unsigned 32- or 64-bit number as an element of an integer type.
    pub(super) fn narrowed(&mut self, to: ScalarType, number: Operand) -> Operand {
        let from = if number.as_reg().is_some_and(|reg| reg.class() == Class::B32) { U32 } else { U64 };
        match to.bits() {
            1 => self.b.setp(Cmp::Ne, from, number, 0),
            bits => {
                let class = Class::holding(bits);
                let element = self.b.cvt(class.unsigned(), from, number);
                self.b.and(class, element, to.mask())
            }
        }
    }

    fn constant(&mut self, dense: &Dense, layout: &Layout) -> Tile {
        let element = dense.element();
        if dense.is_splat() || layout.register_mask() == layout.all() {
            return layout.slots().map(|slot| scalar::constant(element, dense.bits(slot as usize))).collect();
        }
        let width = element.bytes();
        let bytes: Vec<u8> =
            dense.stored().flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect();
        let table = self.b.constant_bytes(&bytes, 16);
        let (table, first) = (self.b.global_address(table), self.thread_part(layout, |bit| bit));
        let offset = self.b.mul_wide(U32, first, width);
        let own = self.b.add(U64, table, offset);
        let stored = if element.bits() == 4 { ScalarType::I8 } else { element };
        let load = |slot: u32| {
            let address = self.b.add(U64, own, slot as usize * width);
            let loaded =
                self.b.ld(Access { read_only: true, ..Access::GLOBAL }, 8 * width as u32, 1, address);
            decode(self.b, stored, &loaded, 1)[0]
        };
        layout.slots().map(load).collect()
    }

    /// For each element of the result, the one of operand `which` that it comes from.
    fn sourced(&mut self, op: Op, which: usize, layout: &Layout) -> Result<Tile> {
        let operand = self.m.operands(op)[which];
        let map = source_map(self.m, op, operand).ok_or_else(|| self.m.error(op, "its shapes do not fit"))?;
        let source_layout = layout.map(&map);
        let source = self.get(operand, &source_layout)?;
        Ok(layout.slots().map(|slot| source[source_layout.register_of(map.apply(slot))]).collect())
    }

    /// The index bits that number the slices of `whole`, and their value in the slice that `op` names.
    fn chosen_slice(&mut self, op: Op, whole: Value, part: Value) -> (u32, Operand) {
        let m = self.m;
        let bits = index_bits(m, whole);
        let (slices, mut chosen) = (bits.beyond(&index_bits(m, part)), Operand::ZERO);
        for (&index, dim) in m.indices(op).iter().zip(bits.dims()).filter(|(_, dim)| *dim & slices != 0) {
            let number = self.scalar(index);
            let number = scalar::extend(self.b, m.scalar_type(index), number, U32);
            let placed = self.b.shl(U32, number, (dim & slices).trailing_zeros());
            let placed = self.b.and(U32, placed, dim & slices);
            chosen = self.b.or(U32, chosen, placed);
        }
        (slices, chosen)
    }

    /// The first of `parts` where an element's index has `chosen` in the bits of `mask`, the second elsewhere.
    fn overlay(
        &mut self,
        tile: Value,
        layout: &Layout,
        mask: u32,
        chosen: Operand,
        parts: [Tile; 2],
    ) -> Tile {
        let (class, own) =
            (scalar::class_of(self.m.element(tile)), self.thread_part(layout, |bit| bit & mask));
        let wanted = self.b.xor(U32, chosen, own);
        let pick = |(at, slot): (usize, u32)| {
            let is_chosen = self.b.setp(Cmp::Eq, U32, wanted, slot & mask);
            self.b.selp(class, is_chosen, parts[0][at], parts[1][at])
        };
        layout.slots().enumerate().map(pick).collect()
    }

    pub(super) fn extract(&mut self, op: Op) -> Result {
        let m = self.m;
        let (source, result, mut layout) = (m.operands(op)[0], m.result(op), self.role.working[&op]);
        let element = m.scalar_type(result);
        let (slices, chosen) = self.chosen_slice(op, source, result);
        let part = layout.map(&BitMap::dropping(layout.all(), slices));
        let mut elements = self.get(source, &layout)?;
        let in_registers = slices & layout.register_mask();
        elements = self.select_registers(element, &elements, layout.register_mask(), in_registers, chosen);
        if slices != in_registers {
            let (own, wanted) = (
                self.thread_part(&layout, |bit| bit & slices),
                self.b.and(U32, chosen, slices & !in_registers),
            );
            let has_it = self.b.setp(Cmp::Eq, U32, own, wanted);
            let is_first = self.is_first_holder(&layout);
            let writes = self.b.and(Class::Pred, has_it, is_first);
            layout = self.home(result);
            elements = self.exchange(element, &elements, &part, &layout, writes);
        } else {
            layout = part;
        }
        self.define(result, &layout, elements);
        Ok(())
    }

    /// Of `elements`, which the bits of `registers` number, those whose bits in `mask` are as in `chosen`.
    pub(super) fn select_registers(
        &mut self,
        element: ScalarType,
        elements: &[Operand],
        registers: u32,
        mask: u32,
        chosen: Operand,
    ) -> Tile {
        let (mut elements, mut registers) = (elements.to_vec(), registers);
        for bit in ones(mask) {
            let (set, position) = (self.b.and(U32, chosen, bit), compress(bit, registers) as usize);
            let is_set = self.b.setp(Cmp::Ne, U32, set, 0);
            let lower = (0..elements.len()).filter(|at| at & position == 0);
            elements = lower
                .map(|at| {
                    self.b.selp(scalar::class_of(element), is_set, elements[at | position], elements[at])
                })
                .collect();
            registers &= !bit;
        }
        elements.into()
    }

    /// A `pack` or `unpack` whose result has as many elements as its source, or more.
    fn split_into_pieces(&mut self, op: Op, layout: &Layout) -> Result<Tile> {
        let m = self.m;
        let (from, to) = (m.scalar_type(m.operands(op)[0]), m.scalar_type(m.result(op)));
        let wholes = self.sourced(op, 0, layout)?;
        let pieces = self.positions(
            layout,
            &BitMap::dropping(layout.all(), layout.all() & !(from.bits() / to.bits() - 1)),
        );
        let piece = |(&whole, piece): (&Operand, Operand)| {
            let ty = if from.bits() == 64 { U64 } else { U32 };
            let whole = match from.bits() {
                1 => self.b.selp(U32, whole, 1, 0),
                ..=16 => self.b.cvt(U32, U16, whole),
                _ => whole,
            };
            let distance = self.b.mul(U32, piece, to.bits());
            let shifted = self.b.shr(ty, whole, distance);
            let masked = self.b.and(ty, shifted, to.mask());
            self.narrowed(to, masked)
        };
        Ok(wholes.iter().zip(pieces).map(piece).collect())
    }

    /// A `pack` or `unpack` whose result has fewer elements than its source.
    pub(super) fn merge_pieces(&mut self, op: Op) -> Result {
        let m = self.m;
        let (source, result, layout) = (m.operands(op)[0], m.result(op), self.role.working[&op]);
        let map = result_map(m, op).ok_or_else(|| m.error(op, "its shapes do not fit"))?;
        let (from, to, pieces) = (m.scalar_type(source), m.scalar_type(result), self.get(source, &layout)?);
        let class = scalar::class_of(to);
        let merge = |pieces: &[Operand]| {
            pieces.iter().enumerate().fold(Operand::ZERO, |whole, (at, &piece)| {
                let piece = scalar::to_bits(self.b, from, piece);
                let piece = self.b.cvt(class.unsigned(), U16, piece);
                let placed = self.b.shl(class.unsigned(), piece, at as u32 * from.bits());
                self.b.or(class, whole, placed)
            })
        };
        let wholes = pieces.chunks(map.dropped() as usize + 1).map(merge).collect();
        self.define(result, &layout.map(&map), wholes);
        Ok(())
    }
}
