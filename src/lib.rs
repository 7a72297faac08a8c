//! CUDA Tile IR in pure Rust.
