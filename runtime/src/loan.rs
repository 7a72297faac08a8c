//! Launches on `cpu` and `emu`: in the device's memory, or in memory that the caller keeps, as Python keeps its arrays.

use std::io::Write;
use std::sync::atomic::AtomicBool;

use tegula_ir::Diagnostic;

use crate::device::Backend;
use crate::kernel::Code;
use crate::{Arg, Device, Error, ErrorKind, Kernel, lock};

/// What a launch on the CPU works with.
#[doc(hidden)]
pub struct Loan<'a> {
    /// Each with the address at which the kernel sees it. Those lie below 2^61, and do not overlap.
    pub buffers: Vec<(u64, &'a mut [u8])>,
    /// More of the same, which the kernel must not write.
    pub read_only: Vec<(u64, &'a [u8])>,
    pub output: &'a mut dyn Write,
    /// Another thread sets it to end the launch with an error.
    pub interrupt: Option<&'a AtomicBool>,
}

impl Kernel {
    /// Like [`Kernel::launch_checked`], where each pointer is an [`Arg::address`] in the loan.
    #[doc(hidden)]
    pub fn launch_lent(&self, grid: [u32; 3], arguments: &[Arg<'_>], loan: Loan<'_>) -> Result<(), Error> {
        let bits = self.validate(&self.device, grid, arguments)?;
        self.run_in(&self.device, grid, &bits, loan)
    }

    /// Runs in the device's own memory.
    pub(crate) fn run_on_host(&self, device: &Device, grid: [u32; 3], bits: &[u64]) -> Result<(), Error> {
        let host = device.host().expect("devices that share memory are of one kind");
        host.lend(|buffers, output| {
            let buffers = buffers.into_iter().map(|(address, bytes)| (address, &mut *bytes)).collect();
            self.run_in(device, grid, bits, Loan { buffers, read_only: Vec::new(), output, interrupt: None })
        })
    }

    fn run_in(&self, device: &Device, grid: [u32; 3], bits: &[u64], loan: Loan<'_>) -> Result<(), Error> {
        let Loan { buffers, read_only, output, interrupt } = loan;
        let outcome = match (&self.code, &device.backend) {
            (Code::Cpu(interpreter), Backend::Cpu(_, options)) => {
                let mut launch = tegula_cpu::Launch::new(grid, bits);
                (launch.check, launch.step_limit) = (options.check, options.step_limit);
                (launch.output, launch.read_only, launch.interrupt) =
                    (Some(output as _), &read_only, interrupt);
                let buffers =
                    buffers.into_iter().map(|(address, bytes)| tegula_cpu::Buffer { address, bytes });
                lock(interpreter).launch(&self.name, launch, buffers.collect())
            }
            (Code::Emu(loaded), _) => {
                // All of the emulator's memory is writable, so it gets copies, which must come back unchanged.
                let mut copies: Vec<_> =
                    read_only.iter().map(|(address, bytes)| (*address, bytes.to_vec())).collect();
                let copied = copies.iter_mut().map(|(address, bytes)| (*address, &mut bytes[..]));
                let mut memory: Vec<_> = buffers
                    .into_iter()
                    .map(|(address, bytes)| (address, &mut *bytes))
                    .chain(copied)
                    .collect();
                let (program, globals) = &**loaded;
                let kernel = program.kernel(&self.name).expect("every entry is compiled");
                let launch = tegula_emu::Launch { interrupt, ..tegula_emu::Launch::new(grid, bits) };
                let outcome =
                    tegula_emu::launch(program, kernel, &mut lock(globals), launch, &mut memory, output);
                let written =
                    || Diagnostic::new(format_args!("kernel `{}` writes to a read-only array", self.name));
                let is_unchanged = copies.iter().zip(&read_only).all(|(copy, original)| copy.1 == original.1);
                outcome.and_then(|()| is_unchanged.then_some(()).ok_or_else(written))
            }
            _ => return Err(Error::new(ErrorKind::Argument, "a GPU cannot be lent the host's memory")),
        };
        outcome.map_err(|fault| Error::of(ErrorKind::Fault, fault))
    }
}
