//! Runs kernels on two devices and compares the results.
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
//!
//! A generated program has one right answer, which a [`Reference`] holds. For any other kernel, make a [`Case`] and
//! [`judge`] it.

mod case;
mod judge;

use std::path::Path;
use std::{fs, io};

pub(crate) use self::case::array;
use self::case::buffer_name;
pub use self::case::{Argument, Case, Launch, Outputs};
pub use self::judge::{Failure, judge};
use crate::ir::Verified;
use crate::runtime::{Array, Device, Error, Options, write_safetensors};
use crate::smith::Program;

/// A generated program's buffers, in order.
fn buffers(outputs: &Outputs) -> Vec<Array> {
    (0..).map_while(|buffer| outputs.tensors.get(&buffer_name(buffer)).cloned()).collect()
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
    Case { module: module.clone(), ..program.into() }.run(device, options).map(|outputs| buffers(&outputs))
}

/// A program with the interpreter's result.
#[derive(Debug)]
pub struct Reference<'a> {
    program: &'a Program,
    case: Case,
    /// `None` if the right answer is that an assert fails.
    outputs: Option<Outputs>,
    expected: Vec<Array>,
}

impl<'a> Reference<'a> {
    /// Interprets `program`, with every check for undefined behaviour.
    pub fn of(program: &'a Program) -> Result<Reference<'a>, Error> {
        let (case, device) = (Case::from(program), Device::cpu_checked());
        let outputs = match case.run(&device, &Options::new(device.arch())) {
            Err(error) if error.diagnostic().message().contains(Program::GUARD) => None,
            outputs => Some(outputs?),
        };
        Ok(Reference { program, case, expected: outputs.as_ref().map(buffers).unwrap_or_default(), outputs })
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

    /// Runs the program on `device`, and describes what is wrong with the result or the printed text, if anything.
    pub fn compare(&self, device: &Device, options: &Options) -> Result<Option<String>, Error> {
        let got = self.case.run_trusted(device, options);
        if let (Some(_), Err(error)) = (&self.outputs, &got) {
            return Err(error.clone());
        }
        Ok(match judge::both_outputs(&self.case.module, self.outputs.as_ref(), got) {
            Ok((expected, got)) => {
                self.difference(&buffers(&got)).or_else(|| judge::printed_difference(&got, expected))
            }
            Err(verdict) => verdict.map(|failure| failure.0),
        })
    }

    /// Writes `kernel.mlir`, `inputs.safetensors` and `expected.safetensors` into `folder`.
    /// Gives the arguments with which `tegula run` replays them there.
    pub fn save(&self, folder: &Path) -> io::Result<String> {
        let launch = self.case.launch.as_ref().expect("a program has a launch");
        fs::create_dir_all(folder)?;
        fs::write(folder.join("kernel.mlir"), self.case.module.to_string())?;
        let expected = self.outputs.as_ref().map(|outputs| ("expected.safetensors", &outputs.tensors));
        for (name, tensors) in [("inputs.safetensors", &launch.tensors)].into_iter().chain(expected) {
            fs::write(folder.join(name), write_safetensors(tensors).map_err(io::Error::other)?)?;
        }
        Ok(format!("kernel.mlir {}", launch.flags("inputs.safetensors").join(" ")))
    }
}
