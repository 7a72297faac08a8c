//! Moves pure instructions out of a loop, on request. The assembler seldom does, since that takes registers.

use super::{Body, Builder, Operand};

/// An instruction, and the label of the loop that it goes ahead of.
pub(super) type Move = (usize, usize);

impl Builder {
    /// Whether the innermost open loop seems to leave `operand` as it is.
    pub(super) fn is_invariant(&self, operand: Operand) -> bool {
        self.loop_level(operand) < self.code.loop_depth()
    }

    /// Has `operand` worked out ahead of the innermost open loop, unless it depends on anything that the loop may change.
    pub fn hoist(&mut self, operand: Operand) {
        let Some(&first_inside) = self.code.loop_registers.last() else { return };
        let (mut moved, mut work) = (Vec::new(), vec![operand]);
        while let Some(source) = work.pop() {
            if self.is_var(source) {
                return;
            }
            let Some(reg) = source.as_reg().filter(|reg| reg.index() >= first_inside) else { continue };
            let Some(at) = self.code.pure_instruction(reg) else { return };
            if !moved.contains(&at) {
                moved.push(at);
                work.extend(&self.code.insts[at].src);
            }
        }
        let label = self.loop_start() - 1;
        self.code.moves.extend(moved.into_iter().map(|at| (at, label)));
    }
}

/// Instructions that go to one place keep their order.
pub(super) fn apply(body: &mut Body, moves: &[Move]) {
    if moves.is_empty() {
        return;
    }
    let mut placed: Vec<_> = body.insts.drain(..).enumerate().map(|(at, inst)| ((at, true), inst)).collect();
    moves.iter().for_each(|&(at, label)| placed[at].0 = (label, false));
    placed.sort_by_key(|each| each.0);
    body.insts.extend(placed.into_iter().map(|each| each.1));
}
