//! Loading a module, and running a grid of blocks.

use std::io::Write;
use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use tegula_ir::limits::{DEFAULT_STEP_LIMIT, MAX_GRID_EXTENT, MAX_INTERPRETED_ELEMENTS};
use tegula_ir::{Diagnostic, Entry, Global, Module, Value, Verified};

use crate::block::Block;
use crate::memory::{Buffer, Memory};
use crate::prepare::{Prepared, blocks_interact, may_wait, peak_elements, prepare};
use crate::races::Races;
use crate::turns::MAX_RESIDENT_BLOCKS;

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
    blocks: u64,
    next_block: AtomicU64,
    /// Whether one block runs at a time.
    in_order: bool,
    /// The first error, with the number of its block.
    failure: Mutex<Option<(u64, Diagnostic)>>,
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
    /// run in order, x fastest, and one that waits lets later ones run. Either way the error is that of the first block to have one.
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
        let blocks_that_fit = MAX_INTERPRETED_ELEMENTS / (4 * peak).max(1);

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
            blocks,
            next_block: AtomicU64::new(0),
            in_order,
            failure: Mutex::new(None),
        };
        let (races, output) =
            (launch.check.then(|| Box::new(Races::new())), launch.output.map(|output| output as _));
        if blocks > 1 && launch.observer.is_none() && may_wait(module, entry.body) {
            grid.run_in_turns(races, output, (4 * blocks_that_fit).clamp(2, MAX_RESIDENT_BLOCKS));
        } else {
            let threads = if in_order { 1 } else { CORES.min(blocks_that_fit) };
            std::thread::scope(|scope| {
                for _ in 1..blocks.min(threads as u64) {
                    // A thread that cannot be started leaves its share to the others.
                    let _ =
                        std::thread::Builder::new().spawn_scoped(scope, || grid.work(&mut Block::new(&grid)));
                }
                let mut block = Block::new(&grid);
                (block.races, block.output) = (races, output);
                block.observer = launch.observer.map(|observer| observer as _);
                grid.work(&mut block);
            });
        }
        let failure = grid.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        failure.map_or(Ok(()), |(_, error)| Err(error))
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
    /// Runs blocks until none is left, or until one fails. Gives whether all went well.
    pub(crate) fn work(&self, block: &mut Block<'_>) -> bool {
        let [width, height, _] = self.extents.map(u64::from);
        loop {
            let index = self.next_block.fetch_add(1, Relaxed);
            if index >= self.blocks {
                return true;
            }
            let id = [index % width, index / width % height, index / width / height].map(|id| id as u32);
            if let Err(error) = block.run(id) {
                self.fail(index, error);
                return false;
            }
        }
    }

    pub(crate) fn has_unstarted_blocks(&self) -> bool {
        self.next_block.load(Relaxed) < self.blocks
    }

    /// Notes that the block with this number has failed, and lets no other start.
    pub(crate) fn fail(&self, index: u64, error: Diagnostic) {
        self.next_block.store(self.blocks, Relaxed);
        let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        if failure.as_ref().is_none_or(|(known, _)| !self.in_order && index < *known) {
            *failure = Some((index, error));
        }
    }
}
