//! Follows a plan into the thread IR.
//!
//! Each role of the plan walks the entry once and emits the ops of its slice. A tile is one operand for each
//! element that a thread holds, in the register order of its layout.

mod addresses;
mod bulk_store;
mod control;
mod convert;
mod debug;
mod flight;
mod hazards;
mod kernel;
mod memory;
mod mma;
mod module_scope;
mod pool;
mod reduce;
mod relay;
mod ring;
mod scan;
mod schedule;
mod shape;
mod shared;
mod team;
mod tensor_map;
mod values;
mod wgmma;

use std::rc::Rc;

use crate::plan::Plan;
use crate::plan::role::Role;
pub(crate) use kernel::kernel;
pub(crate) use module_scope::ModuleScope;
use rustc_hash::FxHashMap;
use tegula_ir::limits::MAX_KERNEL_INSTRUCTIONS;
use tegula_ir::{Diagnostic, Module, Op, OpKind, Region};

use crate::thread::{Builder, GlobalId, Operand};

type Result<T = ()> = std::result::Result<T, Diagnostic>;
/// The elements of a tile that one thread holds.
type Tile = Rc<[Operand]>;
type Globals<'a> = FxHashMap<&'a str, GlobalId>;

/// Emits the code of one role.
struct Lowerer<'a> {
    m: &'a Module,
    plan: &'a Plan<'a>,
    role: &'a Role,
    b: &'a mut Builder,
    globals: &'a Globals<'a>,
    pool: &'a pool::Slot,
    team: team::Team,
    tile_block: [Operand; 3],
    values: values::Values,
    hazards: hazards::Hazards,
    rings: ring::Rings,
    flight: flight::Flight,
    targets: control::Targets,
}

impl Lowerer<'_> {
    fn is_producer(&self) -> bool {
        !std::ptr::eq(self.role, &self.plan.compute)
    }

    /// Emits the ops of `region` up to its terminator.
    fn body(&mut self, region: Region) -> Result {
        let terminator = self.m.terminator(region);
        for op in self.m.ops(region).filter(|&op| op != terminator && self.role.slice.runs(op)) {
            self.locate(op);
            self.await_operands(op);
            self.op(op)?;
            self.after(op)?;
            if self.b.instruction_count() > MAX_KERNEL_INSTRUCTIONS {
                let message = format_args!(
                    "the kernel has grown past {MAX_KERNEL_INSTRUCTIONS} instructions; use smaller tiles or loops"
                );
                return Err(self.m.error(op, message));
            }
        }
        Ok(())
    }

    fn locate(&mut self, op: Op) {
        match self.m.source_position(op) {
            Some(position) => self.b.set_location(&position.file, position.line, position.column),
            None => self.b.clear_location(),
        }
    }

    fn op(&mut self, op: Op) -> Result {
        use OpKind::*;
        let m = self.m;
        match m.kind(op) {
            If => self.if_(op),
            For => self.for_(op),
            Loop => self.loop_(op),
            Reduce => self.reduce(op),
            Scan => self.scan(op),
            Extract => self.extract(op),
            Pack | Unpack if self.role.working.contains_key(&op) => self.merge_pieces(op),
            MmaF | MmaI => self.mma(op),
            LoadPtr | LoadView if self.plan.pipeline.loads.contains_key(&op) => self.staged_load(op),
            LoadPtr | LoadView => self.load(op),
            StoreView if self.plan.bulk_stores.stores.contains_key(&op) => self.bulk_store(op),
            StorePtr | StoreView => self.store(op),
            AtomicCas | AtomicRmw | AtomicRedView => self.atomic(op),
            MultimemLoadReduceView | MultimemReduceView | MultimemStoreView => self.multimem(op),
            MmaFScaled => Err(m.error(op, "scaled products must be expanded before planning")),
            GetIndexSpaceShape | GetTensorShape => self.view_shape(op),
            GetTileBlockId => self.define_scalars(op, &self.tile_block.clone()),
            GetNumTileBlocks => {
                let grid = schedule::grid(self.b, self.plan);
                self.define_scalars(op, &grid)
            }
            GetGlobal => {
                let address = self.b.global_address(self.globals[m.symbol(op)]);
                self.define_scalars(op, &[address])
            }
            Alloca => self.alloca(op),
            Assert => self.assert(op),
            Print => self.print(op),
            GdcWait | GdcLaunchDependents | MemoryFenceAlias => self.ordering_op(op),
            // A view is read where it is used, and a token holds no data.
            _ if !m.results(op).first().is_some_and(|&result| m.is_tile(result)) => Ok(()),
            _ => self.pointwise(op),
        }
    }
}
