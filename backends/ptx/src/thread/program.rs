//! Programs, kernels and instruction lists.

use smallvec::SmallVec;
use tegula_passes::target::Arch;

use super::{AtomOp, Op, Operand, Reg, Ty};
use crate::launch::LaunchSpec;
use crate::target::Target;

/// One PTX module, whose text [`Program::ptx`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Program {
    /// The architecture that it is for.
    pub arch: Arch,
    #[doc(hidden)]
    pub target: Target,
    /// One for each entry, in the module's order.
    #[doc(hidden)]
    pub kernels: Vec<Kernel>,
    #[doc(hidden)]
    pub functions: Vec<Function>,
    #[doc(hidden)]
    pub globals: Vec<Global>,
    /// The source files that [`Location`]s refer to.
    #[doc(hidden)]
    pub files: Vec<String>,
    /// Whether the text carries source locations.
    #[doc(hidden)]
    pub lineinfo: bool,
}

#[doc(hidden)]
impl Program {
    pub fn new(target: Target) -> Program {
        Program {
            arch: target.arch,
            target,
            kernels: vec![],
            functions: vec![],
            globals: vec![],
            files: vec![],
            lineinfo: false,
        }
    }

    pub fn add_global(&mut self, global: Global) -> GlobalId {
        self.globals.push(global);
        GlobalId(self.globals.len() as u32 - 1)
    }

    /// The kernel with this name in the tile IR.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }
}

/// An index into [`Program::globals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GlobalId(pub u32);

/// A variable in global memory.
#[derive(Clone, Debug)]
pub struct Global {
    /// The identifier under which the host can find it; `None` keeps it private.
    pub visible_as: Option<String>,
    pub size: u64,
    pub align: u32,
    /// The first bytes; the rest are zero.
    pub init: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    /// The name in the tile IR. The driver knows it as [`Kernel::symbol`].
    pub name: String,
    pub(crate) symbol: String,
    /// Its shared arena is aligned to 1,024 bytes.
    pub launch: LaunchSpec,
    /// `.maxnreg`.
    pub max_registers: Option<u32>,
    /// `.minnctapersm`.
    pub min_blocks_per_sm: Option<u32>,
    /// The size of each thread's local arena, which is aligned to 16 bytes.
    pub local_bytes: u32,
    pub body: Body,
}

impl Kernel {
    /// The name in PTX: the same, unless that is no PTX identifier.
    pub fn symbol(&self) -> String {
        self.symbol.clone()
    }
}

/// A pure subroutine, for code too long to repeat for each element.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: &'static str,
    pub params: Vec<Reg>,
    pub result: Reg,
    pub body: Body,
}

/// Instructions in order. Running off the end returns.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub insts: Vec<Inst>,
    /// One more than the highest register index.
    pub registers: u32,
    /// One more than the highest label.
    pub labels: u32,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub dst: SmallVec<[Reg; 4]>,
    pub src: SmallVec<[Operand; 3]>,
    pub guard: Option<Guard>,
    pub location: Option<Location>,
}

impl Inst {
    /// Whether it is a `multimem.ld_reduce` of 16-bit floats, which would otherwise round after each device's copy.
    pub(super) fn sums_copies_in_f32(&self) -> bool {
        matches!(self.op, Op::Multimem { op: AtomOp::Add, ty: Ty::F16x2 | Ty::BF16x2, .. })
            && !self.dst.is_empty()
    }

    /// The registers that the instruction reads, its guard included.
    pub fn reads(&self) -> impl Iterator<Item = Reg> + '_ {
        let updated = if matches!(self.op, Op::Wgmma(_)) { &self.dst[..] } else { &[] };
        let sources = self.src.iter().filter_map(|operand| operand.as_reg());
        sources.chain(self.guard.map(|guard| guard.reg)).chain(updated.iter().copied())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub reg: Reg,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// An index into [`Program::files`].
    pub file: u32,
    pub line: u32,
    pub column: u32,
}
