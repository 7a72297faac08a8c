//! Loading a module, and running a grid of blocks.

use std::io::Write;
use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use tegula_ir::limits::{DEFAULT_STEP_LIMIT, MAX_GRID_EXTENT, MAX_INTERPRETED_ELEMENTS};
use tegula_ir::{Diagnostic, Entry, Global, Module, Value, Verified};

use crate::block::Block;
use crate::memory::{Buffer, Memory};
use crate::prepare::{Prepared, blocks_interact, peak_elements, prepare};

/// Globals lie from here on, far apart; the caller's buffers lie below, and `alloca`s above.
const GLOBALS: u64 = 1 << 62;
const GLOBAL_SPACING: u64 = 1 << 38;
const ALLOCAS: u64 = 3 << 61;

/// Asking takes longer than a small launch does.
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// Is shown each tile that a block computes, as its elements' bits, to test what analyses claim of it.
pub type Observer<'a> = &'a mut dyn FnMut(Value, &[u64]);

/// How to run a kernel.
#[non_exhaustive]
pub struct Launch<'a> {
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The bits of each parameter; for a pointer, an address in one of the [`Buffer`]s.
    pub arguments: &'a [u64],
    /// Also reports false assumptions, broken promises, the use of undefined values, and races.
    pub check: bool,
    /// The most work for one block: an op takes a few steps, and more for a large tile.
    pub step_limit: u64,
    /// Where `print_tko` writes; nowhere if `None`.
    pub output: Option<&'a mut dyn Write>,
    /// Is shown every defined tile.
    pub observer: Option<Observer<'a>>,
    /// More buffers, which the kernel may only read, each with its address.
    pub read_only: &'a [(u64, &'a [u8])],
    /// Another thread sets it to end the launch with an error.
    pub interrupt: Option<&'a AtomicBool>,
}

impl<'a> Launch<'a> {
    /// A launch without checks or output, and with the default step limit.
    pub fn new(grid: [u32; 3], arguments: &'a [u64]) -> Launch<'a> {
        Launch {
            grid,
            arguments,
            check: false,
            step_limit: DEFAULT_STEP_LIMIT,
            output: None,
            observer: None,
            read_only: &[],
            interrupt: None,
        }
    }
}

/// A loaded module. Its globals keep their contents from one launch to the next.
pub struct Interpreter {
    module: Arc<Verified>,
    prepared: Vec<Prepared>,
    globals: Vec<Vec<u8>>,
}

/// What the blocks of one launch share.
pub(crate) struct Grid<'a> {
    pub module: &'a Module,
    pub prepared: &'a [Prepared],
    pub entry: &'a Entry,
    pub extents: [u32; 3],
    pub arguments: &'a [u64],
    pub step_limit: u64,
    pub interrupt: Option<&'a AtomicBool>,
    pub memory: Memory<'a>,
    pub globals: FxHashMap<&'a str, u64>,
    pub next_alloca: AtomicU64,
    next_block: AtomicU64,
}

fn initial_bytes(module: &Module, global: &Global) -> Vec<u8> {
    let (ty, count) = (global.value.element(), module.type_data(global.ty).shape()[0]);
    let element = |index| if index < count { global.value.bits(index) } else { 0 };
    if ty.bits() == 4 {
        return (0..count.div_ceil(2)).map(|i| (element(2 * i) | element(2 * i + 1) << 4) as u8).collect();
    }
    (0..count).flat_map(|index| element(index).to_le_bytes().into_iter().take(ty.bytes())).collect()
}

impl Interpreter {
    /// Loads a module, and fills its globals.
    pub fn new(module: Arc<Verified>) -> Interpreter {
        let globals = module.globals().iter().map(|global| initial_bytes(&module, global)).collect();
        Interpreter { prepared: prepare(&module), module, globals }
    }

