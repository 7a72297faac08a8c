//! Kernels run through the runtime and the command line: on the interpreter, on the emulator and, where there is
//! one, on the GPU. Tests whose names hold `gpu` need one, and say so when they are skipped.

#![allow(unsafe_code, reason = "raw launches, of kernels that stay in bounds or on devices that check")]

mod arguments;
mod backend;
mod cache;
mod conformance;
#[cfg(target_os = "linux")]
mod driver;
mod effects;
mod elements;
mod files;
mod generated;
mod jit;
mod math;
mod matrices;
#[cfg(target_os = "linux")]
mod mock;
mod plans;
mod run_command;
mod shim;
mod streams;
mod support;
mod undefined;
mod unrecorded;
