//! Runs generated programs on two devices and compares the results.
//!
//! ```
//! use tegula::differential::{Reference, run};
//! use tegula::runtime::{Arch, Device, Options};
//! use tegula::smith::Program;
//!
//! let program = Program::from_seed(3);
//! let reference = Reference::of(&program)?;
//! // `program.module` could first go through a pass that is under test.
//! let result = run(&program, &program.module, &Device::cpu(), &Options::new(Arch::Sm90))?;
//! assert_eq!(reference.difference(&result), None);
//! # Ok::<(), tegula::runtime::Error>(())
//! ```

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::ir::{ScalarType, Verified, no_other_variant};
use crate::runtime::{Arg, Array, DType, Device, DeviceKind, Error, Options, write_safetensors};
use crate::smith::{Argument, Buffer, Program};

fn array(buffer: &Buffer) -> Result<Array, Error> {
    let dtype = match buffer.element {
        ScalarType::I1 => DType::Bool,
        ScalarType::I8 => DType::I8,
        ScalarType::I16 => DType::I16,
        ScalarType::I32 => DType::I32,
        ScalarType::I64 => DType::I64,
        ScalarType::F16 => DType::F16,
        ScalarType::BF16 => DType::BF16,
        ScalarType::F32 => DType::F32,
        ScalarType::F64 => DType::F64,
        ScalarType::F8E4M3FN => DType::F8E4M3,
        ScalarType::F8E5M2 => DType::F8E5M2,
        _ => DType::U8,
    };
    Array::from_bytes(dtype, &[buffer.bytes.len() / dtype.size()], buffer.bytes.clone())
}

/// Launches `module`, which is the program's own or made from it, and gives each buffer afterwards.
///
/// A GPU checks no access, so before it runs there the interpreter must find no undefined behaviour in it.
pub fn run(
    program: &Program,
    module: &Verified,
    device: &Device,
    options: &Options,
) -> Result<Vec<Array>, Error> {
    if device.kind() == DeviceKind::Cuda {
        run(program, module, &Device::cpu_checked(), options)?;
    }
    device.capture_output(|| run_trusted(program, module, device, options)).0
}

/// The lines of printed text, in an order that does not depend on the device.
fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

fn fails_guard(error: &Error) -> bool {
    error.diagnostic().message().contains(Program::GUARD)
}

/// [`run`], for a module that has passed the interpreter's checks or a device that has its own.
#[deny(clippy::wildcard_enum_match_arm)]
fn run_trusted(
    program: &Program,
    module: &Verified,
    device: &Device,
    options: &Options,
) -> Result<Vec<Array>, Error> {
    let kernel = device.load(module, options)?.kernel(Program::ENTRY)?;
    let tensors =
        program.buffers.iter().map(|buffer| device.upload(&array(buffer)?)).collect::<Result<Vec<_>, _>>()?;
    let argument = |argument: &Argument| match *argument {
        Argument::Pointer { buffer, offset } => Arg::offset(&tensors[buffer], offset),
        Argument::Integer(value) => value.into(),
        _ => no_other_variant(),
    };
    let arguments: Vec<_> = program.arguments.iter().map(argument).collect();
    // SAFETY: see above.
    #[allow(unsafe_code)]
    unsafe { kernel.launch(program.grid, &arguments) }?;
    device.synchronize()?;
    tensors.iter().map(|tensor| tensor.download()).collect()
}

/// A program with the interpreter's result.
#[derive(Debug)]
pub struct Reference<'a> {
    program: &'a Program,
    expected: Vec<Array>,
    printed: String,
    /// Whether the right answer is that the assert before a load fails.
    fails_guard: bool,
}

impl<'a> Reference<'a> {
    /// Interprets `program`, with every check for undefined behaviour.
    pub fn of(program: &'a Program) -> Result<Reference<'a>, Error> {
        let device = Device::cpu_checked();
        let options = Options::new(device.arch());
        match device.capture_output(|| run_trusted(program, &program.module, &device, &options)) {
            (Err(error), printed) if fails_guard(&error) => {
                Ok(Reference { program, expected: Vec::new(), printed, fails_guard: true })
            }
            (result, printed) => Ok(Reference { program, expected: result?, printed, fails_guard: false }),
        }
    }

    /// Each of the program's buffers as the interpreter left it; none if the program is meant to fail an assert.
    pub fn expected(&self) -> &[Array] {
        &self.expected
    }

    /// Describes where what [`run`] gave is wrong, if it is.
    pub fn difference(&self, result: &[Array]) -> Option<String> {
        if result.len() != self.expected.len() {
            return Some(format!("there are {} buffers, not {}", result.len(), self.expected.len()));
        }
        let mut pairs = result.iter().zip(&self.expected).enumerate();
        pairs.find_map(|(buffer, (got, expected))| {
            self.program.difference(buffer, got.bytes(), expected.bytes())
        })
    }

    /// Runs the program on `device`, and describes what is wrong with the result, if anything.
    pub fn compare(&self, device: &Device, options: &Options) -> Result<Option<String>, Error> {
        match device.capture_output(|| run_trusted(self.program, &self.program.module, device, options)) {
            (Err(error), _) if self.fails_guard && fails_guard(&error) => Ok(None),
            (Ok(_), _) if self.fails_guard => Ok(Some("an assert that must fail did not".into())),
            (result, printed) => Ok(self.difference(&result?).or_else(|| {
                // The driver writes a GPU's text itself.
                let differs = device.kind() != DeviceKind::Cuda
                    && sorted_lines(&printed) != sorted_lines(&self.printed);
                differs.then(|| format!("it prints {printed:.60?}, not {:.60?}", self.printed))
            })),
        }
    }

    /// Writes `kernel.mlir`, `inputs.safetensors` and `expected.safetensors` into `folder`.
    /// Gives the arguments with which `tegula run` replays them there.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn save(&self, folder: &Path) -> io::Result<String> {
        let program = self.program;
        let file = |arrays: Vec<Array>| {
            let named: BTreeMap<_, _> =
                arrays.into_iter().enumerate().map(|(i, array)| (format!("b{i}"), array)).collect();
            write_safetensors(&named).map_err(io::Error::other)
        };
        let inputs = program.buffers.iter().map(array).collect::<Result<_, _>>().map_err(io::Error::other)?;
        fs::create_dir_all(folder)?;
        fs::write(folder.join("kernel.mlir"), program.module.to_string())?;
        fs::write(folder.join("inputs.safetensors"), file(inputs)?)?;
        fs::write(folder.join("expected.safetensors"), file(self.expected.clone())?)?;
        let word = |argument: &Argument| match *argument {
            Argument::Pointer { buffer, offset } => format!("b{buffer}+{offset}"),
            Argument::Integer(value) => value.to_string(),
            _ => no_other_variant(),
        };
        let ([x, y, z], words) =
            (program.grid, program.arguments.iter().map(word).collect::<Vec<_>>().join(","));
        Ok(format!("kernel.mlir --grid {x},{y},{z} --tensors inputs.safetensors --args={words}"))
    }
}
