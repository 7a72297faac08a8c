//! Analyses, simplification and layout planning for CUDA Tile IR.
