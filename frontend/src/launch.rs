//! Tracing, compiling and launching a kernel.

use std::panic::Location;

use tegula_ir::{Diagnostic, Hints, SourcePosition, Value, Verified};
use tegula_passes::layout::Layout;
use tegula_runtime::encoded::Encoded;
use tegula_runtime::{Arch, Compiled, Device, Error, ErrorKind, Jit, Options, Overrides};

use crate::arguments::Arguments;
use crate::guards::{self, Guard};
use crate::signature::Declared;
use crate::{Constant, Prepared, trace};

/// What a kernel's attribute says.
#[doc(hidden)]
#[derive(Clone, Copy)]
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

type Body<'a> = Box<dyn FnOnce(&mut Declared) + 'a>;

/// A kernel with its arguments, which is what calling a [`kernel`](crate::kernel) gives.
#[must_use = "a kernel does nothing until `launch` is called"]
pub struct Launch<'a> {
    definition: Definition,
    arguments: Arguments<'a>,
    /// Taken when it is traced.
    body: Option<Body<'a>>,
    /// The address of the code of `body`, which stands for the kernel and its generic arguments.
    instance: usize,
    caller: &'static Location<'static>,
    grid: Option<[u32; 3]>,
    grid_is_constant: bool,
    is_dependent: bool,
    hints: Vec<(&'static str, i32)>,
    overrides: Overrides,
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
    overrides: Overrides,
}

impl Traced {
    /// `options`, with the layouts that the kernel [pins](crate::Tile::pin) and the launch's
    /// [overrides](Launch::overrides), which are no part of the module.
    pub fn pinned(&self, mut options: Options) -> Options {
        options.overrides = self.overrides.or(options.overrides);
        self.pins.iter().fold(options, |options, &(tile, layout)| options.with_pin(tile, layout))
    }
}

