//! Numbers and the elements of constants.

use super::Parser;
use super::scanner::{Literal, Result};
use crate::limits::{MAX_RANK, MAX_TILE_ELEMENTS};
use crate::{Dense, Element, Number, ScalarType, Type};

/// The elements of a constant as written, which is before its type.
enum Elements {
    Hex(Vec<u8>),
    /// The literals with their offsets, and the shape that their brackets give: none for a splat.
    Listed(Vec<(Literal, u32)>, Vec<usize>),
}

impl Literal {
    /// The number of type `ty` that this spells.
    pub(super) fn number(self, ty: ScalarType) -> std::result::Result<Number, String> {
        let bits = match (self, ty.float()) {
            (Self::Bool(truth), _) if ty == ScalarType::I1 => u64::from(truth),
            (Self::Bool(_), _) => return Err(format!("expected a number of type {ty}, found a boolean")),
            (Self::Float(value), Some(format)) => format.from_f64(value),
            (Self::Hex(encoded), Some(_)) => {
                ensure!(ty.encode(ty.decode(encoded)) == encoded, "{encoded:#x} has too many bits for {ty}");
                ty.decode(encoded)
            }
            (Self::Integer { .. }, Some(_)) => {
                return Err(format!(
                    "expected a number with a point, or hexadecimal bits, for {ty}; found an integer"
                ));
            }
            (_, None) => {
                let value: i128 = self.integer(ty.keyword())?;
                let range = -(1 << (ty.bits() - 1))..=i128::from(ty.mask());
                ensure!(range.contains(&value), "{value} is out of range for {ty}");
                value as u64
            }
        };
        Ok(Number::from_bits(ty, bits))
    }

    /// The type that MLIR gives it when none is written.
    pub(super) fn default_type(self) -> ScalarType {
        match self {
            Self::Bool(_) => ScalarType::I1,
            Self::Integer { .. } | Self::Hex(_) => ScalarType::I64,
            Self::Float(_) => ScalarType::F64,
        }
    }
}

impl Parser<'_> {
    /// `<f32: [1.0, 2.0]> : tile<2xf32>`, or MLIR's `dense<[1.0, 2.0]> : tile<2xf32>`.
    pub(super) fn constant(&mut self) -> Result<(Dense, Type)> {
        let (start, is_builtin) = (self.s.mark(), self.s.eat("dense"));
        self.s.expect("<")?;
        let written = if is_builtin { None } else { Some(self.scalar_type()?) };
        if !is_builtin {
            self.s.expect(":")?;
        }
        let elements = self.elements()?;
        self.s.expect_all("> :")?;
        let type_start = self.s.mark();
        let ty =
            if is_builtin && self.s.eat("tensor") { self.builtin_tensor(type_start)? } else { self.ty()? };
        let data = self.m.type_data(ty);
        let element = match (data.as_tile().map(|tile| tile.element), written) {
            (Some(Element::Scalar(scalar)), _) if written.is_none_or(|written| written == scalar) => scalar,
            (None, Some(written)) if data.is_open() => written,
            (_, Some(written)) => {
                return self
                    .s
                    .error_at(type_start, format_args!("expected a tile of {written}, found {data}"));
            }
            _ => {
                return self.s.error_at(type_start, format_args!("expected a tile of numbers, found {data}"));
            }
        };
        let dense = match elements {
            Elements::Hex(bytes) => Dense::decode(element, data.shape().iter().product(), &bytes)
                .or_else(|problem| self.s.error_at(start, problem))?,
            Elements::Listed(literals, shape) => {
                let bits = literals.into_iter().map(|(literal, offset)| {
                    literal
                        .number(element)
                        .map(|number| number.bits)
                        .or_else(|problem| self.s.error_at(offset as usize, problem))
                });
                let dense = Dense::new(element, bits.collect::<Result<Vec<_>>>()?);
                if !shape.is_empty() && shape != data.shape() {
                    return self.s.error_at(
                        start,
                        format_args!("the elements have the shape {shape:?}, and the type is {data}"),
                    );
                }
                dense
            }
        };
        Ok((dense, ty))
    }

    fn builtin_tensor(&mut self, start: usize) -> Result<Type> {
        let data = self.tile()?;
        data.check().or_else(|problem| self.s.error_at(start, problem)).map(|()| self.m.intern(data))
    }

    fn elements(&mut self) -> Result<Elements> {
        let start = self.s.mark();
        if !self.s.peek("\"") {
            let mut literals = Vec::new();
            let mut shape = self.nested_elements(&mut literals, 0)?;
            shape.reverse();
            return Ok(Elements::Listed(literals, shape));
        }
        let text = self.s.string()?;
        let digit = |digit: &u8| char::from(*digit).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
        match text.strip_prefix("0x").and_then(|digits| digits.as_bytes().chunks(2).map(byte).collect()) {
            Some(bytes) => Ok(Elements::Hex(bytes)),
            None => self.s.error_at(start, "expected `0x` and pairs of hexadecimal digits"),
        }
    }

    /// Gives the shape of what it read, innermost extent first.
    fn nested_elements(&mut self, literals: &mut Vec<(Literal, u32)>, rank: usize) -> Result<Vec<usize>> {
        let start = self.s.mark();
        if literals.len() >= MAX_TILE_ELEMENTS || rank > MAX_RANK {
            let limits = format_args!(
                "a constant is over the limit of {MAX_TILE_ELEMENTS} elements or rank {MAX_RANK}"
            );
            return self.s.error_at(start, limits);
        }
        if !self.s.eat("[") {
            literals.push((self.s.literal()?, start as u32));
            return Ok(Vec::new());
        }
        let (mut shape, mut count) = (self.nested_elements(literals, rank + 1)?, 1);
        while self.s.eat(",") {
            let start = self.s.mark();
            if self.nested_elements(literals, rank + 1)? != shape {
                return self.s.error_at(start, "the lists of a constant must all have one shape");
            }
            count += 1;
        }
        shape.push(count);
        self.s.expect("]").map(|()| shape)
    }
}
