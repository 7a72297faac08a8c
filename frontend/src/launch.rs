//! Tracing, compiling and launching a kernel.

use std::hash::{Hash, Hasher};
use std::panic::Location;

use tegula_ir::{Diagnostic, Hints, SourcePosition, Value, Verified};
use tegula_passes::layout::Layout;
use tegula_runtime::{Arch, Arg, Compiled, Error, ErrorKind, Jit, Kernel, Options};

use crate::arguments::{Arguments, Declared};
use crate::trace;

/// What a kernel's attribute says.
#[doc(hidden)]
#[derive(Clone, Copy, Hash)]
pub struct Definition {
    pub name: &'static str,
    pub place: &'static Location<'static>,
    /// By architecture and name.
    pub hints: &'static [(&'static str, &'static str, i32)],
    pub max_divisibility: u64,
    pub unchecked_accesses: bool,
    pub print_ir: bool,
}

impl Definition {
    #[doc(hidden)]
    #[track_caller]
    pub const fn named(name: &'static str) -> Definition {
        Definition {
            name,
            place: Location::caller(),
            hints: &[],
            max_divisibility: 16,
            unchecked_accesses: false,
            print_ir: false,
        }
    }
}

/// A kernel with its arguments, which is what calling a [`kernel`](crate::kernel) gives.
#[must_use = "a kernel does nothing until `launch` is called"]
pub struct Launch<'a> {
    definition: Definition,
    arguments: Arguments<'a>,
    body: Box<dyn FnOnce(&mut Declared) + 'a>,
    /// The address of the code of `body`, which stands for the kernel and its generic arguments.
    instance: usize,
    caller: &'static Location<'static>,
    grid: Option<[u32; 3]>,
    grid_is_constant: bool,
    overrides: Vec<(&'static str, i32)>,
}

impl std::fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Launch").field("kernel", &self.definition.name).finish_non_exhaustive()
    }
}

/// A traced kernel.
#[derive(Clone, Debug)]
pub struct Traced {
    /// Its module, with one entry.
    pub module: Verified,
    pins: Vec<(Value, Layout)>,
}

impl Traced {
    /// `options`, with the layouts that the kernel [pins](crate::Tile::pin), which are no part of the module.
    pub fn pinned(&self, options: Options) -> Options {
        self.pins.iter().fold(options, |options, &(tile, layout)| options.with_pin(tile, layout))
    }
}

/// A loaded kernel with its grid and arguments, to be launched any number of times at the least cost.
#[derive(Debug)]
pub struct Prepared<'a> {
    kernel: Kernel,
    grid: [u32; 3],
    arguments: Vec<Arg<'a>>,
    caller: &'static Location<'static>,
}

impl Prepared<'_> {
    /// Runs it. On a GPU this only queues it.
    #[allow(unsafe_code)]
    pub fn launch(&self) -> Result<(), Error> {
        // SAFETY: the kernel was traced for these arguments, and checks its indices unless its author vouched for them.
        unsafe { self.kernel.launch(self.grid, &self.arguments) }.map_err(|error| placed(error, self.caller))
    }

    /// The grid that it runs on.
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }
}

/// `error`, at `caller` unless it has a line of its own.
fn placed(error: Error, caller: &Location) -> Error {
    match error.diagnostic().place().source {
        Some(_) => error,
        None => Error::of(error.kind(), error.diagnostic().clone().at(SourcePosition::from(caller))),
    }
}

/// Keeps every byte, so that equal keys mean equal values.
struct Exactly(Vec<u8>);

impl Hasher for Exactly {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl<'a> Launch<'a> {
    #[doc(hidden)]
    #[track_caller]
    pub fn new<F: FnOnce(&mut Declared) + 'a>(
        definition: Definition,
        arguments: Arguments<'a>,
        body: F,
    ) -> Self {
        // Two instances share an address only if the linker found that they do the same.
        fn call<F: FnOnce(&mut Declared)>(body: F, declared: &mut Declared) {
            body(declared);
        }
        let (instance, caller) = (call::<F> as fn(F, &mut Declared) as usize, Location::caller());
        Launch {
            definition,
            arguments,
            body: Box::new(body),
            instance,
            caller,
            grid: None,
            grid_is_constant: false,
            overrides: vec![],
        }
    }

    /// The grid. A kernel with an [`Out`](crate::Out) needs none: it has a block for each tile, along x.
    pub fn grid(self, grid: [u32; 3]) -> Self {
        Launch { grid: Some(grid), ..self }
    }

    /// Compiles the grid in, be it given or inferred: block counts become constants, and block ids are bounded.
    pub fn const_grid(self) -> Self {
        Launch { grid_is_constant: true, ..self }
    }

    fn hint(mut self, name: &'static str, value: u8) -> Self {
        self.overrides.push((name, value.into()));
        self
    }

    /// Overrides the kernel's hint of how many blocks should share a multiprocessor.
    pub fn occupancy(self, blocks: u8) -> Self {
        self.hint("occupancy", blocks)
    }

    /// Overrides the kernel's hint of how many thread blocks a tile block should span.
    pub fn num_cta_in_cga(self, blocks: u8) -> Self {
        self.hint("num_cta_in_cga", blocks)
    }

