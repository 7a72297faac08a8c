//! Generator of valid, well-defined random CUDA Tile IR programs.
