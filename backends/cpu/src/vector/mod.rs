//! Loops that do the common elementwise ops with the host's vector instructions.
//!
//! They are only a faster way to the bits that [`Elementwise`] gives, and the tests hold each of them to that.

pub(crate) mod convert;
mod float;
mod format;
mod functions;
mod integer;
mod selection;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;
use tegula_ir::scalar::Elementwise;
use tegula_ir::{Comparison, Family, Module, Op, OpKind, Value};

pub(crate) use self::selection::Selection;
use crate::lanes::{Lanes, Packed};

/// A splat is spelt out for this many elements, and used again for the rest.
const SPLAT_ELEMENTS: usize = 1024;

type Body = dyn Fn([&[u8]; 3], &mut [u8]) + Send + Sync;

/// Fills a packed result from three packed operands. An op with fewer takes its last one again.
pub(crate) struct Loop(Box<Body>);

/// Turns lines into their running totals. Takes the elements from one of a line to the next, and whether to go backwards.
pub(crate) type Scan = Box<dyn Fn(&mut [u8], usize, bool) + Send + Sync>;

/// The loops of one op.
pub(crate) struct Vectorised {
    pub apply: Loop,
    /// Gives a byte for each element, which is not zero where the result may be undefined.
    pub doubt: Option<Loop>,
    pub folds: Option<Folds>,
}

/// The loops of an op that reductions and scans are made of.
pub(crate) struct Folds {
    /// Combines each two neighbours of its operand.
    pub halve: Loop,
    pub scan: Scan,
}

/// The operands of an elementwise op, as a [`Loop`] takes them.
pub(crate) fn three_operands(module: &Module, op: Op) -> [Value; 3] {
    let operands = module.operands(op);
    [0, 1, 2].map(|index| operands[index.min(operands.len() - 1)])
}

impl Vectorised {
    pub(crate) fn of(module: &Module, op: Op, exact: Elementwise) -> Option<Vectorised> {
        use OpKind::*;
        match module.kind(op) {
            Bitcast | IntToPtr | PtrToInt | PtrToPtr | ExtI | TruncI | FToF | FToI | IToF => {
                convert::of(module, op, exact)
            }
            AbsF | NegF | Select => integer::of(module, op),
            kind if kind.family() == Family::Float || kind == CmpF => float::of(module, op),
            _ => integer::of(module, op),
        }
    }

    /// `widths` are those of [`Loop::map`].
    pub(crate) fn may_be_undefined(
        &self,
        operands: [&Lanes; 3],
        [a, b, c, _]: [usize; 4],
        count: usize,
    ) -> bool {
        self.doubt.as_ref().is_some_and(|doubt| doubt.map(operands, [a, b, c, 1], count).any())
    }

    fn doubting(self, doubt: Option<Loop>) -> Vectorised {
        Vectorised { doubt, ..self }
    }
}

impl From<Loop> for Vectorised {
    fn from(apply: Loop) -> Vectorised {
        Vectorised { apply, doubt: None, folds: None }
    }
}

impl Loop {
    /// The operands may be longer than the result needs.
    pub(crate) fn run(&self, operands: [&[u8]; 3], result: &mut [u8]) {
        self.0(operands, result);
    }

