//! The conversion between any two number types.

use super::{Builder, Extras, Result};
use crate::{Comparison, Element, Number, ScalarType, Signedness, Value};

impl Builder {
    /// `source` with elements of type `to`, by whichever op that takes; `source` itself if it has them already.
    ///
    /// `signedness` says how integers are read and written. So `true` is 1 if unsigned, and -1 if signed.
    /// As in C, all but zero becomes `true`. The element type of `source` may be open.
    #[track_caller]
    pub fn cast(&mut self, source: Value, to: ScalarType, signedness: Signedness) -> Result<Value> {
        let element = self.is_in_scope(source).then(|| self.module.type_of(source).element()).flatten();
        let Some(from) = element.and_then(Element::scalar) else {
            // Either of these is an error for what is no number, and a placeholder for what is open.
            return if to.is_float() {
                self.itof(source, to, signedness)
            } else {
                self.exti(source, to, signedness)
            };
        };
        match (from.is_float(), to.is_float()) {
            _ if from == to => {
                self.next = Extras::default();
                Ok(source)
            }
            (is_float, _) if to == ScalarType::I1 => {
                let zero = match self.module.known_shape(source).map(<[usize]>::to_vec) {
                    Some(shape) => self.splat(&shape, Number::from_bits(from, 0))?,
                    None => self.literal(0)?,
                };
                match is_float {
                    true => self.cmpf(Comparison::NotEqual, source, zero),
                    false => self.cmpi(Comparison::NotEqual, source, zero, signedness),
                }
            }
            (true, true) => self.ftof(source, to),
            (true, false) => self.ftoi(source, to, signedness),
            (false, true) => self.itof(source, to, signedness),
            (false, false) if to.bits() > from.bits() => self.exti(source, to, signedness),
            (false, false) => self.trunci(source, to),
        }
    }
}
