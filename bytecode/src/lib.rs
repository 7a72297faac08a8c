//! Reader and writer for CUDA Tile IR bytecode.
