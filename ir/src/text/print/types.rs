//! Types and attribute values as text.

use std::fmt::{self, Display, Formatter, Write};

use crate::text::float::{is_decimal, write_number};
use crate::{
    Assumption, Dense, Element, HintValue, Hints, Number, OpenType, ScalarType, TensorView, TileType,
    TiledView, Tiling, TypeData,
};

/// MLIR prints a constant with more elements than this as one string of hexadecimal digits.
const MAX_LISTED_ELEMENTS: usize = 100;

/// The items with `separator` between them.
pub(crate) fn joined<T: Display>(
    items: impl IntoIterator<Item = T> + Clone,
    separator: &str,
) -> impl Display {
    fmt::from_fn(move |f| {
        items.clone().into_iter().enumerate().try_for_each(|(position, item)| {
            f.write_str(if position > 0 { separator } else { "" })?;
            item.fmt(f)
        })
    })
}

/// A number, or `?`.
pub(super) fn dynamic(number: Option<i64>) -> impl Display {
    fmt::from_fn(move |f| match number {
        Some(number) => number.fmt(f),
        None => f.write_str("?"),
    })
}

/// A string literal. Every byte but printable ASCII is escaped, so that it stays one token on one line.
pub(super) fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        text.bytes().try_for_each(|byte| match byte {
            b'\\' => f.write_str("\\\\"),
            b' '..=b'~' if byte != b'"' => f.write_char(char::from(byte)),
            _ => write!(f, "\\{byte:02X}"),
        })?;
        f.write_char('"')
    })
}

/// A name: bare if it is an identifier, else quoted.
pub(super) fn name(text: &str) -> impl Display {
    let is_bare = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$.".contains(&byte));
    fmt::from_fn(move |f| if is_bare { f.write_str(text) } else { quoted(text).fmt(f) })
}

/// `<f32: [1.0, 2.0]>`: the elements of a constant, nested by `shape`.
pub(super) fn dense(dense: &Dense, shape: &[usize]) -> impl Display {
    fmt::from_fn(move |f| {
        let (ty, count) = (dense.element(), dense.stored_count());
        write!(f, "<{ty}: ")?;
        if count > MAX_LISTED_ELEMENTS {
            f.write_str("\"0x")?;
            // Text has a byte for each `i1`, where bytecode has a bit.
            let bytes = if ty == ScalarType::I1 {
                dense.stored().map(|bit| bit as u8).collect()
            } else {
                dense.encoded()
            };
            bytes.iter().try_for_each(|byte| write!(f, "{byte:02X}"))?;
            return f.write_str("\">");
        }
        let is_whole = shape.iter().try_fold(1usize, |all, &extent| all.checked_mul(extent)) == Some(count);
        let flat = [count];
        let shape = if count == 1 {
            &[]
        } else if is_whole {
            shape
        } else {
            &flat[..]
        };
        let lists_at = |index: usize| {
            let sizes =
                shape.iter().rev().scan(1, |size, extent| Some(*size * extent).inspect(|&new| *size = new));
            sizes.filter(|&size| index.is_multiple_of(size)).count()
        };
        for (index, bits) in dense.stored().enumerate() {
            write!(f, "{}{}", if index > 0 { ", " } else { "" }, "[".repeat(lists_at(index)))?;
            write_number(f, Number { ty, bits })?;
            f.write_str(&"]".repeat(lists_at(index + 1)))?;
        }
        f.write_str(">")
    })
}

impl Display for Element {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Pointer(pointer) => match pointer.kind {
                Some(kind) => write!(f, "ptr<{}, <{kind}>>", pointer.pointee),
                None => write!(f, "ptr<{}>", pointer.pointee),
            },
        }
    }
}

impl Display for TileType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("tile<")?;
        self.shape.iter().try_for_each(|extent| write!(f, "{extent}x"))?;
        write!(f, "{}>", self.element)
    }
}

impl Display for TensorView {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("tensor_view<")?;
        self.shape.iter().try_for_each(|&extent| write!(f, "{}x", dynamic(extent)))?;
        self.element.fmt(f)?;
        if !self.shape.is_empty() {
            write!(f, ", strides=[{}]", joined(self.strides.iter().map(|&stride| dynamic(stride)), ","))?;
        }
        self.pointer_kind.iter().try_for_each(|kind| write!(f, ", #cuda_tile.ptr_attr<{kind}>"))?;
        f.write_str(">")
    }
}

impl Display for TiledView {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}<tile=({}), ", self.tiling.type_name(), joined(&self.tile_shape, "x"))?;
        if let Tiling::Strided { traversal_strides } = &self.tiling {
            write!(f, "traversal_strides=[{}], ", joined(traversal_strides, ","))?;
        }
        self.padding.iter().try_for_each(|padding| write!(f, "padding_value = {padding}, "))?;
        self.tensor.fmt(f)?;
        if !self.dim_map.iter().copied().eq(0..self.tile_shape.len()) {
            write!(f, ", dim_map=[{}]", joined(&self.dim_map, ", "))?;
        }
        self.sparse_dim().iter().try_for_each(|dim| write!(f, ", sparse_dim={dim}"))?;
        f.write_str(">")
    }
}

impl Display for TypeData {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tile(tile) => tile.fmt(f),
            Self::Bare(element) => element.fmt(f),
            Self::Token => f.write_str("token"),
            Self::TensorView(tensor) => tensor.fmt(f),
            Self::TiledView(view) => view.fmt(f),
            Self::Open(OpenType { shape: None, element: Some(element) }) => write!(f, "tile<*x{element}>"),
            Self::Open(OpenType { shape: Some(shape), element }) => {
                f.write_str("tile<")?;
                shape.iter().try_for_each(|extent| write!(f, "{extent}x"))?;
                write!(f, "{}>", element.map_or("_".into(), |element| element.to_string()))
            }
            Self::Open(_) => f.write_str("_"),
        }
    }
}

/// With its type, as in `1.000000e+00 : f32`, unless the literal implies it: `true`, `1` (`i64`), `1.0` (`f64`).
impl Display for Number {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_number(f, *self)?;
        let is_implied = match self.ty {
            ScalarType::I1 | ScalarType::I64 => true,
            ScalarType::F64 => is_decimal(*self),
            _ => false,
        };
        if is_implied { Ok(()) } else { write!(f, " : {}", self.ty) }
    }
}

impl Display for Assumption {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::DivBy { divisor, every, along } => {
                write!(f, "div_by<{divisor}")?;
                f.write_str(if every.is_some() || along.is_some() { "," } else { "" })?;
                every.iter().try_for_each(|every| write!(f, " every {every}"))?;
                along.iter().try_for_each(|along| write!(f, " along {along}"))?;
                f.write_str(">")
            }
            Self::SameElements(runs) => write!(f, "same_elements<[{}]>", joined(runs, ", ")),
            Self::Bounded { lower, upper } => write!(f, "bounded<{}, {}>", dynamic(*lower), dynamic(*upper)),
        }
    }
}

impl Display for HintValue {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) if number.ty == ScalarType::I32 => write_number(f, *number),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => quoted(text).fmt(f),
        }
    }
}

impl Display for Hints {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("<")?;
        for (position, (arch, hints)) in self.iter().enumerate() {
            let hints = hints.iter().map(|(key, value)| format!("{} = {value}", name(key)));
            write!(
                f,
                "{}{} = {{{}}}",
                if position > 0 { ", " } else { "" },
                name(arch),
                joined(hints, ", ")
            )?;
        }
        f.write_str(">")
    }
}
