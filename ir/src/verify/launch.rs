//! What a valid module must also have for a kernel of it to be compiled or run.

use crate::{Diagnostic, Entry, Module, Op, Padding};

impl Module {
    /// Checks that `entry` can be compiled and launched. The format allows more: see also
    /// [`check_kernel`](Self::check_kernel).
    ///
    /// It refuses a padding value that the view's element type does not have, such as infinity for `f8E4M3FN`.
    pub fn check_runnable(&self, entry: &Entry) -> Result<(), Diagnostic> {
        self.check_kernel(entry)?;
        self.walk(entry.body)
            .try_for_each(|op| check_padding(self, op).map_err(|problem| self.error(op, problem)))
    }
}

pub(crate) fn check_padding(m: &Module, op: Op) -> Result<(), String> {
    let Some(view) = m.results(op).first().and_then(|&result| m.tiled_view(result)) else { return Ok(()) };
    let element = view.tensor.element;
    let Some((padding, format)) = view.padding.zip(element.float()) else { return Ok(()) };
    let nearest = format.to_f64(format.from_f64(padding.value()));
    let (exists, name) = match padding {
        // For `f8E8M0FNU`, which has no zero, this stands for all bits clear.
        Padding::Zero => return Ok(()),
        Padding::NegZero => (nearest.is_sign_negative(), "negative zero"),
        Padding::Nan => (nearest.is_nan(), "NaN"),
        Padding::PosInf | Padding::NegInf => (nearest.is_infinite(), "infinity"),
    };
    ensure!(exists, "the padding value is {padding}, but {element} has no {name}");
    Ok(())
}
