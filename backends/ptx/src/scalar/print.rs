//! `print_tko` and `assert`, for one thread to execute.
//!
//! The format that reaches the driver is rebuilt from the operands' types, so no format can make it
//! read what was not passed.

use std::ops::Range;

use tegula_ir::scalar::printf::{Conversion, Piece, pieces};
use tegula_ir::{Module, Op, Role, ScalarType, Value};

use super::{convert, extend, integer_ty};
use crate::thread::Ty::U32;
use crate::thread::{Builder, Class, Cmp, Operand};

/// The most that the driver's `vprintf` takes.
const MAX_ARGUMENTS: usize = 32;

/// Output that is held back, so that it is printed in one piece where possible.
#[derive(Default)]
struct Line {
    format: String,
    arguments: Vec<(Class, Operand)>,
}

impl Line {
    fn text(&mut self, text: &str) {
        self.format += &text.replace('%', "%%").replace('\0', "");
    }

    fn element(&mut self, b: &mut Builder, conversion: Conversion, scalar: ScalarType, value: Operand) {
        if self.arguments.len() == MAX_ARGUMENTS {
            self.flush(b, Operand::TRUE);
        }
        let conversion = conversion.for_type(scalar);
        let signed = scalar != ScalarType::I1
            && (conversion.takes_float() || matches!(conversion.letter(), 'd' | 'i'));
        let (length, letter, class) = match conversion.letter() {
            letter if conversion.takes_float() || letter == 'p' => ("", letter, Class::B64),
            'c' => ("", 'c', Class::B32),
            's' | 'S' | 'n' => ("ll", 'u', Class::B64),
            letter => ("ll", letter, Class::B64),
        };
        let argument = if conversion.takes_float() {
            convert(b, scalar, ScalarType::F64, signed, value)
        } else {
            extend(b, scalar, value, integer_ty(class, signed))
        };
        self.format += &conversion.spelled(length, letter);
        self.arguments.push((class, argument));
    }

    fn flush(&mut self, b: &mut Builder, guard: Operand) {
        let Line { format, arguments } = std::mem::take(self);
        if !format.is_empty() {
            b.vprintf(guard, format.as_bytes(), &arguments);
        }
    }
}

/// A stretch of what a `print_tko` prints.
pub enum Segment<'a> {
    Text(&'a str),
    /// Elements of a tile, by their row-major indices. Their number is a power of two that divides the first.
    Elements {
        conversion: Conversion<'a>,
        value: Value,
        range: Range<usize>,
    },
}

/// What `op` prints, with its tiles cut into segments of at most `bytes`.
pub fn segments(module: &Module, op: Op, bytes: usize) -> Vec<Segment<'_>> {
    let (mut values, mut segments) = (module.group(op, Role::Values).iter(), Vec::new());
    for piece in pieces(module.text(op)) {
        match piece {
            Piece::Text(text) => segments.push(Segment::Text(text)),
            Piece::Conversion(conversion) => {
                let Some(&value) = values.next() else { break };
                let count = module.element_count(value);
                let length = count.min(1 << (bytes / module.scalar_type(value).bytes()).ilog2());
                let ranges = (0..count).step_by(length).map(|start| start..start + length);
                segments.extend(ranges.map(|range| Segment::Elements { conversion, value, range }));
            }
        }
    }
    segments
}

