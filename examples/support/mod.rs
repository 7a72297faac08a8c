//! What the examples of kernels in Rust syntax share: their options, their check and their timing.
//!
//! With no option an example runs on the GPU if there is one, else on the CPU, and checks its result.
//!
//! - `--emu`: on the emulator instead.
//! - `--bytecode FILE`: also writes the kernel's bytecode.
//! - `--bench [CASES]`: times the kernel on the GPU at a benchmark's size. Given the folder of the benchmark's
//!   cases, it also times the same kernel and tiling from cuTile Python, as tegula compiles it.

use std::path::PathBuf;

use tegula::frontend::{Launch, Prepared};
use tegula::runtime::{Arch, Arg, Array, DType, Device, DeviceKind, Error, Jit, Tensor};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Example {
    pub jit: Jit,
    bytecode: Option<PathBuf>,
    cases: Option<PathBuf>,
}

/// Reads the options, and calls `check` or `bench`.
pub fn main(check: fn(&Example) -> Result, bench: fn(&Example) -> Result) -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let example = |device, bytecode: Option<&&str>, cases: Option<&&str>| Example {
        jit: Jit::new(&device),
        bytecode: bytecode.map(PathBuf::from),
        cases: cases.map(PathBuf::from),
    };
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => check(&example(Device::auto(), None, None)),
        ["--emu"] => check(&example(Device::emu(Arch::Sm90), None, None)),
        ["--bytecode", file] => check(&example(Device::auto(), Some(file), None)),
        ["--bench", cases @ ..] if cases.len() < 2 => match Device::auto() {
            gpu if gpu.kind() == DeviceKind::Cuda => bench(&example(gpu, None, cases.first())),
            _ => {
                println!("skipped: there is no GPU to time");
                Ok(())
            }
        },
        _ => Err("the options are --emu, --bytecode FILE and --bench [CASES]".into()),
    }
}

impl Example {
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Ok(self.jit.device().zeros(dtype, shape)?)
    }

    /// A tensor of numbers between -1 and 1, which repeat after a million or so.
    pub fn random(&self, dtype: DType, shape: &[usize], seed: u64) -> Result<Tensor> {
        let value = |index: usize| {
            let mixed = (index as u64 + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            ((mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64 / f64::from(1 << 23)
                - 1.0
        };
        let tensor = self.zeros(dtype, shape)?;
        let period = Array::from_fn(dtype, &[shape.iter().product::<usize>().min(1_000_003)], value)?;
        for offset in (0..tensor.size_in_bytes()).step_by(period.bytes().len()) {
            tensor.write_bytes(
                offset,
                &period.bytes()[..period.bytes().len().min(tensor.size_in_bytes() - offset)],
            )?;
        }
        Ok(tensor)
    }

    /// Writes the kernel's bytecode, if that was asked for.
    pub fn export(&self, kernel: Launch) -> Result {
        if let Some(file) = &self.bytecode {
            std::fs::write(file, tegula::bytecode::write(&kernel.trace()?.module)?)?;
        }
        Ok(())
    }

    /// Compares each element with `expected(index)`, to within `tolerance` of the largest.
    pub fn check(
        &self,
        name: &str,
        found: &Tensor,
        tolerance: f64,
        expected: impl Fn(usize) -> f64,
    ) -> Result {
        let found = found.download()?.to_f64();
        let expected: Vec<_> = (0..found.len()).map(expected).collect();
        let allowed = tolerance * expected.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        if let Some(at) =
            (0..found.len()).find(|&at| found[at].is_nan() || (found[at] - expected[at]).abs() > allowed)
        {
            return Err(
                format!("{name}: element {at} is {}, and should be {}", found[at], expected[at]).into()
            );
        }
        println!("{name}: {} elements are right on {}", found.len(), self.jit.device());
        Ok(())
    }

    /// Times `ours`, and the benchmark's `case` on these tensors and then scalars, turn and turn about.
    pub fn race(
        &self,
        case: &str,
        ours: Prepared,
        grid: [u32; 3],
        tensors: &[&Tensor],
        scalars: &[f32],
    ) -> Result {
        let mut arguments = vec![];
        for &tensor in tensors {
            let shape = tensor.shape();
            let strides = (1..=shape.len()).map(|next| shape[next..].iter().product::<usize>());
            arguments.extend(
                [Arg::from(tensor)].into_iter().chain(shape.iter().copied().chain(strides).map(Arg::from)),
            );
        }
        arguments.extend(scalars.iter().copied().map(Arg::from));
        let theirs = self.cases.as_ref().map(|cases| -> Result<_> {
            let module = tegula::load(case, &std::fs::read(cases.join(case).join("kernel.tilebc"))?)?;
            Ok(self.jit.load(&module.verify()?)?.only_kernel()?)
        });
        let theirs = theirs.transpose()?;
        let microseconds = |launch: &dyn Fn() -> std::result::Result<(), Error>| {
            launch()
                .and_then(|()| self.jit.device().time(|| (0..10).try_for_each(|_| launch())))
                .map(|time| time.as_secs_f64() * 1e5)
        };
        let mut best = [f64::INFINITY; 2];
        for _ in 0..5 {
            best[0] = best[0].min(microseconds(&|| ours.launch())?);
            if let Some(theirs) = &theirs {
                // SAFETY: the case is this kernel, and is given the tensors' own extents and strides.
                #[allow(unsafe_code)]
                let launch = || unsafe { theirs.launch(grid, &arguments) };
                best[1] = best[1].min(microseconds(&launch)?);
            }
        }
        match theirs {
            Some(_) => println!(
                "{case}: {:.1} us, against {:.1} us from cuTile Python: {:.3}",
                best[0],
                best[1],
                best[1] / best[0]
            ),
            None => println!("{case}: {:.1} us", best[0]),
        }
        Ok(())
    }
}
