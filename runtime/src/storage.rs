//! The memory behind a tensor, which graphs and prepared launches share with it.

use std::sync::Arc;

use tegula_cuda::Buffer;

use crate::device::Backend;
use crate::host::Host;
use crate::{Device, Error};

/// An allocation, freed when the last of its holders is dropped.
pub(crate) enum Storage {
    Host { host: Arc<Host>, address: u64 },
    Cuda(Buffer),
}

impl Storage {
    /// `size` bytes. Unless they are `cleared`, the caller must overwrite them all.
    pub fn new(device: &Device, size: usize, cleared: bool) -> Result<Arc<Storage>, Error> {
        Ok(Arc::new(match &device.backend {
            Backend::Cpu(host, _) | Backend::Emu(host) => {
                Storage::Host { address: host.allocate(size)?, host: host.clone() }
            }
            Backend::Cuda(gpu) => Storage::Cuda(gpu.allocate(size, cleared)?),
        }))
    }

    pub fn address(&self) -> u64 {
        match self {
            Storage::Host { address, .. } => *address,
            Storage::Cuda(buffer) => buffer.address(),
        }
    }

    pub fn buffer(&self) -> Option<&Buffer> {
        match self {
            Storage::Host { .. } => None,
            Storage::Cuda(buffer) => Some(buffer),
        }
    }

    /// Fills `bytes` from those at `offset`, which must exist.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        match self {
            Storage::Host { host, address } => {
                host.with_buffer(*address, |buffer| bytes.copy_from_slice(&buffer[offset..][..bytes.len()]))
            }
            Storage::Cuda(buffer) => buffer.read(offset, bytes)?,
        }
        Ok(())
    }

    /// Overwrites the bytes at `offset`, which must exist.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        match self {
            Storage::Host { host, address } => {
                host.with_buffer(*address, |buffer| buffer[offset..][..bytes.len()].copy_from_slice(bytes))
            }
            Storage::Cuda(buffer) => buffer.write(offset, bytes)?,
        }
        Ok(())
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Storage::Host { host, address } = self {
            host.free(*address);
        }
    }
}
