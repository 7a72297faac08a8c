//! Loads and launches tegula's PTX through the CUDA driver.