    /// Overrides the kernel's hint of how many warps should compute.
    pub fn num_worker_warps_per_cta(self, warps: u8) -> Self {
        self.hint("num_worker_warps_per_cta", warps)
    }

    /// Overrides the largest divisor that the kernel is specialised on. A lower one makes fewer variants.
    pub fn max_divisibility(mut self, divisor: u64) -> Self {
        self.definition.max_divisibility = divisor;
        self
    }

    /// Prints the module to standard error whenever it is traced.
    pub fn print_ir(mut self) -> Self {
        self.definition.print_ir = true;
        self
    }

    fn mistake(&self, problem: impl std::fmt::Display) -> Error {
        let error = Diagnostic::new(format_args!("kernel `{}`: {problem}", self.definition.name));
        Error::of(ErrorKind::Argument, error.at(SourcePosition::from(self.caller)))
    }

    /// Checks the arguments, and settles the grid and the divisors.
    fn validate(&mut self) -> Result<(), Error> {
        let cap = self.definition.max_divisibility;
        if let Some(mistake) = &self.arguments.mistake {
            return Err(self.mistake(mistake));
        }
        if !cap.is_power_of_two() {
            return Err(self.mistake(format_args!("`max_divisibility` must be a power of two, not {cap}")));
        }
        for &(name, tiles) in &self.arguments.outputs {
            let needed = [u32::try_from(tiles).unwrap_or(u32::MAX), 1, 1];
            if let Some(grid) = self.grid.replace(needed).filter(|&grid| grid != needed) {
                return Err(self
                    .mistake(format_args!("the tiles of `{name}` need the grid {needed:?}, not {grid:?}")));
            }
        }
        self.arguments
            .signature
            .parameters
            .iter_mut()
            .for_each(|parameter| parameter.divisor = parameter.divisor.min(cap));
        Ok(())
    }

    fn settled_grid(&self) -> Result<[u32; 3], Error> {
        self.grid.ok_or_else(|| self.mistake("it has no `Out` to infer a grid from, so call `grid`"))
    }

    fn hints(&self) -> Hints {
        let mut hints = Hints::default();
        for &(arch, name, value) in self.definition.hints {
            hints = hints.with(arch, name, value);
        }
        for arch in self.definition.hints.iter().map(|hint| hint.0).chain(["default"]) {
            hints = self.overrides.iter().fold(hints, |hints, &(name, value)| hints.with(arch, name, value));
        }
        hints
    }

    /// The module for these arguments, which are only looked at: they may be on any device.
    pub fn trace(mut self) -> Result<Traced, Error> {
        self.validate()?;
        let grid = self.grid_is_constant.then(|| self.settled_grid()).transpose()?;
        let (Definition { name, place, .. }, hints) = (self.definition, self.hints());
        let trace = trace::record(|| {
            let declared = trace::with_at(place, |t| {
                (t.grid, t.checks_bounds) = (grid, !self.definition.unchecked_accesses);
                let declared = self.arguments.signature.declare(t, name)?;
                t.b.set_kernel_hints(hints).map(|()| declared)
            });
            (self.body)(&mut declared.unwrap_or_default());
            trace::with_at(place, |t| t.b.end_kernel());
        })?;
        let mut module = trace.b.into_module();
        let body = module.entries()[0].body;
        trace::sweep(&mut module, body, &trace.pins);
        if self.definition.print_ir {
            eprintln!("{module}");
        }
        Ok(Traced { module: module.verify()?, pins: trace.pins })
    }

    /// PTX for any architecture, with no GPU.
    pub fn compile(self, arch: Arch) -> Result<Compiled, Error> {
        let traced = self.trace()?;
        Compiled::new(&traced.module, &traced.pinned(Options::new(arch)))
    }

    /// Loads the kernel without running it. It is traced only if `jit` has not seen arguments like these, or if
    /// a compile-time argument, such as a closure that captures something, cannot be compared.
    pub fn prepare(mut self, jit: &Jit) -> Result<Prepared<'a>, Error> {
        self.validate()?;
        let (grid, caller, arguments) =
            (self.settled_grid()?, self.caller, std::mem::take(&mut self.arguments.values));
        let (mut key, must_trace) = (Exactly(vec![]), self.arguments.must_trace);
        // Kernels with one body may share `instance` and still differ in their attributes.
        let definition = (self.instance, self.definition);
        (definition, &self.arguments.signature, self.grid_is_constant.then_some(grid), &self.overrides)
            .hash(&mut key);
        let load = || {
            let traced = self.trace()?;
            jit.clone().with_options(traced.pinned(jit.options().clone())).load(&traced.module)
        };
        let library = if must_trace { load() } else { jit.load_named(&key.0, load) };
        let kernel =
            library.and_then(|library| library.only_kernel()).map_err(|error| placed(error, caller))?;
        Ok(Prepared { kernel, grid, arguments, caller })
    }

    /// Runs the kernel on the device of `jit`. On a GPU this only queues it.
    pub fn launch(self, jit: &Jit) -> Result<(), Error> {
        self.prepare(jit)?.launch()
    }
}