    /// Runs the kernel named `entry` to its end.
    ///
    /// Blocks run on several threads, unless the kernel prints, has atomic accesses or is being checked: then they
    /// run in order, x fastest. Either way the error is that of the first block to have one.
    pub fn launch(
        &mut self,
        entry: &str,
        launch: Launch<'_>,
        buffers: Vec<Buffer<'_>>,
    ) -> Result<(), Diagnostic> {
        let module = &**self.module;
        let entry = module.entry(entry).ok_or_else(|| {
            Diagnostic::new(format_args!("the module has no kernel named `{}`", entry.escape_debug()))
        })?;
        let blocks = validate(module, entry, &launch, &buffers)?;
        let (peak, peak_op) = peak_elements(module, &self.prepared, entry.body);
        if peak > MAX_INTERPRETED_ELEMENTS {
            let problem = format!(
                "{peak} tile elements are alive here; the interpreter holds {MAX_INTERPRETED_ELEMENTS}"
            );
            return Err(module.error(peak_op, problem));
        }
        let in_order = launch.check || launch.observer.is_some() || blocks_interact(module, entry.body);
        // A memory op briefly needs several times its tile.
        let threads =
            if in_order || blocks == 1 { 1 } else { CORES.min(MAX_INTERPRETED_ELEMENTS / (4 * peak).max(1)) };

        let addressed = || (0..).map(|index| GLOBALS + index * GLOBAL_SPACING).zip(module.globals());
        let mut memory = Memory::default();
        buffers.into_iter().for_each(|buffer| memory.add(buffer.address, buffer.bytes));
        launch
            .read_only
            .iter()
            .for_each(|&(address, bytes)| memory.add_read_only(address, bytes, "a read-only array"));
        for ((address, global), bytes) in addressed().zip(&mut self.globals) {
            if global.constant {
                memory.add_read_only(address, bytes, "a constant global");
            } else {
                memory.add(address, bytes);
            }
        }
        let grid = Grid {
            module,
            prepared: &self.prepared,
            entry,
            extents: launch.grid,
            arguments: launch.arguments,
            step_limit: launch.step_limit,
            interrupt: launch.interrupt,
            memory,
            globals: addressed().map(|(address, global)| (&*global.name, address)).collect(),
            next_alloca: AtomicU64::new(ALLOCAS),
            next_block: AtomicU64::new(0),
        };
        let first_error = std::thread::scope(|scope| {
            // A thread that cannot be started leaves its share to the others.
            let spawn = |_| {
                std::thread::Builder::new().spawn_scoped(scope, || grid.work(Block::new(&grid), blocks)).ok()
            };
            let others: Vec<_> = (1..blocks.min(threads as u64)).filter_map(spawn).collect();
            let mut block = Block::new(&grid);
            block.races = launch.check.then(crate::races::Races::new);
            block.output = launch.output.map(|output| output as _);
            block.observer = launch.observer.map(|observer| observer as _);
            let own = grid.work(block, blocks);
            let others = others
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|e| std::panic::resume_unwind(e)));
            others.chain([own]).filter_map(Result::err).min_by_key(|(index, _)| *index)
        });
        first_error.map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// Gives the number of blocks.
fn validate(
    module: &Module,
    entry: &Entry,
    launch: &Launch<'_>,
    buffers: &[Buffer<'_>],
) -> Result<u64, Diagnostic> {
    module.check_runnable(entry)?;
    let (wanted, given) = (module.args(entry.body).len(), launch.arguments.len());
    if wanted != given {
        return Err(module.entry_error(entry, format_args!("takes {wanted} arguments, not {given}")));
    }
    let mut addresses =
        buffers.iter().map(|buffer| buffer.address).chain(launch.read_only.iter().map(|lent| lent.0));
    if let Some(address) = addresses.find(|&address| address >= GLOBALS) {
        return Err(Diagnostic::new(format_args!("a buffer cannot start at address {address:#x}")));
    }
    let blocks = launch.grid.iter().try_fold(1i64, |blocks, &extent| {
        blocks.checked_mul(extent.into()).filter(|_| extent <= MAX_GRID_EXTENT)
    });
    blocks
        .map(i64::cast_unsigned)
        .ok_or_else(|| Diagnostic::new(format_args!("the grid {:?} is too large", launch.grid)))
}

impl Grid<'_> {
    /// Runs blocks until none is left, or gives the number of one that failed.
    fn work(&self, mut block: Block<'_>, blocks: u64) -> Result<(), (u64, Diagnostic)> {
        let [width, height, _] = self.extents.map(u64::from);
        loop {
            let index = self.next_block.fetch_add(1, Relaxed);
            if index >= blocks {
                return Ok(());
            }
            let id = [index % width, index / width % height, index / width / height].map(|id| id as u32);
            if let Err(error) = block.run(id) {
                self.next_block.store(blocks, Relaxed);
                return Err((index, error));
            }
        }
    }
}
