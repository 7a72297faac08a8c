//! Reads and writes the bytecode of CUDA Tile IR, versions 13.1 to 13.5.
//!
//! ```
//! use tegula_ir::Version;
//!
//! let module = tegula_ir::parse("entry @k(%x: tile<f32>) { %y = atan2 %x, %x : tile<f32> }")?.verify()?;
//! let bytes = tegula_bytecode::write(&module)?;
//! assert_eq!(tegula_bytecode::version_of(&bytes)?, Version::V13_2);
//! assert_eq!(tegula_bytecode::read(&bytes)?.to_string(), module.to_string());
//!
//! let error = tegula_bytecode::write_as(&module, Version::V13_1).unwrap_err();
//! assert_eq!(error.to_string(), "1:32: `atan2`: the op needs version 13.2, and 13.1 was asked for");
//! # Ok::<(), tegula_ir::Diagnostic>(())
//! ```

mod format;
mod read;
mod write;

pub use read::{is_bytecode, read, version_of};
pub use write::{lowest_version, write, write_as};
