//! The verifier.

use crate::{Diagnostics, Module};

/// A module that has passed the verifier. Back ends take only this.
#[derive(Clone, Debug)]
pub struct Verified(Module);

impl Verified {
    /// The module, to change it.
    pub fn into_inner(self) -> Module {
        self.0
    }
}

impl std::ops::Deref for Verified {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0
    }
}

impl Module {
    /// Checks every rule of the format, and gives the proof that back ends ask for.
    pub fn verify(self) -> Result<Verified, Diagnostics> {
        self.check().map(|()| Verified(self))
    }

    /// Checks every rule of the format, leaving the module with the caller.
    pub fn check(&self) -> Result<(), Diagnostics> {
        let mut errors = Vec::new();
        for op in self.walk_all() {
            if self.kind(op).is_terminator() != self.next_op(op).is_none() {
                errors.push(self.error(op, "a region must end with its only terminator"));
            }
        }
        Diagnostics::check(errors)
    }
}
