//! Where kernels run.

use std::ffi::c_void;
use std::fmt;
use std::io::Write;
use std::sync::{Arc, Once};

use tegula_cuda::Gpu;
use tegula_cuda::cudarc::driver::CudaStream;
use tegula_ir::limits::DEFAULT_STEP_LIMIT;

use crate::host::Host;
use crate::{Arch, Error, ErrorKind};

/// Which executor a [`Device`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The reference interpreter.
    Cpu,
    /// The emulator, which runs the GPU's code thread by thread on the CPU.
    Emu,
    /// An NVIDIA GPU.
    Cuda,
}

/// How the interpreter runs. Start from [`CpuOptions::default`], and set what should differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CpuOptions {
    /// Also reports false assumptions, broken promises, the use of undefined values, and races.
    pub check: bool,
    /// The most work for one block: an op takes a few steps, and one for each element.
    pub step_limit: u64,
}

impl Default for CpuOptions {
    fn default() -> CpuOptions {
        CpuOptions { check: false, step_limit: DEFAULT_STEP_LIMIT }
    }
}

#[derive(Clone)]
pub(crate) enum Backend {
    Cpu(Arc<Host>, CpuOptions),
    Emu(Arc<Host>),
    Cuda(Gpu),
}

/// An executor with its memory; on a GPU, also one stream. Clones share both, and any thread may use one.
///
/// Work on a device happens in the order in which it is asked for.
#[derive(Clone)]
pub struct Device {
    pub(crate) backend: Backend,
    arch: Arch,
}

impl Device {
    /// The first GPU if it can be used, and otherwise the interpreter.
    ///
    /// If there is a driver but it fails, one warning on standard error says why. [`Device::try_auto`] gives that as an error.
    pub fn auto() -> Device {
        Device::try_auto().unwrap_or_else(|error| {
            static WARNED: Once = Once::new();
            let warning = format!("warning: tegula runs on the CPU, since the GPU cannot be used: {error}\n");
            WARNED.call_once(|| drop(std::io::stderr().write_all(warning.as_bytes())));
            Device::cpu()
        })
    }

    /// The first GPU, or the interpreter if the machine has no NVIDIA driver or no GPU. A driver that fails is an error.
    pub fn try_auto() -> Result<Device, Error> {
        match Gpu::open(0) {
            Err(error) if error.is_absence() => Ok(Device::cpu()),
            gpu => Device::on_gpu(gpu?),
        }
    }

    /// The reference interpreter.
    pub fn cpu() -> Device {
        Device::cpu_with(CpuOptions::default())
    }

    /// The reference interpreter, with every check for undefined behaviour.
    pub fn cpu_checked() -> Device {
        Device::cpu_with(CpuOptions { check: true, ..CpuOptions::default() })
    }

    /// The reference interpreter, with these options.
    pub fn cpu_with(options: CpuOptions) -> Device {
        Device { backend: Backend::Cpu(Arc::default(), options), arch: Arch::Sm90 }
    }

    /// The emulator, standing in for a card of this architecture.
    pub fn emu(arch: Arch) -> Device {
        Device { backend: Backend::Emu(Arc::default()), arch }
    }

    /// A GPU's primary context and default stream.
    pub fn cuda(ordinal: usize) -> Result<Device, Error> {
        Device::on_gpu(Gpu::open(ordinal)?)
    }

    /// The caller's own stream, and its context. A `#[kernel]` takes its slices as they are, and
    /// [`Kernel::launch`](crate::Kernel::launch) their [addresses](crate::Arg::address).
    ///
    /// The stream is of [`cudarc` 0.19](https://docs.rs/cudarc/0.19), which this crate re-exports as `cudarc`.
    pub fn from_stream(stream: Arc<CudaStream>) -> Result<Device, Error> {
        Device::on_gpu(Gpu::on_stream(stream)?)
    }

