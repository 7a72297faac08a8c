//! Running a closure so that its work is noted and not done: to make a graph, or to find its kernels.

use std::cell::RefCell;

use tegula_cuda::BorrowedSlice;

use crate::graph::Capture;
use crate::precompile::Rehearsal;
use crate::work::{Operand, Work};
use crate::{Device, Error, ErrorKind};

pub(crate) enum Recording {
    Capture(Capture),
    Rehearsal(Rehearsal),
}

thread_local! {
    static CURRENT: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

/// Runs `work` with `recording` as this thread's, and gives that back.
pub(crate) fn record<T>(recording: Recording, work: impl FnOnce() -> T) -> (T, Recording) {
    /// Puts back the recording that was interrupted, if any, even when `work` panics.
    struct Restore(Option<Recording>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    let _outer = Restore(CURRENT.replace(Some(recording)));
    let result = work();
    (result, CURRENT.take().expect("inner recordings restore this one"))
}

/// Lends this thread's recording, if it has one.
pub(crate) fn with<T>(action: impl FnOnce(&mut Recording) -> T) -> Option<T> {
    // The destructor of another thread-local value may launch after this one is gone.
    CURRENT.try_with(|current| current.borrow_mut().as_mut().map(action)).ok().flatten()
}

/// Whether a recording takes `work`, which then must not be done.
pub(crate) fn note(
    device: &Device,
    work: &Work<'_>,
    operands: &[Operand<'_>],
    slices: &[BorrowedSlice<'_>],
) -> Result<bool, Error> {
    let noted = with(|recording| match recording {
        Recording::Capture(capture) => capture.add(device, work, operands, slices),
        Recording::Rehearsal(_) => Ok(()),
    });
    Ok(noted.transpose()?.is_some())
}

pub(crate) fn is_on() -> bool {
    with(|_| ()).is_some()
}

pub(crate) fn is_rehearsing() -> bool {
    with(|recording| matches!(recording, Recording::Rehearsal(_))).unwrap_or(false)
}

/// Refuses `action`, such as "reading a tensor", which needs the work before it to have been done.
pub(crate) fn forbid(action: &str) -> Result<(), Error> {
    let place = with(|recording| match recording {
        Recording::Capture(_) => "`Device::capture`",
        Recording::Rehearsal(_) => "`precompile` or a tuner's closure",
    });
    place.map_or(Ok(()), |place| {
        let problem = format_args!("{action} is not possible inside {place}, where no work is done yet");
        Err(Error::new(ErrorKind::Argument, problem))
    })
}

/// Whether to go on with `action`, which a graph cannot hold and a rehearsal passes over.
pub(crate) fn permits(action: &str) -> Result<bool, Error> {
    if is_rehearsing() { Ok(false) } else { forbid(action).map(|()| true) }
}
