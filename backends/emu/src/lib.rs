//! Runs tegula's GPU code on the CPU, thread by thread, and reports races.
//!
//! It executes the very instructions that become PTX, a warp at a time, one tile block after another.
//! Asynchronous work counts as in flight from its issue until a thread has waited for it, and only for
//! the threads that are ordered after that wait: the latest that it may legally complete. So a missing
//! barrier, wait or fence is reported whatever order the warps happen to run in.
//!
//! The thread IR is not public API, so neither is this crate: use it through `tegula-runtime`.

mod alu;
mod barrier;
mod clock;
mod copies;
mod driver_calls;
mod fault;
mod machine;
mod matrix;
mod mbarrier;
mod memory;
mod shadow;
mod tensor_map;
mod warp;
mod wgmma;

use std::io::Write;

use tegula_ir::Diagnostic;
use tegula_ptx::thread::{Kernel, Program};

/// The variables of a loaded program, which keep their values between launches.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Globals(Vec<Vec<u8>>);

impl Globals {
    /// The variables of `program`, with their initial values.
    pub fn new(program: &Program) -> Globals {
        let initial = |global: &tegula_ptx::thread::Global| {
            let mut bytes = vec![0; global.size as usize];
            bytes.iter_mut().zip(&global.init).for_each(|(byte, &value)| *byte = value);
            bytes
        };
        Globals(program.globals.iter().map(initial).collect())
    }

    /// The bytes of each variable, in the program's order.
    pub fn bytes(&self) -> &[Vec<u8>] {
        &self.0
    }
}

/// Runs `kernel`, one of `program`'s, over a grid of tile blocks.
///
/// `args` are the parameters' bits. `memory` lists the buffers with their addresses, which must lie
/// below 2^61. What the kernel prints goes to `output`.
#[doc(hidden)]
pub fn launch(
    program: &Program,
    kernel: &Kernel,
    globals: &mut Globals,
    grid: [u32; 3],
    args: &[u64],
    memory: &mut [(u64, &mut [u8])],
    output: &mut dyn Write,
) -> Result<(), Diagnostic> {
    let refuse = |cause: String| Err(Diagnostic::new(format_args!("kernel `{}` {cause}", kernel.name)));
    if args.len() != kernel.params.len() {
        return refuse(format!("takes {} arguments, not {}", kernel.params.len(), args.len()));
    }
    if !(32..=1024).contains(&kernel.threads) || !kernel.threads.is_multiple_of(32) {
        return refuse(format!("has {} threads, which is not 1 to 32 whole warps", kernel.threads));
    }
    if !(1..=16).contains(&kernel.cluster) || kernel.shared_bytes > program.target.shared_bytes {
        return refuse(format!("needs more shared memory or a larger cluster than {} has", program.arch));
    }
    let variables =
        globals.0.iter_mut().enumerate().map(|(index, bytes)| (memory::global_base(index), &mut bytes[..]));
    let buffers = memory.iter_mut().map(|(base, bytes)| (*base, &mut **bytes));
    let memory = memory::GlobalMemory::new(buffers.chain(variables).collect());
    machine::run_grid(program, kernel, grid, args, memory, output)
}