    /// The caller's own `CUcontext` and `CUstream`, from any library. Neither is destroyed with the device.
    ///
    /// A null `stream` is the default stream. A null `context` stands for the stream's, or for the default stream the
    /// current one.
    ///
    /// # Safety
    /// The stream must be of the context. Both must outlive the device, and every tensor, kernel, graph and event that
    /// is made or used on it.
    #[allow(unsafe_code)]
    pub unsafe fn from_raw(context: *mut c_void, stream: *mut c_void) -> Result<Device, Error> {
        // SAFETY: the caller's promise.
        Device::on_gpu(unsafe { Gpu::from_raw(context.cast(), stream.cast()) }?)
    }

    /// The same GPU, with a `CUstream` of the caller's. It calls nothing in the driver. `cpu` and `emu` give themselves.
    ///
    /// # Safety
    /// As for [`Device::from_raw`], with this device's context.
    #[allow(unsafe_code)]
    #[must_use]
    pub unsafe fn on_raw_stream(&self, stream: *mut c_void) -> Device {
        // SAFETY: the caller's promise.
        let on_stream =
            |gpu: &Gpu| self.with_backend(Backend::Cuda(unsafe { gpu.on_raw_stream(stream.cast()) }));
        self.gpu().map_or_else(|| self.clone(), on_stream)
    }

    pub(crate) fn with_backend(&self, backend: Backend) -> Device {
        Device { backend, arch: self.arch }
    }

    fn on_gpu(gpu: Gpu) -> Result<Device, Error> {
        let (major, minor) = gpu.capability();
        let arch = Arch::for_capability(major, minor).ok_or_else(|| {
            Error::new(
                ErrorKind::Driver,
                format_args!("the GPU is sm_{major}{minor}, and sm_75 or later is needed"),
            )
        })?;
        Ok(Device { backend: Backend::Cuda(gpu), arch })
    }

    /// Which executor this is.
    pub fn kind(&self) -> DeviceKind {
        match self.backend {
            Backend::Cpu(..) => DeviceKind::Cpu,
            Backend::Emu(_) => DeviceKind::Emu,
            Backend::Cuda(_) => DeviceKind::Cuda,
        }
    }

    /// The architecture that kernels are compiled for by default. The interpreter, which compiles nothing, says `sm_90`.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The stream of a GPU, for `cudarc`. A device from [`Device::from_raw`] has none.
    pub fn stream(&self) -> Option<&Arc<CudaStream>> {
        self.gpu()?.stream()
    }

    /// The `CUcontext` and the `CUstream` of a GPU. They are valid while the device lives.
    pub fn raw_handles(&self) -> Option<(*mut c_void, *mut c_void)> {
        self.gpu().map(Gpu::raw_handles).map(|(context, stream)| (context.cast(), stream.cast()))
    }

    /// The number of a GPU, as [`Device::cuda`] takes it.
    pub fn ordinal(&self) -> Option<usize> {
        self.gpu().map(Gpu::ordinal)
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        match &self.backend {
            Backend::Cuda(gpu) => Some(gpu),
            Backend::Cpu(..) | Backend::Emu(_) => None,
        }
    }

    pub(crate) fn host(&self) -> Option<&Arc<Host>> {
        match &self.backend {
            Backend::Cpu(host, _) | Backend::Emu(host) => Some(host),
            Backend::Cuda(_) => None,
        }
    }

    /// Whether the tensors of one are valid on the other.
    pub(crate) fn shares_memory(&self, other: &Device) -> bool {
        match (self.gpu(), other.gpu()) {
            (Some(mine), Some(theirs)) => mine.shares_context(theirs),
            _ => self.host().map(Arc::as_ptr) == other.host().map(Arc::as_ptr),
        }
    }

    /// Runs `work`, and gives what its kernels print instead of writing that to standard output.
    ///
    /// A GPU's text is written by the driver and cannot be captured, so there it is empty.
    pub fn capture_output<T>(&self, work: impl FnOnce() -> T) -> (T, String) {
        let Some(host) = self.host() else { return (work(), String::new()) };
        let (result, captured) = host.capture(work);
        (result, String::from_utf8_lossy(&captured).into_owned())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backend {
            Backend::Cpu(..) => f.write_str("the CPU interpreter"),
            Backend::Emu(_) => write!(f, "the emulator ({})", self.arch),
            Backend::Cuda(gpu) => write!(f, "{} ({})", gpu.name().as_deref().unwrap_or("a GPU"), self.arch),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
