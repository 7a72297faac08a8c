//! Launches that are made ready once.

use std::panic::Location;

use tegula_runtime::encoded::Bound;
use tegula_runtime::{Device, Error};

use crate::launch::placed;

/// A loaded kernel with its grid and arguments, to be launched any number of times at the least cost.
///
/// It keeps its tensors alive and does not borrow them, so one's output can be the next one's input. `'a` is the borrow
/// of any `cudarc` slices: see [`Launch::prepare_borrowed`](crate::Launch::prepare_borrowed).
#[derive(Debug)]
pub struct Prepared<'a> {
    pub(crate) bound: Bound<'a>,
    pub(crate) caller: &'static Location<'static>,
}

impl Prepared<'_> {
    /// Runs it. On a GPU this only queues it.
    pub fn launch(&self) -> Result<(), Error> {
        self.bound.launch(None).map_err(|error| placed(error, self.caller))
    }

    /// Like [`Prepared::launch`], on another stream of the same device.
    pub fn launch_on(&self, device: &Device) -> Result<(), Error> {
        self.bound.launch(Some(device)).map_err(|error| placed(error, self.caller))
    }

    /// The grid that it runs on.
    pub fn grid(&self) -> [u32; 3] {
        self.bound.grid()
    }
}
