//! One device, tensor and JIT interface over tegula's back ends.
