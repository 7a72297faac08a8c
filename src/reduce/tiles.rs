//! Steps that make tiles smaller, and constants plainer.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::trace::Trace;
use super::{Edit, edit};
use crate::differential::{Argument, Case};
use crate::ir::{Attr, AttrKey, Dense, Module, Number, OpKind, Role, Shape, TypeData, Value};

/// Which extents to halve. Ops tie shapes together in many ways, and each of these keeps some of them.
#[derive(Clone)]
enum Halving {
    /// Every extent of this size.
    Extent(usize),
    /// In every tile of more than one element, the first of its largest extents, or the last.
    Largest { last: bool },
    /// Every extent above 1 that is this far from the last dimension.
    Inner(usize),
    /// One dimension of the tiles of one shape.
    Dimension(Shape, usize),
}

impl Halving {
    fn apply(&self, shape: &[usize]) -> Shape {
        let largest = shape.iter().max();
        let is_halved = |dim: usize| match self {
            Halving::Extent(extent) => shape[dim] == *extent,
            Halving::Largest { last: false } => {
                shape.iter().position(|extent| Some(extent) == largest) == Some(dim)
            }
            Halving::Largest { last: true } => {
                shape.iter().rposition(|extent| Some(extent) == largest) == Some(dim)
            }
            Halving::Inner(distance) => dim + distance + 1 == shape.len(),
            Halving::Dimension(whole, own) => **whole == *shape && *own == dim,
        };
        (0..shape.len()).map(|dim| if is_halved(dim) { shape[dim].div_ceil(2) } else { shape[dim] }).collect()
    }
}

fn values(m: &Module) -> Vec<Value> {
    let defined = |op| m.results(op).iter().chain(m.regions(op).iter().flat_map(|&region| m.args(region)));
    m.entries()
        .iter()
        .flat_map(|entry| m.args(entry.body))
        .chain(m.walk_all().flat_map(defined))
        .copied()
        .collect()
}

/// The corner of `elements` with the shape `part`: the first, or the last.
fn corner(elements: &Dense, whole: &[usize], part: &[usize], is_last: bool) -> Dense {
    let position = |mut index: usize| {
        let (mut position, mut stride) = (0, 1);
        for (&whole, &part) in whole.iter().zip(part).rev() {
            position += (index % part + if is_last { whole - part } else { 0 }) * stride;
            (index, stride) = (index / part, stride * whole);
        }
        position
    };
    let count = if elements.is_splat() { 1 } else { part.iter().product() };
    Dense::new(elements.element(), (0..count).map(|index| elements.bits(position(index))))
}

/// Gives every tile and view the shape that `change` makes of its own.
fn reshape_all(draft: &mut Draft, change: impl Fn(&[usize]) -> Shape, keeps_last: bool) {
    let m = &mut draft.m;
    for value in values(m) {
        let (old, mut data) = (Shape::from(m.shape(value)), m.type_of(value).clone());
        let new = change(&old);
        match &mut data {
            TypeData::Tile(tile) => tile.shape.clone_from(&new),
            TypeData::TiledView(view) => view.tile_shape.clone_from(&new),
            _ => {}
        }
        let ty = m.intern(data);
        m.set_type(value, ty);
        if let Some((op, elements)) = m.def_op(value).zip(m.constant(value)) {
            m.set_attr(op, Attr::Value(corner(elements, &old, &new, keeps_last)));
        }
    }
    // What a `testing$func` returns has shrunk with the rest.
    for index in 0..m.entries().len() {
        let types =
            m.operands(m.terminator(m.entries()[index].body)).iter().map(|&value| m.ty(value)).collect();
        m.entries_mut()[index].results.iter_mut().zip([types]).for_each(|(results, types)| *results = types);
    }
}

/// Halves extents, in all the types that must agree on them.
pub(super) fn shrink<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let m = &case.module;
    let shapes: BTreeSet<&[usize]> = values(m).into_iter().map(|value| m.shape(value)).collect();
    let (largest, rank) = (
        shapes.iter().copied().flatten().max().map_or(0, |extent| extent.ilog2()),
        shapes.iter().map(|shape| shape.len()).max(),
    );
    // The same halving may help again at once.
    let general = [Halving::Largest { last: false }, Halving::Largest { last: true }]
        .into_iter()
        .chain((0..rank.unwrap_or(0)).map(Halving::Inner));
    let repeated = general.flat_map(|halving| vec![halving; largest as usize]);
    let extents = (1..=largest).rev().map(|bits| Halving::Extent(1 << bits));
    let dimensions =
        shapes.iter().flat_map(|shape| (0..shape.len()).map(|dim| Halving::Dimension((*shape).into(), dim)));
    let both_halves = |halving: Halving| {
        [false, true].map(|keeps_last| {
            let halving = halving.clone();
            edit(move |draft| {
                reshape_all(draft, |shape| halving.apply(shape), keeps_last);
                Some(())
            })
        })
    };
    extents.chain(repeated).chain(dimensions).flat_map(both_halves).collect()
}

/// Where every tile has one element, makes them scalars, which need no views.
pub(super) fn scalars<'a>(_: &Case, trace: &'a Trace) -> Vec<Edit<'a>> {
    let change = move |draft: &mut Draft| {
        values(&draft.m).into_iter().all(|value| draft.m.element_count(value) == 1).then_some(())?;
        reshape_all(draft, |_| Shape::new(), false);
        for op in draft.m.walk_all().collect::<Vec<_>>().into_iter().rev() {
            let Some(&result) = draft.m.results(op).first() else { continue };
            match draft.m.kind(op) {
                OpKind::Reshape | OpKind::Broadcast | OpKind::Permute | OpKind::Extract => {
                    draft.m.replace(op, &[draft.m.operands(op)[0]]);
                }
                OpKind::LoadView => {
                    let number = trace.visits(result).first()?.get(0);
                    let parameter = draft.parameter(number.ty.into(), Argument::Number(number))?;
                    draft.m.replace_all_uses(result, parameter);
                    draft.remove(op)?;
                }
                OpKind::StoreView => {
                    let stored = draft.m.operand(op, Role::Value);
                    let ty = draft.m.scalar_type(stored);
                    let pointer = draft.tensor(ty, vec![0; ty.bytes()])?;
                    let token = draft.m.build_before(op, |b| b.store_ptr(pointer, stored)).ok()?;
                    draft.m.replace(op, &[token]);
                }
                _ if draft.m.tiled_view(result).is_some() => draft.m.erase(op),
                _ => {}
            }
        }
        Some(())
    };
    vec![edit(change)]
}

/// Fills a constant with one number.
pub(super) fn simpler_constants<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let (m, mut edits) = (&case.module, Vec::new());
    for (op, elements) in
        m.walk_all().filter_map(|op| Some((op, m.dense(op).filter(|elements| !elements.is_splat())?)))
    {
        let plain = [0.0, 1.0].map(|value| Number::from_f64(elements.element(), value));
        for number in
            plain.into_iter().chain((0..elements.stored_count().min(4)).map(|index| elements.get(index)))
        {
            edits.push(edit(move |draft| {
                draft.m.attr(draft.live(op)?, AttrKey::Value)?;
                draft.m.set_attr(op, Attr::Value(Dense::splat(number)));
                Some(())
            }));
        }
    }
    edits
}
