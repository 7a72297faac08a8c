//! What a kernel costs, in numbers.

use crate::plan::{self, Plan};
use crate::target::{REGISTER_FILE, Target};
use crate::thread::{Kernel, Pressure};

/// Twice its size: once the assembler spills, it spills about twice as many as it must.
const SPILLED_BYTES_PER_REGISTER: u32 = 8;

/// The instructions that do an MMA, slowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Engine {
    /// No tensor cores.
    MultiplyAdd,
    /// `mma.sync`, by each warp.
    MmaSync,
    /// `wgmma`, by four warps together.
    Wgmma,
}

impl Engine {
    /// As in JSON, C and Python: `multiply-add`, `mma.sync` or `wgmma`.
    pub fn name(self) -> &'static str {
        match self {
            Engine::MultiplyAdd => "multiply-add",
            Engine::MmaSync => "mma.sync",
            Engine::Wgmma => "wgmma",
        }
    }
}

/// What one kernel takes of a GPU.
///
/// The assembler allocates registers, so what follows from them is an estimate. The rest is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Threads in each thread block.
    pub threads: u32,
    /// The warps that compute a tile block, in each of its thread blocks.
    pub warps: u32,
    /// Thread blocks for each tile block.
    pub cluster: u32,
    /// Whether a thread block works through several tile blocks.
    pub persistent: bool,
    /// The registers that a thread needs, as an estimate. Where threads differ, it is one that spills most, or else
    /// one that needs most.
    pub registers: u32,
    /// The registers that this thread may have.
    pub register_limit: u32,
    /// The local memory that this thread needs for the rest, as an estimate; 0 if no spills are expected.
    pub spilled_bytes: u32,
    /// Shared memory in each thread block.
    pub shared_bytes: u32,
    /// The thread blocks that fit a multiprocessor together. The assembler may take more registers than are needed,
    /// and so leave room for fewer, unless the plan counts on this many.
    pub resident: u32,
    /// The iterations of a loop whose loads its pipeline holds, or the fewest of several; 0 if there is no pipeline.
    pub stages: u32,
    /// The slowest that any MMA uses, or `None` if there is no MMA.
    pub engine: Option<Engine>,
}

impl Report {
    pub(super) fn of(plan: &Plan, kernel: &Kernel) -> Report {
        let (launch, pressure) = (&kernel.launch, Pressure::of(kernel));
        let engines = plan.mmas.values().map(|mma| match mma.engine() {
            plan::Engine::Warpgroup => Engine::Wgmma,
            plan::Engine::Warp(_) => Engine::MmaSync,
            plan::Engine::Scalar => Engine::MultiplyAdd,
        });
        let at_launch = kernel.max_registers.unwrap_or(pressure.needed.min(pressure.limit));
        Report {
            threads: launch.threads,
            warps: plan.consumer().warps,
            cluster: launch.cluster,
            persistent: plan.persistent.is_taken(),
            registers: pressure.needed,
            register_limit: pressure.limit,
            spilled_bytes: SPILLED_BYTES_PER_REGISTER * pressure.excess(),
            shared_bytes: launch.shared_bytes,
            resident: resident(plan.request.target, kernel, at_launch),
            stages: plan.stages(),
            engine: engines.min(),
        }
    }

    /// Whether spills are expected.
    pub fn spills(&self) -> bool {
        self.spilled_bytes > 0
    }
}

fn resident(target: &Target, kernel: &Kernel, registers: u32) -> u32 {
    let (limits, launch) = (target.multiprocessors, &kernel.launch);
    // Registers come in eights, and each quarter of a multiprocessor holds whole warps.
    let warps = REGISTER_FILE / 4 / 32 / registers.next_multiple_of(8) * 4;
    ((32 * warps).min(limits.threads) / launch.threads).min(limits.blocks_with(launch.shared_bytes))
}
