//! A module with all that it takes to run it.

use std::collections::BTreeMap;

use crate::ir::{Number, ScalarType, Verified, no_other_variant};
use crate::runtime::{Arg, Array, DType, Device, DeviceKind, Error, ErrorKind, Options};
use crate::smith::{self, Program};

/// A module, and a launch of one of its kernels if there is one.
#[derive(Clone, Debug)]
pub struct Case {
    /// The module.
    pub module: Verified,
    /// How it is run.
    pub launch: Option<Launch>,
}

/// A launch, with its data.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel's name.
    pub entry: String,
    /// Tile blocks along each axis.
    pub grid: [u32; 3],
    /// One for each parameter.
    pub arguments: Vec<Argument>,
    /// What pointers point into, by name.
    pub tensors: BTreeMap<String, Array>,
}

/// What one parameter is given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// An address in one of the launch's tensors.
    Tensor {
        /// The tensor's name.
        name: String,
        /// Bytes from its start.
        offset: usize,
    },
    /// A number of the parameter's type.
    Number(Number),
}

/// What a launch leaves behind.
#[derive(Clone, Debug)]
pub struct Outputs {
    /// Every tensor afterwards.
    pub tensors: BTreeMap<String, Array>,
    /// What the kernel printed; `None` where that cannot be captured, as on a GPU.
    pub printed: Option<String>,
}

/// The tensor of `bytes` that a pointer to `element` can take.
pub(crate) fn array(element: ScalarType, bytes: Vec<u8>) -> Array {
    let dtype = match element {
        ScalarType::I1 => DType::Bool,
        ScalarType::I8 => DType::I8,
        ScalarType::I16 => DType::I16,
        ScalarType::I32 => DType::I32,
        ScalarType::I64 => DType::I64,
        ScalarType::F16 => DType::F16,
        ScalarType::BF16 => DType::BF16,
        ScalarType::F32 | ScalarType::TF32 => DType::F32,
        ScalarType::F64 => DType::F64,
        ScalarType::F8E4M3FN => DType::F8E4M3,
        ScalarType::F8E5M2 => DType::F8E5M2,
        _ => DType::U8,
    };
    Array::from_bytes(dtype, &[bytes.len() / dtype.size()], bytes).expect("the shape is that of the bytes")
}

/// The name of a generated program's buffer.
pub(super) fn buffer_name(buffer: usize) -> String {
    format!("b{buffer}")
}

impl From<&Program> for Case {
    #[deny(clippy::wildcard_enum_match_arm)]
    fn from(program: &Program) -> Case {
        let m = &program.module;
        let argument = |(argument, &parameter): (&smith::Argument, _)| match *argument {
            smith::Argument::Pointer { buffer, offset } => {
                Argument::Tensor { name: buffer_name(buffer), offset }
            }
            smith::Argument::Integer(value) => {
                Argument::Number(Number::from_bits(m.scalar_type(parameter), value as u64))
            }
            _ => no_other_variant(),
        };
        let buffers = program.buffers.iter().enumerate();
        let launch = Launch {
            entry: Program::ENTRY.into(),
            grid: program.grid,
            arguments: program.arguments.iter().zip(m.args(m.entries()[0].body)).map(argument).collect(),
            tensors: buffers
                .map(|(i, buffer)| (buffer_name(i), array(buffer.element, buffer.bytes.clone())))
                .collect(),
        };
        Case { module: m.clone(), launch: Some(launch) }
    }
}

impl Case {
    /// Launches the kernel.
    ///
    /// A GPU checks no access, so before it runs there the interpreter must find no undefined behaviour in it.
    pub fn run(&self, device: &Device, options: &Options) -> Result<Outputs, Error> {
        if device.kind() == DeviceKind::Cuda {
            self.run(&Device::cpu_checked(), options)?;
        }
        self.run_trusted(device, options)
    }

    /// [`run`](Self::run), for a case that has passed the interpreter's checks or a device that has its own.
    pub(crate) fn run_trusted(&self, device: &Device, options: &Options) -> Result<Outputs, Error> {
        let wrong = |problem: &str| Error::of(ErrorKind::Argument, crate::ir::Diagnostic::new(problem));
        let launch = self.launch.as_ref().ok_or_else(|| wrong("the case has no launch"))?;
        let kernel = device.load(&self.module, options)?.kernel(&launch.entry)?;
        let uploaded = launch.tensors.iter().map(|(name, array)| Ok((name, device.upload(array)?)));
        let tensors = uploaded.collect::<Result<BTreeMap<_, _>, Error>>()?;
        let argument = |argument: &Argument| match argument {
            Argument::Tensor { name, offset } => match tensors.get(name) {
                Some(tensor) => Ok(Arg::offset(tensor, *offset)),
                None => Err(wrong(&format!("the launch has no tensor {name:?}"))),
            },
            Argument::Number(number) => Ok(Arg::from(*number)),
        };
        let arguments = launch.arguments.iter().map(argument).collect::<Result<Vec<_>, _>>()?;
        // SAFETY: see above.
        #[allow(unsafe_code)]
        let (launched, printed) = device.capture_output(|| unsafe { kernel.launch(launch.grid, &arguments) });
        launched.and_then(|()| device.synchronize())?;
        let downloaded = tensors.iter().map(|(&name, tensor)| Ok((name.clone(), tensor.download()?)));
        Ok(Outputs {
            tensors: downloaded.collect::<Result<_, Error>>()?,
            printed: (device.kind() != DeviceKind::Cuda).then_some(printed),
        })
    }
}

impl Launch {
    /// The flags that give `tegula run` this launch, once the tensors have been saved as the file `tensors`.
    pub fn flags(&self, tensors: &str) -> Vec<String> {
        let word = |argument: &Argument| match argument {
            Argument::Tensor { name, offset: 0 } => name.clone(),
            Argument::Tensor { name, offset } => format!("{name}+{offset}"),
            Argument::Number(number) if let Some(float) = number.as_f64() => format!("{float:?}"),
            Argument::Number(Number { ty: ScalarType::I1, bits }) => bits.to_string(),
            Argument::Number(Number { ty, bits }) => ty.sign_extend(*bits).to_string(),
        };
        let ([x, y, z], words) = (self.grid, self.arguments.iter().map(word).collect::<Vec<_>>());
        let mut flags = vec![format!("--entry={}", self.entry), format!("--grid={x},{y},{z}")];
        flags.extend((!self.tensors.is_empty()).then(|| format!("--tensors={tensors}")));
        flags.extend((!words.is_empty()).then(|| format!("--args={}", words.join(","))));
        flags
    }

    /// For an executor with no runtime: the bits of each argument, and each tensor's address and bytes, by name.
    pub fn in_memory(&self) -> (Vec<u64>, Vec<(u64, Vec<u8>)>) {
        let address = |position: usize| (position as u64 + 1) << 40;
        let bits = |argument: &Argument| match argument {
            Argument::Tensor { name, offset } => {
                self.tensors.keys().position(|other| other == name).map_or(0, address) + *offset as u64
            }
            Argument::Number(number) => number.bits,
        };
        let memory = self.tensors.values().enumerate().map(|(i, array)| (address(i), array.bytes().to_vec()));
        (self.arguments.iter().map(bits).collect(), memory.collect())
    }
}
