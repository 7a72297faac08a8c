//! Reference interpreter for CUDA Tile IR.
