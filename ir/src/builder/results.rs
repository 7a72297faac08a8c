//! Result types from operand types. Where an operand's type is open, so is that part of the result's.

use smallvec::{SmallVec, smallvec};

use super::{Builder, Result};
use crate::{Attr, Element, Module, Op, OpKind, OpenType, Results, ScalarType, Shape, Type, TypeData, Value};

type Inferred<T> = std::result::Result<T, String>;

/// An op that is about to be made. The typing rule checks it afterwards, so a misuse need only give some type here.
pub(super) struct Typing<'a> {
    pub(super) m: &'a mut Module,
    pub(super) groups: &'a [&'a [Value]],
    pub(super) attrs: &'a [Attr],
    pub(super) defers: bool,
}

impl Typing<'_> {
    fn operand(&self, group: usize) -> Value {
        self.groups[group][0]
    }

    /// What is known of a tile.
    pub(super) fn known(&self, value: Value) -> Inferred<OpenType> {
        let ty = self.m.type_of(value);
        ty.known_tile().ok_or_else(|| format!("expected a tile, found {ty}"))
    }

    pub(super) fn intern(&mut self, known: OpenType) -> Inferred<Type> {
        let data = TypeData::from(known);
        data.check().map(|()| self.m.intern(data))
    }

    /// The result of an op that works element by element: the shape of its operands, and this element type.
    pub(super) fn elementwise(&mut self, element: Option<Element>) -> Inferred<Type> {
        let mut shape = self.known(self.operand(0))?.shape;
        for &value in self.groups.iter().copied().flatten() {
            let other = if self.m.is_token(value) { continue } else { self.known(value)?.shape };
            if other.is_none() || (self.defers && other != shape) {
                shape = None;
            }
        }
        self.intern(OpenType { shape, element })
    }

    /// The element type of the first of `groups` that has a known one.
    fn element_of(&self, groups: std::ops::RangeFrom<usize>) -> Option<Element> {
        self.groups[groups].iter().find_map(|group| self.m.type_of(*group.first()?).element())
    }

    fn dim(&self) -> usize {
        self.attrs
            .iter()
            .rev()
            .find_map(|attr| if let Attr::Dim(dim) = attr { Some(*dim) } else { None })
            .unwrap_or(0)
    }

    /// The type of a tile whose shape follows from `source`'s, if that is known.
    fn reshaped(&mut self, source: Value, change: impl FnOnce(Shape) -> Option<Shape>) -> Inferred<Type> {
        let known = self.known(source)?;
        self.intern(OpenType { shape: known.shape.and_then(change), ..known })
    }

    fn only_result(&mut self, kind: OpKind) -> Inferred<Type> {
        use OpKind::*;
        let first = self.groups.first().and_then(|group| group.first()).map(|&value| self.m.ty(value));
        let is_uniform = || self.groups.iter().all(|group| Some(self.m.ty(group[0])) == first);
        match kind {
            CmpF | CmpI => self.elementwise(Some(ScalarType::I1.into())),
            PtrToInt => self.elementwise(Some(ScalarType::I64.into())),
            Select => self.elementwise(self.element_of(1..)),
            Offset | FPowI => self.elementwise(self.m.type_of(self.operand(0)).element()),
            _ if matches!(kind.family(), crate::Family::Float | crate::Family::Integer) => match first {
                Some(ty) if is_uniform() => Ok(ty),
                _ => self.elementwise(self.element_of(0..)),
            },
            Assume => Ok(self.m.ty(self.operand(0))),
            Insert => Ok(self.m.ty(self.operand(1))),
            MmaF | MmaFScaled | MmaI if self.defers => {
                self.intern(OpenType { shape: None, element: self.m.type_of(self.operand(2)).element() })
            }
            MmaF | MmaFScaled | MmaI => Ok(self.m.ty(self.operand(2))),
            Cat => {
                let (dim, rhs) = (self.dim(), self.known(self.operand(1))?.shape);
                self.reshaped(self.operand(0), |mut shape| {
                    let added = rhs?.get(dim).copied().unwrap_or(0);
                    shape.get_mut(dim).into_iter().for_each(|extent| *extent += added);
                    Some(shape)
                })
            }
            Permute => {
                let order = self.attrs.iter().rev().find_map(|attr| {
                    if let Attr::Permutation(order) = attr { Some(&order[..]) } else { None }
                });
                self.reshaped(self.operand(0), |shape| match order {
                    Some(order) if crate::types::is_permutation(order, shape.len()) => {
                        Some(order.iter().map(|&dim| shape[dim]).collect())
                    }
                    _ => Some(shape),
                })
            }
            LoadPtr | AtomicCas | AtomicRmw => match self.m.type_of(self.operand(0)).element() {
                Some(element) => self.elementwise(Some(element.pointee().map_or(element, Element::Scalar))),
                None => self.elementwise(None),
            },
            LoadView | MultimemLoadReduceView => match self.m.type_of(self.operand(0)) {
                TypeData::TiledView(view) => {
                    let tile = TypeData::tile(&view.tile_shape, view.tensor.element);
                    Ok(self.m.intern(tile))
                }
                other => Err(format!("expected a partition, strided or gather-scatter view, found {other}")),
            },
            _ => Err("its operands do not determine its result type, so that must be given".into()),
        }
    }

    pub(super) fn results(&mut self, kind: OpKind) -> Inferred<SmallVec<[Type; 4]>> {
        Ok(match kind.info().results {
            Results::None => SmallVec::new(),
            Results::Token => smallvec![Type::TOKEN],
            Results::One => smallvec![self.only_result(kind)?],
            Results::TileAndToken => smallvec![self.only_result(kind)?, Type::TOKEN],
            Results::GridAxes => smallvec![self.m.tile_type(&[], ScalarType::I32); 3],
            Results::Variadic if matches!(kind, OpKind::Reduce | OpKind::Scan) => {
                let (dim, values) = (self.dim(), self.groups[0]);
                let without_dim = |mut shape: Shape| {
                    if kind == OpKind::Reduce && dim < shape.len() {
                        shape.remove(dim);
                    }
                    Some(shape)
                };
                values.iter().map(|&value| self.reshaped(value, without_dim)).collect::<Inferred<_>>()?
            }
            Results::Variadic => {
                return Err("its operands do not determine its result types, so those must be given".into());
            }
        })
    }
}

impl Builder {
    /// Makes an op with no regions whose result types follow from its operands; otherwise as
    /// [`build`](Self::build).
    #[track_caller]
    pub fn infer(&mut self, kind: OpKind, groups: &[&[Value]], attrs: &[Attr]) -> Result<Op> {
        self.emit(kind, groups, attrs, &[], |typing| typing.results(kind))
    }

    /// The first result of [`infer`](Self::infer).
    #[track_caller]
    pub(super) fn value(&mut self, kind: OpKind, groups: &[&[Value]], attrs: &[Attr]) -> Result<Value> {
        self.infer(kind, groups, attrs).map(|op| self.module.result(op))
    }

    /// The result of an op with one, whose type `result` gives.
    #[track_caller]
    pub(super) fn typed(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        attrs: &[Attr],
        result: impl FnOnce(&mut Typing) -> Inferred<Type>,
    ) -> Result<Value> {
        self.emit(kind, groups, attrs, &[], |typing| Ok(smallvec![result(typing)?]))
            .map(|op| self.module.result(op))
    }
}