/// Prints `segments` in the threads where `guard` holds, which should be one of the tile block.
///
/// `fetch(b, n, value, index)` gives the element of the `n`th segment's value at a row-major `B32` index.
/// Up to 32 elements in all are printed by one call, which other blocks cannot interrupt.
pub fn print(
    b: &mut Builder,
    guard: Operand,
    module: &Module,
    segments: &[Segment],
    fetch: &mut dyn FnMut(&mut Builder, usize, Value, Operand) -> Operand,
) {
    let mut line = Line::default();
    b.if_(guard, false);
    for (position, segment) in segments.iter().enumerate() {
        let (conversion, value, range) = match segment {
            Segment::Text(text) => {
                line.text(text);
                continue;
            }
            Segment::Elements { conversion, value, range } => (*conversion, *value, range),
        };
        let (shape, scalar) = (module.shape(value), module.element(value).storage());
        let before =
            |index: usize| separator(row_lengths(shape).take_while(|&row| index.is_multiple_of(row)).count());
        line.text(&if range.start == 0 { "[".repeat(shape.len()) } else { before(range.start) });
        // Extents are powers of two, so every run of this many elements has the same brackets inside it.
        let mut run = |b: &mut Builder, line: &mut Line, start: Operand| {
            for offset in 0..range.len().min(MAX_ARGUMENTS) {
                if offset > 0 {
                    line.text(&before(offset));
                }
                let index = b.add(U32, start, offset);
                let element = fetch(b, position, value, index);
                line.element(b, conversion, scalar, element);
            }
        };
        run(b, &mut line, range.start.into());
        if range.len() > MAX_ARGUMENTS {
            line.flush(b, Operand::TRUE);
            let start = b.var_with(U32, range.start + MAX_ARGUMENTS);
            let rest = b.loop_(false);
            b.no_unroll();
            separate(b, shape, start);
            run(b, &mut line, start);
            line.flush(b, Operand::TRUE);
            let next = b.add(U32, start, MAX_ARGUMENTS);
            b.assign(start, next);
            let more = b.setp(Cmp::Lt, U32, next, range.end);
            b.end_loop_while(rest, more);
        }
        if range.end == module.element_count(value) {
            line.text(&"]".repeat(shape.len()));
        }
    }
    line.flush(b, Operand::TRUE);
    b.end_if();
}

/// The number of elements inside each level of brackets, innermost first.
fn row_lengths(shape: &[usize]) -> impl Iterator<Item = usize> {
    (0..shape.len()).rev().map(|axis| shape[axis..].iter().product())
}

/// A comma, inside as many brackets as rows end there.
fn separator(rows_ended: usize) -> String {
    format!("{}, {}", "]".repeat(rows_ended), "[".repeat(rows_ended))
}

/// Prints what stands before the element at `index`, which starts a run.
fn separate(b: &mut Builder, shape: &[usize], index: Operand) {
    let mut pending = Operand::TRUE;
    for (ended, row) in row_lengths(shape).enumerate().filter(|&(_, row)| row > MAX_ARGUMENTS) {
        let within = b.rem(U32, index, row);
        let continues = b.setp(Cmp::Ne, U32, within, 0);
        let here = b.and(Class::Pred, pending, continues);
        b.vprintf(here, separator(ended).as_bytes(), &[]);
        pending = b.not(Class::Pred, continues);
    }
}

/// Fails an `assert` in the threads where `guard` holds; `index` is the row-major `B32` index of the
/// false element that the thread holds.
pub fn assert_fail(b: &mut Builder, guard: Operand, module: &Module, op: Op, index: Operand) {
    let (file, line) = assert_place(module, op);
    let shape = module.shape(module.operands(op)[0]);
    b.if_(guard, false);
    if !shape.is_empty() {
        let mut report = Line::default();
        report.text(&format!("{file}:{line}: {} at element [", module.text(op)));
        let mut stride: usize = shape.iter().product();
        for (dimension, extent) in shape.iter().enumerate().take(MAX_ARGUMENTS) {
            stride /= extent;
            let rows = b.div(U32, index, stride);
            report.arguments.push((Class::B32, b.rem(U32, rows, *extent)));
            report.format += if dimension == 0 { "%u" } else { ", %u" };
        }
        report.text("]\n");
        report.flush(b, Operand::TRUE);
    }
    b.assert_fail(true, module.text(op), &file, line);
    b.end_if();
}

/// The file and line by which a failed `assert` is reported.
pub fn assert_place(module: &Module, op: Op) -> (String, u32) {
    let place = module.place(op);
    let (file, line) = match (&place.source, place.origin) {
        (Some(source), _) => (&*source.file, source.line),
        (None, tegula_ir::Origin::Text { line, .. }) => (place.input.as_deref().unwrap_or(""), line),
        (None, _) => (place.input.as_deref().unwrap_or(""), 0),
    };
    (file.to_owned(), line)
}
