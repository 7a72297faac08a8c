//! CUDA Tile IR in pure Rust: build it, verify it, read and write its bytecode and text, interpret it, and compile it to
//! PTX for the GPU driver's JIT. It needs no LLVM and no CUDA toolkit. tegula is not made or endorsed by NVIDIA.
//!
//! # A first kernel
//!
//! Make a crate, and add this one to it:
//!
//! ```sh
//! cargo new first && cd first
//! cargo add tegula    # from a checkout or a repository, with --path FOLDER or --git URL
//! ```
//!
//! Put this in `src/main.rs`, and `cargo run` it. It uses the GPU if there is one, and otherwise the CPU.
//!
//! ```
//! use tegula::ir::{Builder, Element, Padding, ScalarType, Tiling};
//! use tegula::runtime::{Arch, Compiled, Device, Error, Jit, Options, args};
//!
//! fn main() -> Result<(), Error> {
//!     // A kernel runs once for each point of a grid. Here each run squares one tile of 64 elements.
//!     let mut b = Builder::new();
//!     let parameters = [Element::pointer(ScalarType::F32), ScalarType::I32.into()];
//!     b.kernel("square", parameters, |b, [data, length]| {
//!         let tensor = b.make_tensor_view(data, [length], [1])?;
//!         let tiles = b.make_tiled_view(tensor, &[64], Tiling::Partition, Some(Padding::Zero), None)?;
//!         let [block, _, _] = b.get_tile_block_id()?;
//!         let x = b.load_view(tiles, &[block])?;
//!         let squares = b.mulf(x, x)?;
//!         b.store_view(squares, tiles, &[block]).map(drop)
//!     })?;
//!     let module = b.finish()?;
//!     println!("{module}");
//!
//!     let device = Device::auto();
//!     let kernel = Jit::new(&device).load(&module)?.kernel("square")?;
//!     let x = device.tensor(&[100], &[3f32; 100])?;
//!     // SAFETY: the kernel stays within the length that it is given, and `x` has that many elements.
//!     unsafe { kernel.launch([2, 1, 1], &args![&x, 100]) }?;
//!     assert_eq!(x.to_vec::<f32>()?, [9.0; 100]);
//!
//!     // PTX for any architecture needs no GPU.
//!     println!("{}", Compiled::new(&module, &Options::new(Arch::Sm90))?.ptx());
//!     Ok(())
//! }
//! ```
//!
//! That is the way for a compiler, which makes kernels from data. To write them by hand in Rust syntax, see [`frontend`].
//!
//! # Where things are
//!
//! | To | Use |
//! |---|---|
//! | make a module | [`ir::Builder`], or [`load`] for a file of text or bytecode |
//! | leave types open, and solve them | [`passes::infer_types`] |
//! | read and rewrite a module | [`ir::Module`], [`passes::Pipeline`] |
//! | write bytecode for NVIDIA's tools | [`bytecode::write`] |
//! | get PTX, and learn what it costs and why | [`runtime::Compiled`], [`ptx::explain()`] |
//! | launch, cache and tune | [`runtime::Jit`], [`runtime::Autotuner`] |
//! | find undefined behaviour with no GPU | [`runtime::Device::cpu_checked`] |
//! | test with random programs | [`smith`], [`differential`] |
//! | shrink a kernel that fails | [`reduce`] |
//! | test a pass with text files | [`filetest`] |
//!
//! The package's `docs` folder is the manual, and `examples` has whole programs.
//!
//! # Features
//!
//! Both are on by default.
//!
//! | Feature | Effect |
//! |---|---|
//! | `cli` | Builds the `tegula` command, and [`filetest`]. A library that leaves it out does not build `clap`. |
//! | `pin-cuda-version` | Builds `cudarc` for CUDA 12.8, whatever is installed. Leave it out only if your own `cudarc` names another version; if none is named, `cudarc` asks `nvcc`. |
//!
//! For `wasm32`, leave out both. The crate then has [`ir`], [`bytecode`], [`passes`], [`ptx`] and [`smith`].
//!
#![doc = include_str!("../docs/compatibility.md")]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(not(target_family = "wasm"))]
pub mod differential;
#[cfg(feature = "cli")]
pub mod filetest;
#[cfg(feature = "cli")]
mod process;
#[cfg(not(target_family = "wasm"))]
pub mod reduce;

#[cfg(not(target_family = "wasm"))]
#[doc(inline)]
pub use tegula_frontend as frontend;
// Inlined, it would bring the thousand pages of `cudarc` with it.
#[cfg(not(target_family = "wasm"))]
#[doc(no_inline)]
pub use tegula_runtime as runtime;
#[doc(inline)]
pub use {
    tegula_bytecode as bytecode, tegula_ir as ir, tegula_passes as passes, tegula_ptx as ptx,
    tegula_smith as smith,
};

/// Reads a module from the contents of a file, be they text or bytecode. `name` is for diagnostics.
///
/// ```
/// let module = tegula::load("empty.mlir", b"cuda_tile.module @m { entry @k() { return } }")?.verify()?;
/// let bytecode = tegula::bytecode::write(&module)?;
/// assert_eq!(&*tegula::load("empty.tilebc", &bytecode)?.entries()[0].name, "k");
/// # Ok::<(), tegula::ir::Diagnostic>(())
/// ```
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

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/back-ends.md")]
struct BackEndsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/costs.md")]
struct CostsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/testing.md")]
struct TestingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/runtime.md")]
struct RuntimePage;

#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
struct KernelsPage;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
