//! Loads and launches PTX through the CUDA driver.
//!
//! The driver is found at run time, so a program that uses this crate starts on any machine, and
//! [`Gpu::open`] gives a plain [`Error`] where there is no driver or no card.

#![allow(unsafe_code)]

mod buffer;
mod error;
mod gpu;
mod jit;
mod launch;

pub use buffer::Buffer;
pub use cudarc;
pub use error::Error;
pub use gpu::Gpu;
pub use jit::{Module, has_line_info, ptx_target};
pub use launch::{Function, LaunchShape};
