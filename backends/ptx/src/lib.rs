//! PTX back end for CUDA Tile IR.
