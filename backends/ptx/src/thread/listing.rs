//! A kernel as the builder left it, for `tegula compile --emit thread-ir`: its ops by their own names, its registers by
//! their own numbers, and the source line of each run of instructions.

use std::fmt;

use super::print::prefix;
use super::{Inst, Kernel, Op, Operand};

fn name(operand: Operand) -> String {
    match operand {
        Operand::Reg(reg) => format!("{}{}", prefix(reg.class()), reg.index()),
        Operand::Imm(bits) => bits.to_string(),
    }
}

fn list(operands: impl Iterator<Item = Operand>) -> String {
    operands.map(name).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(guard) = self.guard {
            write!(f, "{} {} ", if guard.negated { "unless" } else { "if" }, name(guard.reg.into()))?;
        }
        if !self.dst.is_empty() {
            write!(f, "{} = ", list(self.dst.iter().map(|&reg| reg.into())))?;
        }
        match self.op {
            Op::Ld { access, bits } => write!(f, "Ld({:?}, {:?}, {bits})", access.space, access.order)?,
            Op::St { access, bits } => write!(f, "St({:?}, {:?}, {bits})", access.space, access.order)?,
            op => write!(f, "{op:?}")?,
        }
        if self.src.is_empty() { Ok(()) } else { write!(f, " {}", list(self.src.iter().copied())) }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "kernel `{}`: {:?}", self.name.escape_debug(), self.launch)?;
        for run in self
            .body
            .insts
            .chunk_by(|one, next| one.location.map(|at| at.line) == next.location.map(|at| at.line))
        {
            run[0].location.map_or(Ok(()), |at| writeln!(f, "  // line {}", at.line))?;
            run.iter().try_for_each(|inst| writeln!(f, "  {inst}"))?;
        }
        Ok(())
    }
}
