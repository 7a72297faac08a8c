//! Kernels run through the runtime and the command line: on the interpreter, on the emulator and, where there is
//! one, on the GPU. Tests that need one are ignored; `--ignored` runs them.

#![allow(unsafe_code, reason = "raw launches, of kernels that stay in bounds or on devices that check")]

/// Makes two tests of a function of a device.
macro_rules! on_emulator_and_gpu {
    ($test:ident) => {
        on_emulator_and_gpu!($test, Sm90);
    };
    ($test:ident, $arch:ident) => {
        mod $test {
            use tegula::runtime::{Arch, Device};

            #[test]
            fn on_the_emulator() {
                super::$test(&Device::emu(Arch::$arch));
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_the_gpu() {
                super::$test(&Device::cuda(0).unwrap());
            }
        }
    };
}

mod arguments;
mod backend;
mod cache;
mod conformance;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod driver;
mod edge_values;
mod effects;
mod elements;
mod extremes;
mod files;
mod generated;
mod jit;
mod machine_code;
mod math;
mod matrices;
#[cfg(target_os = "linux")]
mod mock;
mod multistage;
#[cfg(target_os = "linux")]
mod native;
mod plans;
mod reduce;
mod report;
mod run_command;
mod shim;
mod short_maps;
mod streams;
mod support;
mod undefined;
mod unrecorded;
