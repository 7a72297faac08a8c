//! Loaded modules, and launching their kernels.

use std::fmt;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;
use tegula_cpu::Interpreter;
use tegula_cuda::{Function, LaunchShape};
use tegula_ir::limits::MAX_GRID_EXTENT;
use tegula_ir::{Diagnostic, Verified};
use tegula_ptx::thread::Program;

use crate::device::Backend;
use crate::signature::parameters;
use crate::{Arg, Compiled, Device, Error, ErrorKind, Options, Parameter, lock};

/// CUDA's limit on a grid's y and z. Every device keeps to it, so that a launch tried on one works on all.
const MAX_GRID_HEIGHT: u32 = 65_535;

#[derive(Clone)]
enum Code {
    Cpu(Arc<Mutex<Interpreter>>),
    Emu(Arc<(Program, Mutex<tegula_emu::Globals>)>),
    Cuda(Function),
}

/// A module loaded on a device. Its kernels share its globals, which keep their contents between launches.
#[derive(Clone, Debug)]
pub struct Library {
    kernels: Arc<[Kernel]>,
}

/// A kernel that is ready to launch, any number of times and from any thread. Clones are cheap.
#[derive(Clone)]
pub struct Kernel {
    device: Device,
    name: Arc<str>,
    parameters: Arc<[Parameter]>,
    code: Code,
}

impl Device {
    /// Compiles and loads a module, with no cache. [`Jit`](crate::Jit) adds one.
    pub fn load(&self, module: &Verified, options: &Options) -> Result<Library, Error> {
        self.load_shared(Arc::new(module.clone()), options)
    }

    pub(crate) fn load_shared(&self, module: Arc<Verified>, options: &Options) -> Result<Library, Error> {
        let code = match &self.backend {
            Backend::Cpu(..) => Code::Cpu(Arc::new(Mutex::new(Interpreter::new(module.clone())?))),
            Backend::Emu(_) => {
                let program = tegula_ptx::compile(&module, options)?;
                let globals = Mutex::new(tegula_emu::Globals::new(&program));
                Code::Emu(Arc::new((program, globals)))
            }
            Backend::Cuda(_) => return self.load_compiled(&Compiled::shared(module, options)?),
        };
        let kernels = module.entries().iter().filter(|entry| entry.results.is_none()).map(|entry| {
            let parameters = parameters(&module, entry)?.into();
            Ok(Kernel { device: self.clone(), name: entry.name.clone(), parameters, code: code.clone() })
        });
        Ok(Library { kernels: kernels.collect::<Result<_, Error>>()? })
    }

    /// Loads a module that was compiled earlier or elsewhere. `cpu` and `emu` run the bytecode that it carries.
    pub fn load_compiled(&self, compiled: &Compiled) -> Result<Library, Error> {
        let Some(gpu) = self.gpu() else {
            return self.load_shared(compiled.module.clone(), &Options::new(compiled.arch()));
        };
        // A cubin fits fewer cards and drivers than its PTX does.
        let module = match compiled.cubin().map(|cubin| gpu.load_cubin(cubin)) {
            Some(Ok(module)) => module,
            _ => gpu.load_ptx(compiled.ptx())?,
        };
        let kernels = compiled.kernels().iter().map(|kernel| {
            let shape = LaunchShape { parameters: kernel.parameters.len(), threads: kernel.threads };
            let code = Code::Cuda(module.function(&kernel.symbol, shape)?);
            Ok(Kernel {
                device: self.clone(),
                name: (*kernel.name).into(),
                parameters: (*kernel.parameters).into(),
                code,
            })
        });
        Ok(Library { kernels: kernels.collect::<Result<_, Error>>()? })
    }
}

impl Library {
    /// Every kernel, in the module's order.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The kernel of this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        let found = self.kernels.iter().find(|kernel| kernel.name() == name);
        found.cloned().ok_or_else(|| self.lacks(format_args!("no kernel is named {name:?}")))
    }

    /// The kernel of a module that has just one.
    pub fn only_kernel(&self) -> Result<Kernel, Error> {
        match &*self.kernels {
            [only] => Ok(only.clone()),
            _ => Err(self.lacks("a kernel must be chosen by name")),
        }
    }

    fn lacks(&self, problem: impl fmt::Display) -> Error {
        let names: Vec<_> = self.kernels.iter().map(|kernel| format!("{:?}", kernel.name)).collect();
        let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        Error::new(ErrorKind::Argument, format_args!("{problem}: the module has {names}"))
    }
}

