//! Structured control flow, as calls that open and close.
//!
//! `uniform` promises that the active threads of a warp all go the same way.

use super::{Builder, Class, Op, Operand};

/// An open loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    head: u32,
    exit: u32,
    uniform: bool,
}

pub(super) struct Frame {
    pub scope: u32,
    /// The label that follows the open arm or loop.
    end: u32,
    uniform: bool,
    /// The first instruction of the innermost loop around it, or 0.
    pub loop_start: usize,
}

impl Builder {
    pub fn if_(&mut self, condition: impl Into<Operand>, uniform: bool) {
        let (skip, end) = (self.not(Class::Pred, condition), self.new_label());
        self.branch(skip, end, uniform);
        self.open(end, uniform, self.loop_start());
    }

    pub fn else_(&mut self) {
        let uniform = self.code.frames.last().is_some_and(|frame| frame.uniform);
        let end = self.new_label();
        self.branch(true, end, uniform);
        self.close();
        self.open(end, uniform, self.loop_start());
    }

    pub fn end_if(&mut self) {
        self.close();
    }

    /// Opens a loop that repeats until it is broken out of.
    pub fn loop_(&mut self, uniform: bool) -> Loop {
        let (head, exit) = (self.new_label(), self.new_label());
        self.mark(Op::Label(head));
        self.code.latest_loop = self.code.insts.len();
        self.code.enter_loop();
        self.open(exit, uniform, self.code.latest_loop);
        Loop { head, exit, uniform }
    }

    /// Keeps the assembler from unrolling the loop that was just opened.
    pub fn no_unroll(&mut self) {
        self.mark(Op::NoUnroll);
    }

    pub fn break_if(&mut self, target: Loop, condition: impl Into<Operand>) {
        self.branch(condition, target.exit, target.uniform);
    }

    pub fn continue_if(&mut self, target: Loop, condition: impl Into<Operand>) {
        self.branch(condition, target.head, target.uniform);
    }

    pub fn end_loop(&mut self, innermost: Loop) {
        self.end_loop_while(innermost, true);
    }

    /// Closes the loop, which goes round again only if `condition` holds.
    pub fn end_loop_while(&mut self, innermost: Loop, condition: impl Into<Operand>) {
        debug_assert_eq!(self.code.frames.last().map(|frame| frame.end), Some(innermost.exit));
        self.continue_if(innermost, condition);
        self.code.loop_registers.pop();
        self.close();
    }

    /// Ends the threads for which `guard` holds.
    pub fn exit(&mut self, guard: impl Into<Operand>) {
        self.emit(guard, Op::Exit, &[], &[]);
    }

    pub fn trap(&mut self, guard: impl Into<Operand>) {
        self.emit(guard, Op::Trap, &[], &[]);
    }

    pub(super) fn new_label(&mut self) -> u32 {
        self.code.labels += 1;
        self.code.labels - 1
    }

    pub(super) fn branch(&mut self, condition: impl Into<Operand>, target: u32, uniform: bool) {
        self.emit(condition, Op::Bra { target, uniform }, &[], &[]);
    }

    pub(super) fn loop_start(&self) -> usize {
        self.code.frames.last().map_or(0, |frame| frame.loop_start)
    }

    fn open(&mut self, end: u32, uniform: bool, loop_start: usize) {
        self.code.frames.push(Frame { scope: self.code.open_scopes.len() as u32, end, uniform, loop_start });
        self.code.open_scopes.push(true);
    }

    fn close(&mut self) {
        let frame = self.code.frames.pop().expect("nothing is open");
        self.code.open_scopes[frame.scope as usize] = false;
        self.mark(Op::Label(frame.end));
    }
}
