//! `print_tko` and `assert`.

use tegula_ir::{Op, Role};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, Bits, ones};
use tegula_passes::layout::shared::SharedLayout;

use super::{Lowerer, Result};
use crate::scalar;
use crate::thread::Ty::U32;
use crate::thread::{Access, Builder, Class, Operand};

impl Lowerer<'_> {
    /// One thread prints, from shared memory where a value has more than one element.
    pub(super) fn print(&mut self, op: Op) -> Result {
        let m = self.m;
        let values = m.group(op, Role::Values);
        let (mut staged, mut bytes) = (Vec::new(), 0usize);
        for &value in values.iter().filter(|&&value| m.element_count(value) > 1) {
            let order: Bits = ones(m.element_count(value) as u32 - 1).collect();
            let layout = self
                .role
                .layouts
                .get(&value)
                .copied()
                .unwrap_or_else(|| Layout::blocked(&order, 0, self.role.warps));
            let shared = SharedLayout::dense(layout.all(), &order, m.scalar_type(value).bytes() as u32);
            let end = bytes + (shared.bytes() as usize).next_multiple_of(16);
            if end > self.team.scratch.len() {
                let room = self.team.scratch.len();
                return Err(m.error(
                    op,
                    format_args!("it prints more than {room} bytes of tiles; print parts of them"),
                ));
            }
            staged.push((
                value,
                self.get(value, &layout)?,
                layout,
                shared,
                std::mem::replace(&mut bytes, end),
            ));
        }
        self.order(op);
        let mut sources: Vec<Operand> = values
            .iter()
            .map(|&value| if m.element_count(value) == 1 { self.scalar(value) } else { Operand::ZERO })
            .collect();
        if bytes > 0 {
            let scratch = self.claim_scratch(bytes as u32);
            let places = values.iter().zip(&mut sources).filter(|pair| m.element_count(*pair.0) > 1);
            for ((value, elements, layout, shared, offset), (_, source)) in staged.iter().zip(places) {
                *source = self.shared_address(scratch.start + *offset as u32);
                self.write_shared(m.scalar_type(*value), (*source, shared), layout, 0, elements);
            }
            self.publish_scratch(scratch);
        }
        let mut fetch = |b: &mut Builder, which: usize, index: Operand| {
            let element = m.scalar_type(values[which]);
            if m.element_count(values[which]) == 1 {
                return sources[which];
            }
            let address = b.mad(U32, index, element.bytes(), sources[which]);
            let bits = b.ld(Access::SHARED, 8 * element.bytes() as u32, 1, address)[0];
            scalar::from_bits(b, element, bits)
        };
        let printer = self.is_owner(&Layout::replicated(0, self.role.warps));
        scalar::print(self.b, printer, m, op, &mut fetch);
        self.note_access(op);
        Ok(())
    }

    /// Each thread reports the first false element that it owns.
    pub(super) fn assert(&mut self, op: Op) -> Result {
        let layout = self.role.working[&op];
        let conditions = self.get(self.m.operands(op)[0], &layout)?;
        let all_hold =
            conditions.iter().fold(Operand::TRUE, |all, &holds| self.b.and(Class::Pred, all, holds));
        let (fails, owner) = (self.b.not(Class::Pred, all_hold), self.is_owner(&layout));
        let reports = self.b.and(Class::Pred, fails, owner);
        self.b.if_(reports, false);
        let positions = self.positions(&layout, &BitMap::dropping(layout.all(), 0));
        let first = conditions
            .iter()
            .zip(positions)
            .rev()
            .fold(Operand::ZERO, |first, (&holds, at)| self.b.selp(U32, holds, first, at));
        scalar::assert_fail(self.b, Operand::TRUE, self.m, op, first);
        self.b.end_if();
        Ok(())
    }
}