/// `error`, at `caller` unless it has a line of its own.
pub(crate) fn placed(error: Error, caller: &Location) -> Error {
    match error.diagnostic().place().source {
        Some(_) => error,
        None => Error::of(error.kind(), error.diagnostic().clone().at(SourcePosition::from(caller))),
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
            body: Some(Box::new(body)),
            instance,
            caller,
            grid: None,
            grid_is_constant: false,
            is_dependent: false,
            hints: vec![],
            overrides: Overrides::default(),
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

    /// Asks for programmatic dependent launch: the kernel may start while those before it on the stream still run, and
    /// waits for them in [`wait_for_prerequisites`](crate::wait_for_prerequisites). That hides the time that it takes to
    /// start, and the loads that it makes before the wait.
    ///
    /// It has no effect before sm_90 or CUDA 12.3, nor on `cpu` and `emu`, nor on a kernel that has no such wait.
    ///
    /// # Safety
    /// Every block must reach the wait. Before it, the kernel may only read, and only what no unfinished kernel writes.
    #[allow(unsafe_code, reason = "declares an obligation")]
    pub unsafe fn dependent(self) -> Self {
        Launch { is_dependent: true, ..self }
    }

    fn hint(mut self, name: &'static str, value: u8) -> Self {
        self.hints.push((name, value.into()));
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

    /// Replaces choices of the planner, which a hint only advises. These go before the JIT's own.
    pub fn overrides(self, overrides: Overrides) -> Self {
        Launch { overrides, ..self }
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

    /// Says that `key` tells apart the compile-time arguments that tegula cannot compare, such as the numbers that a
    /// closure captures. A launch like an earlier one, with an equal key, is then not traced again.
    pub fn keyed<K: Constant>(mut self, key: K) -> Self {
        let constants = &mut self.arguments.signature.constants;
        constants.extend(std::any::type_name::<K>().as_bytes());
        key.identify(constants);
        self.arguments.must_trace = false;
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
        for parameter in &mut self.arguments.signature.parameters {
            parameter.divisor = u64::from(parameter.divisor).min(cap) as u8;
        }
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
            hints = self.hints.iter().fold(hints, |hints, &(name, value)| hints.with(arch, name, value));
        }
        hints
    }

    /// The module for these arguments, which are only looked at: they may be on any device.
    pub fn trace(mut self) -> Result<Traced, Error> {
        self.validate()?;
        let body = self.body.take();
        Ok(self.record(body)?.0)
    }

    fn record(&self, body: Option<Body<'_>>) -> Result<(Traced, Vec<Guard>), Error> {
        let body = body.expect("a launch is traced at most once");
        let grid = self.grid_is_constant.then(|| self.settled_grid()).transpose()?;
        let (Definition { name, place, .. }, hints) = (self.definition, self.hints());
        let trace = trace::record(|| {
            let declared = trace::with_at(place, |t| {
                (t.grid, t.checks_bounds) = (grid, !self.definition.unchecked_accesses);
                t.guards.arguments.clone_from(&self.arguments.bits);
                let declared = self.arguments.signature.declare(t, name)?;
                t.b.set_kernel_hints(hints).map(|()| declared)
            });
            body(&mut declared.unwrap_or_default());
            trace::with_at(place, |t| t.b.end_kernel());
        })?;
        let mut module = trace.b.into_module();
        let body = module.entries()[0].body;
        trace::sweep(&mut module, body, &trace.pins);
        if self.definition.print_ir {
            eprintln!("{module}");
        }
        Ok((
            Traced { module: module.verify()?, pins: trace.pins, overrides: self.overrides },
            trace.guards.noted,
        ))
    }

    /// PTX for any architecture, with no GPU.
    pub fn compile(self, arch: Arch) -> Result<Compiled, Error> {
        let traced = self.trace()?;
        Compiled::new(&traced.module, &traced.pinned(Options::new(arch)))
    }

    /// Bytes that tell this kernel and signature from all others in the process.
    fn key(&self, grid: [u32; 3]) -> Vec<u8> {
        let Definition { name, place, hints, unchecked_accesses, print_ir, max_divisibility: _ } =
            self.definition;
        let mut key = Vec::with_capacity(256);
        // Kernels with one body may share `instance` and still differ in their attributes. Constants at one address are equal.
        let addresses =
            [self.instance, std::ptr::from_ref(place).addr(), name.as_ptr().addr(), hints.as_ptr().addr()];
        for word in addresses.into_iter().chain([name.len(), hints.len(), self.hints.len()]) {
            key.extend(word.to_le_bytes());
        }
        for (name, value) in &self.hints {
            name.identify(&mut key);
            value.identify(&mut key);
        }
        let is_overridden = self.overrides != Overrides::default();
        key.extend([unchecked_accesses, print_ir, self.grid_is_constant, is_overridden].map(u8::from));
        if is_overridden {
            self.overrides.to_string().as_bytes().identify(&mut key);
        }
        if self.grid_is_constant {
            grid.identify(&mut key);
        }
        self.arguments.signature.identify(&mut key);
        key
    }

    /// Checks the launch for `device`, and gives `then` the variant's name, a way to make its module, and the arguments.
    fn resolve<T>(
        &mut self,
        jit: &Jit,
        device: &Device,
        then: impl FnOnce(
            Option<&[u8]>,
            &mut dyn FnMut() -> Result<(Verified, Options), Error>,
            Encoded<'_, 'a>,
        ) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.validate()?;
        let (grid, mut body, mut traced) = (self.settled_grid()?, self.body.take(), None);
        let Arguments { bits, memory, names, must_trace, .. } = &self.arguments;
        if let Some((name, _)) = names.iter().zip(memory).find(|(_, (memory, _))| !memory.is_on(device)) {
            return Err(
                self.mistake(format_args!("argument `{name}`: it was not made on this device ({device})"))
            );
        }
        let mut key = (!must_trace).then(|| self.key(grid));
        if let Some(key) = &mut key
            && !guards::add_outcomes(key, bits)
        {
            let (module, guards) = self.record(body.take())?;
            guards::remember(key, &guards, bits);
            traced = Some(module);
        }
        let mut build = || {
            let traced =
                traced.take().map_or_else(|| self.record(body.take()).map(|recorded| recorded.0), Ok)?;
            let options = traced.pinned(jit.options().clone());
            Ok((traced.module, options))
        };
        then(
            key.as_deref(),
            &mut build,
            Encoded { grid, arguments: bits, memory, is_dependent: self.is_dependent },
        )
        .map_err(|error| placed(error, self.caller))
    }

    /// Runs the kernel on the device of `jit`. On a GPU this only queues it.
    ///
    /// It is traced only if `jit` has not seen arguments like these, or if a compile-time argument cannot be compared:
    /// see [`Launch::keyed`].
    pub fn launch(mut self, jit: &Jit) -> Result<(), Error> {
        self.run(jit, jit.device())
    }

    /// Like [`Launch::launch`], on another stream of the same device.
    pub fn launch_on(mut self, jit: &Jit, device: &Device) -> Result<(), Error> {
        self.run(jit, device)
    }

    #[allow(unsafe_code)]
    fn run(&mut self, jit: &Jit, device: &Device) -> Result<(), Error> {
        // SAFETY: the name stands for all that the trace depends on, and so for what the kernel assumes. The kernel
        // checks its indices, unless its author vouched for them, and borrows keep its outputs apart from all else.
        self.resolve(jit, device, |name, build, launch| unsafe {
            jit.launch_encoded(device, name, build, launch)
        })
    }

    /// Loads the kernel without running it. The result keeps the tensors alive, and borrows nothing.
    pub fn prepare(self, jit: &Jit) -> Result<Prepared<'static>, Error> {
        let Prepared { bound, caller } = self.prepare_borrowed(jit)?;
        Ok(Prepared { bound: bound.into_owned().map_err(|error| placed(error, caller))?, caller })
    }

    /// [`Launch::prepare`] for arguments among which are `cudarc` slices. The result goes on borrowing them all.
    #[allow(unsafe_code)]
    pub fn prepare_borrowed(mut self, jit: &Jit) -> Result<Prepared<'a>, Error> {
        // SAFETY: as in `run`.
        let bound = self.resolve(jit, jit.device(), |name, build, launch| unsafe {
            jit.bind_encoded(name, build, launch)
        })?;
        Ok(Prepared { bound, caller: self.caller })
    }
}