impl Kernel {
    /// The name in Tile IR.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the kernel wants of each argument.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The device that it was loaded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// On a GPU, the driver's handle, for launching by other means. It is valid while `self` lives.
    pub fn cu_function(&self) -> Option<crate::cudarc::driver::sys::CUfunction> {
        match &self.code {
            Code::Cuda(function) => Some(function.handle()),
            Code::Cpu(_) | Code::Emu(_) => None,
        }
    }

    /// Validates the arguments, and runs one tile block for each point of `grid`.
    ///
    /// On a GPU it only queues the kernel, so it may be captured into a CUDA graph, and a fault is reported by the
    /// next [`Device::synchronize`] or copy.
    pub fn launch(&self, grid: [u32; 3], arguments: &[Arg<'_>]) -> Result<(), Error> {
        self.launch_on(&self.device, grid, arguments)
    }

    /// Like [`Kernel::launch`], on another stream of the same CUDA context.
    pub fn launch_on(&self, device: &Device, grid: [u32; 3], arguments: &[Arg<'_>]) -> Result<(), Error> {
        let bits = self.validate(device, grid, arguments)?;
        if grid.contains(&0) {
            return Ok(());
        }
        let outcome = match (&self.code, &device.backend) {
            (Code::Cuda(function), Backend::Cuda(gpu)) => return Ok(function.launch(gpu, grid, &bits)?),
            (Code::Cpu(interpreter), Backend::Cpu(host, options)) => host.lend(|buffers, output| {
                let mut launch = tegula_cpu::Launch::new(grid, &bits);
                (launch.check, launch.step_limit) = (options.check, options.step_limit);
                launch.output = Some(output);
                let buffers =
                    buffers.into_iter().map(|(address, bytes)| tegula_cpu::Buffer { address, bytes });
                lock(interpreter).launch(&self.name, launch, buffers.collect())
            }),
            (Code::Emu(loaded), Backend::Emu(host)) => host.lend(|mut buffers, output| {
                let (program, globals) = &**loaded;
                let kernel = program.kernel(&self.name).expect("every entry is compiled");
                tegula_emu::launch(program, kernel, &mut lock(globals), grid, &bits, &mut buffers, output)
            }),
            _ => unreachable!("devices that share memory are of one kind"),
        };
        outcome.map_err(|fault| Error::of(ErrorKind::Fault, fault))
    }

    fn validate(
        &self,
        device: &Device,
        grid: [u32; 3],
        arguments: &[Arg<'_>],
    ) -> Result<SmallVec<[u64; 32]>, Error> {
        let refuse = |problem: fmt::Arguments<'_>| {
            Diagnostic::new(format_args!("kernel `{}` {problem}", self.name.escape_debug()))
        };
        let wrong = |problem: fmt::Arguments<'_>| Err(Error::of(ErrorKind::Argument, refuse(problem)));
        if !device.shares_memory(&self.device) {
            return wrong(format_args!("was loaded on another device"));
        }
        if grid[0] > MAX_GRID_EXTENT || grid[1].max(grid[2]) > MAX_GRID_HEIGHT {
            let most = [MAX_GRID_EXTENT, MAX_GRID_HEIGHT, MAX_GRID_HEIGHT];
            return wrong(format_args!("cannot have a grid of {grid:?}: the most is {most:?}"));
        }
        if arguments.len() != self.parameters.len() {
            let types: Vec<_> = self.parameters.iter().map(|parameter| parameter.ty().to_string()).collect();
            return wrong(format_args!(
                "takes {} arguments ({}), and got {}",
                types.len(),
                types.join(", "),
                arguments.len()
            ));
        }
        let mut bits = SmallVec::new();
        for (index, (parameter, argument)) in self.parameters.iter().zip(arguments).enumerate() {
            bits.push(parameter.encode(argument, device).map_err(|error| {
                let whole =
                    refuse(format_args!("parameter {index} ({}) {}", parameter.ty(), error.message()));
                Error::of(
                    ErrorKind::Argument,
                    error.notes().iter().cloned().fold(whole, Diagnostic::with_note),
                )
            })?);
        }
        Ok(bits)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({:?} on {})", self.name, self.device)
    }
}
