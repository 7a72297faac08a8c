//! Follows a schedule into the thread IR. It decides nothing: every choice and threshold is the plan's.
//!
//! `kernel.rs` sets a block up and splits its warps into partitions, and `walk.rs` runs each partition's steps. The
//! other files are functions of a [`context::Context`], which holds the partition's tiles, or small structs that own
//! one kind of state. A tile is one operand for each element that a thread holds, in the register order of its layout.

mod addresses;
mod atomics;
mod barriers;
mod byte_operands;
mod carried;
mod context;
mod conversions;
mod copies;
mod counter;
mod debug;
mod elementwise;
mod exchange;
mod first_hit;
mod fold;
mod grid;
mod handover;
mod kernel;
mod late_maps;
mod memory;
mod mma;
mod mma_operands;
mod module_scope;
mod multistage;
mod ops;
mod ordering;
mod parameters;
mod pool;
mod prefetch;
mod products;
mod reduce;
mod scan;
mod short_maps;
mod stages;
mod tensor_maps;
mod threads;
mod tiles;
mod tma;
mod tma_store;
mod transposer;
mod turns;
mod walk;
mod warp_mma;
mod wgmma;
mod windows;

pub(crate) use fold::commutative_op;
pub(crate) use kernel::kernel;
pub(crate) use module_scope::ModuleScope;

type Result<T = ()> = std::result::Result<T, tegula_ir::Diagnostic>;
/// The elements of a tile that one thread holds.
type Tile = std::rc::Rc<[crate::thread::Operand]>;
