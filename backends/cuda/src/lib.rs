//! Loads and launches PTX through the CUDA driver.
//!
//! This crate is a part of `tegula-runtime`, which is the way to use it. Nothing here is public API: any release
//! may change it.
//!
//! The driver is found at run time, so a program that uses this crate starts on any machine, and
//! [`Gpu::open`] gives a plain [`Error`] where there is no driver or no card.

#![doc(hidden)]
#![allow(unsafe_code)]

mod buffer;
mod driver;
mod error;
mod gpu;
mod jit;
mod launch;
mod ptx;

pub use buffer::Buffer;
pub use cudarc;
pub use driver::driver_version;
pub use error::Error;
pub use gpu::Gpu;
pub use jit::Module;
pub use launch::{Function, LaunchShape};
pub use ptx::{has_line_info, ptx_target};
