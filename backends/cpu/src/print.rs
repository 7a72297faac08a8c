//! `print_tko` and `assert`.

use tegula_ir::scalar::printf::{Conversion, Piece, pieces};
use tegula_ir::{Op, Role, ScalarType, Value};

use crate::block::{Block, Outcome};
use crate::value::{Datum, row_major_strides};

/// The cost of one byte of output, which keeps an endless loop from printing gigabytes.
const STEPS_PER_BYTE: u64 = 8;

/// A conversion that does not suit its operand has no defined output, so it gets the operand's value.
fn format_element(conversion: &Conversion<'_>, ty: ScalarType, bits: u64) -> String {
    let conversion = conversion.for_type(ty);
    match (ty.float(), conversion.takes_float()) {
        (Some(format), true) => conversion.float(format.to_f64(bits)),
        (Some(format), false) => conversion.integer(format.to_f64(bits) as i64 as u64, 64),
        (None, true) => conversion.float(ty.int().value(bits, ty != ScalarType::I1) as f64),
        (None, false) if ty == ScalarType::I1 => conversion.integer(bits, 8),
        (None, false) => conversion.integer(bits, ty.bits().min(conversion.integer_bits())),
    }
}

impl Block<'_> {
    pub(crate) fn print(&mut self, op: Op) -> Outcome<Datum> {
        let mut operands = self.module.group(op, Role::Values).iter();
        let mut text = String::new();
        for piece in pieces(self.module.text(op)) {
            match piece {
                Piece::Text(literal) => {
                    self.spend(op, literal.len() as u64 * STEPS_PER_BYTE)?;
                    text.push_str(literal);
                }
                Piece::Conversion(conversion) => {
                    if let Some(&operand) = operands.next() {
                        self.print_tile(op, operand, &conversion, &mut text)?;
                    }
                }
            }
        }
        // As on a GPU, a kernel cannot tell that nobody reads what it prints.
        match &self.turn {
            Some(turn) => turn.print(text),
            None => drop(self.output.as_mut().map(|output| output.write_all(text.as_bytes()))),
        }
        self.past(op).map(Datum::Token)
    }

    /// Appends nested lists, as in `[[1, 2], [3, 4]]`.
    fn print_tile(
        &mut self,
        op: Op,
        value: Value,
        conversion: &Conversion<'_>,
        text: &mut String,
    ) -> Outcome {
        let (shape, ty) = (self.module.shape(value), self.module.element(value).storage());
        let lists: Vec<usize> =
            row_major_strides(shape).iter().zip(shape).map(|(stride, extent)| stride * extent).collect();
        let brackets = |index: usize| lists.iter().filter(|&&size| index.is_multiple_of(size)).count();
        for index in 0..self.module.element_count(value) {
            let start = text.len();
            text.push_str(if index > 0 { ", " } else { "" });
            text.push_str(&"[".repeat(brackets(index)));
            text.push_str(&format_element(conversion, ty, self.tile(value).bits.get(index)));
            text.push_str(&"]".repeat(brackets(index + 1)));
            self.spend(op, (text.len() - start) as u64 * STEPS_PER_BYTE)?;
        }
        Ok(())
    }

    pub(crate) fn assert(&mut self, op: Op) -> Outcome {
        let condition = self.module.operand(op, Role::Condition);
        self.spend(op, self.module.element_count(condition) as u64)?;
        for index in 0..self.module.element_count(condition) {
            if self.defined(op, condition, index, "the condition")? == 0 {
                return Err(self.error_at(
                    op,
                    condition,
                    index,
                    format_args!("failed: {}", self.module.text(op)),
                ));
            }
        }
        Ok(())
    }
}
