//! How a kernel is launched.

/// What a launcher has to know of a compiled kernel, beside its name.
///
/// A kernel follows the convention of NVIDIA's tile launchers: one grid point for each tile block, a block of (1, 1, 1),
/// no dynamic shared memory, and exactly the entry's parameters. The PTX itself says how many threads there are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchSpec {
    /// Threads in each thread block.
    pub threads: u32,
    /// Thread blocks for each grid point, along x.
    pub cluster: u32,
    /// Bytes of static shared memory in each thread block.
    pub shared_bytes: u32,
    /// The size of each parameter in bytes: 1, 2, 4 or 8.
    pub parameter_bytes: Vec<u32>,
}

impl LaunchSpec {
    #[doc(hidden)]
    pub fn new(threads: u32, cluster: u32, shared_bytes: u32, parameter_bytes: Vec<u32>) -> LaunchSpec {
        LaunchSpec { threads, cluster, shared_bytes, parameter_bytes }
    }

    /// The bytes that all parameters take, each aligned to its size.
    pub fn total_parameter_bytes(&self) -> usize {
        self.parameter_bytes
            .iter()
            .fold(0, |end: usize, &bytes| end.next_multiple_of(bytes as usize) + bytes as usize)
    }
}