    /// Runs on whole tiles. `widths` are the bytes of an element of each operand, and of the result.
    pub(crate) fn map(&self, operands: [&Lanes; 3], widths: [usize; 4], count: usize) -> Packed {
        let step =
            if operands.iter().any(|lanes| lanes.is_same()) { count.min(SPLAT_ELEMENTS) } else { count };
        let a = operands[0].packed(widths[0], step);
        let b = operands[1].packed(widths[1], step);
        let c = if std::ptr::eq(operands[1], operands[2]) {
            b.clone()
        } else {
            operands[2].packed(widths[2], step)
        };
        let mut result = Packed::unfilled(widths[3], count);
        for (part, bytes) in result.bytes_mut().chunks_mut(step * widths[3]).enumerate() {
            let start = |i: usize| if operands[i].is_same() { 0 } else { part * step * widths[i] };
            self.run([&a.bytes()[start(0)..], &b.bytes()[start(1)..], &c.bytes()[start(2)..]], bytes);
        }
        result
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn each<A: Pod, B: Pod, C: Pod, R: Pod, F: Fn(A, B, C) -> R>(
    a: &[A],
    b: &[B],
    c: &[C],
    result: &mut [R],
    function: F,
) {
    let (a, b, c) = (&a[..result.len()], &b[..result.len()], &c[..result.len()]);
    for i in 0..result.len() {
        result[i] = function(a[i], b[i], c[i]);
    }
}

/// What a loop does to one element.
trait Lane: Copy + Send + Sync + 'static {}
impl<F: Copy + Send + Sync + 'static> Lane for F {}

fn ternary<A: Pod, B: Pod, C: Pod, R: Pod>(function: impl Fn(A, B, C) -> R + Lane) -> Loop {
    Loop(Box::new(move |[a, b, c], result| {
        each(cast_slice(a), cast_slice(b), cast_slice(c), cast_slice_mut(result), function);
    }))
}

fn binary<A: Pod, B: Pod, R: Pod>(function: impl Fn(A, B) -> R + Lane) -> Loop {
    ternary(
        #[inline(always)]
        move |a, b, _: B| function(a, b),
    )
}

fn unary<A: Pod, R: Pod>(function: impl Fn(A) -> R + Lane) -> Loop {
    ternary(
        #[inline(always)]
        move |a, _: A, _: A| function(a),
    )
}

fn commutative<T: Pod>(function: impl Fn(T, T) -> T + Lane) -> Vectorised {
    let scan = move |bytes: &mut [u8], step: usize, reverse: bool| {
        let elements: &mut [T] = cast_slice_mut(bytes);
        if step == 1 {
            let add = |total: Option<T>, element: &mut T| {
                *element = total.map_or(*element, |total| function(total, *element));
                Some(*element)
            };
            let _ = if reverse {
                elements.iter_mut().rfold(None, add)
            } else {
                elements.iter_mut().fold(None, add)
            };
            return;
        }
        let mut slices = elements.chunks_mut(step);
        let mut next = || if reverse { slices.next_back() } else { slices.next() };
        let Some(mut totals) = next() else { return };
        while let Some(slice) = next() {
            slice.iter_mut().zip(totals).for_each(|(element, total)| *element = function(*total, *element));
            totals = slice;
        }
    };
    let halve = unary(move |[earlier, later]: [T; 2]| function(earlier, later));
    Vectorised { folds: Some(Folds { halve, scan: Box::new(scan) }), ..binary(function).into() }
}

/// `unordered` is the result where either value is a NaN.
fn compare<T: Pod, V: PartialOrd>(
    comparison: Comparison,
    unordered: bool,
    value: impl Fn(T) -> V + Lane,
) -> Loop {
    use std::cmp::Ordering::*;
    // An unordered comparison is the negation of an ordered one.
    let [less, equal, greater] = [Less, Equal, Greater].map(|order| comparison.holds(order) != unordered);
    let flip = u8::from(unordered);
    match (less, equal, greater) {
        (true, false, false) => binary(move |a, b| u8::from(value(a) < value(b)) ^ flip),
        (true, true, false) => binary(move |a, b| u8::from(value(a) <= value(b)) ^ flip),
        (false, false, true) => binary(move |a, b| u8::from(value(a) > value(b)) ^ flip),
        (false, true, true) => binary(move |a, b| u8::from(value(a) >= value(b)) ^ flip),
        (false, true, false) => binary(move |a, b| u8::from(value(a) == value(b)) ^ flip),
        _ => binary(move |a, b| {
            u8::from(value(a).partial_cmp(&value(b)).is_some_and(|order| order.is_ne())) ^ flip
        }),
    }
}

pub(crate) fn greatest_u32() -> Loop {
    ternary(|a: u32, b: u32, c: u32| a.max(b).max(c))
}
