//! CUDA Tile IR in pure Rust.

pub mod differential;

pub use tegula_bytecode as bytecode;
pub use tegula_frontend as frontend;
pub use tegula_ir as ir;
pub use tegula_passes as passes;
pub use tegula_ptx as ptx;
pub use tegula_runtime as runtime;
pub use tegula_smith as smith;

/// Reads a module from the contents of a file, be they text or bytecode. `name` is for diagnostics.
pub fn load(name: &str, contents: &[u8]) -> Result<ir::Module, ir::Diagnostic> {
    let module = if bytecode::is_bytecode(contents) {
        bytecode::read(contents)
    } else {
        ir::decode_text(contents).and_then(|text| ir::parse(&text))
    };
    let mut module = module.map_err(|error| error.in_file(name))?;
    module.source_name = Some(name.into());
    Ok(module)
}

#[cfg(doctest)]
#[doc = include_str!("../docs/builder.md")]
struct BuilderPage;
