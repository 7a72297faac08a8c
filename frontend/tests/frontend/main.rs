//! Kernels in Rust syntax, run on the checking interpreter and on the emulator.

#![allow(unsafe_code, reason = "some kernels take on the obligations of unsafe operations")]

mod broadcasting;
mod control;
mod launcher;
mod library;
mod operations;
mod safety;
mod variants;

use tegula::frontend::Launch;
use tegula::runtime::{Arch, Device, Error, HostElement, Jit, Tensor};

fn jit(device: &Device) -> Jit {
    Jit::new(device).with_disk_cache(None)
}

fn each_device(test: impl Fn(&Device, &Jit)) {
    [Device::cpu_checked(), Device::emu(Arch::Sm90)].iter().for_each(|device| test(device, &jit(device)));
}

/// What a kernel leaves in an output that starts as `initial`, which must be the same on each device.
#[track_caller]
fn output<E: HostElement + PartialEq + std::fmt::Debug>(
    shape: &[usize],
    initial: E,
    kernel: impl Fn(&mut Tensor) -> Launch,
) -> Vec<E> {
    let [cpu, emu] = [Device::cpu_checked(), Device::emu(Arch::Sm90)].map(|device| {
        let mut out = device.tensor(shape, &vec![initial; shape.iter().product()]).unwrap();
        kernel(&mut out).launch(&jit(&device)).unwrap();
        out.to_vec::<E>().unwrap()
    });
    assert_eq!(cpu, emu);
    cpu
}

/// The error must say `cause`, and name the line of this crate's tests that holds `code`.
#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str, code: &str) {
    let error = result.expect_err(cause);
    assert!(error.to_string().contains(cause), "{error}");
    let place = error.diagnostic().place().source.clone().unwrap_or_else(|| panic!("no place: {error}"));
    let source =
        std::fs::read_to_string(format!("{}/../{}", env!("CARGO_MANIFEST_DIR"), place.file)).unwrap();
    let line = source.lines().nth(place.line as usize - 1).unwrap();
    assert!(place.file.contains("tests") && line.contains(code), "{error}\npoints at: {line}");
}

#[test]
fn rustc_refuses_what_it_can() {
    let rustc = std::process::Command::new("rustc").arg("--version").output().unwrap().stdout;
    if !rustc.starts_with(concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".").as_bytes()) {
        return eprintln!(
            "skipped: the expected messages are in Rust {}'s words",
            env!("CARGO_PKG_RUST_VERSION")
        );
    }
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
