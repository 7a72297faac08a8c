//! CUDA Tile IR in pure Rust.

pub use tegula_bytecode as bytecode;
pub use tegula_ir as ir;
pub use tegula_runtime as runtime;

/// Reads a module from the contents of a file, be they text or bytecode. `name` is for diagnostics.
pub fn load(name: &str, contents: &[u8]) -> Result<ir::Module, ir::Diagnostic> {
    let mut module = bytecode::read(contents).map_err(|error| error.in_file(name))?;
    module.source_name = Some(name.into());
    Ok(module)
}
