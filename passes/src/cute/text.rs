//! The `shape:stride` notation.

use std::fmt;
use std::str::FromStr;

use super::{Error, Layout, Leaf, Node, Result};

impl Layout {
    fn write_side(&self, f: &mut fmt::Formatter<'_>, side: fn(&Leaf) -> u64) -> fmt::Result {
        let modes = match &self.0 {
            Node::Leaf(leaf) => return write!(f, "{}", side(leaf)),
            Node::Tuple(modes) => modes,
        };
        f.write_str("(")?;
        for (index, mode) in modes.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            mode.write_side(f, side)?;
        }
        f.write_str(")")
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_side(f, |leaf| leaf.extent)?;
        f.write_str(":")?;
        self.write_side(f, |leaf| leaf.stride)
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A shape or a stride.
enum Nested {
    Number(u64),
    Tuple(Vec<Nested>),
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl Reader<'_> {
    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        let column = self.text.chars().count() - self.rest.chars().count() + 1;
        Error(format!("expected {what} at column {column} of the layout `{}`", self.text))
    }

    fn nested(&mut self, depth: usize) -> Result<Nested> {
        if depth < tegula_ir::limits::MAX_NESTING && self.eat('(') {
            let mut parts = vec![self.nested(depth + 1)?];
            while self.eat(',') && !self.rest.trim_start().starts_with(')') {
                parts.push(self.nested(depth + 1)?);
            }
            return if self.eat(')') { Ok(Nested::Tuple(parts)) } else { Err(self.expected("`,` or `)`")) };
        }
        // C++ prints its compile-time integers with an underscore.
        self.eat('_');
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        let number = digits.parse().map_err(|_| self.expected("a number"))?;
        self.rest = rest;
        Ok(Nested::Number(number))
    }
}

/// With no stride the layout is compact and column-major; `next` is the stride that comes next.
fn assemble(shape: &Nested, stride: Option<&Nested>, next: &mut u64) -> Option<Result> {
    match (shape, stride) {
        (&Nested::Number(extent), Some(&Nested::Number(stride))) => Some(Layout::new(extent, stride)),
        (&Nested::Number(extent), None) => {
            Some(Layout::new(extent, std::mem::replace(next, next.saturating_mul(extent))))
        }
        (Nested::Tuple(shapes), Some(Nested::Tuple(strides))) if shapes.len() == strides.len() => {
            let modes = shapes.iter().zip(strides).map(|(shape, stride)| assemble(shape, Some(stride), next));
            modes.collect::<Option<Vec<_>>>().map(Layout::try_tuple)
        }
        (Nested::Tuple(shapes), None) => shapes
            .iter()
            .map(|shape| assemble(shape, None, next))
            .collect::<Option<Vec<_>>>()
            .map(Layout::try_tuple),
        _ => None,
    }
}

impl FromStr for Layout {
    type Err = Error;

    /// Reads `(4,(2,8)):(1,(32,4))`. A shape alone is compact and column-major.
    fn from_str(text: &str) -> Result {
        let mut reader = Reader { text, rest: text };
        let shape = reader.nested(0)?;
        let stride = reader.eat(':').then(|| reader.nested(0)).transpose()?;
        if !reader.rest.trim().is_empty() {
            return Err(reader.expected("the end"));
        }
        let mismatch = || Err(Error(format!("the shape and the stride of `{text}` are nested differently")));
        assemble(&shape, stride.as_ref(), &mut 1).unwrap_or_else(mismatch)
    }
}
