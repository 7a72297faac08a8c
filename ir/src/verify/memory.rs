//! Typing rules of views, loads, stores, atomics and tokens.

use super::rules::{Checked, FLOATS, INTEGERS, Named, Rules, one_of};
use crate::MemoryOrder::{self, *};
use crate::OpKind::{self, *};
use crate::ScalarType::{self, *};
use crate::{
    AtomicMode, Attr, AttrKey, Effects, Global, MemoryScope, Module, Op, PointerKind, Reduction, Role,
    TiledView, Tiling, TypeData,
};

/// The types that atomics move without arithmetic.
const WORDS: &[ScalarType] = &[I32, I64, F32, F64];

pub(crate) fn check_get_global(m: &Module, op: Op, global: Option<&Global>) -> Checked {
    let name = m.symbol(op).escape_debug();
    let element = global.ok_or_else(|| format!("there is no global `{name}`"))?.value.element();
    let found = m.type_of(m.result(op));
    let fits = found.element().is_none_or(|pointer| pointer.pointee() == Some(element));
    ensure!(fits, "expected a pointer to {element} like the global `{name}`, found {found}");
    Ok(())
}

fn is_multimem(kind: OpKind) -> bool {
    matches!(kind, MultimemLoadReduceView | MultimemReduceView | MultimemStoreView)
}

impl<'m> Rules<'m> {
    pub(super) fn tensor_view(self) -> Checked {
        let (pointer, result) = (self.get(Role::Pointer), self.result());
        let base = self.scalar_pointer(pointer)?;
        let TypeData::TensorView(tensor) = result.ty else { return result.expected("a tensor view") };
        if (tensor.element, tensor.pointer_kind) != (base.pointee, base.kind) {
            return result
                .expected(format_args!("a view with the element type and pointer kind of {}", pointer.ty));
        }
        for (role, sizes) in [(Role::Shape, &tensor.shape), (Role::Strides, &tensor.strides)] {
            let (wanted, found) =
                (sizes.iter().filter(|size| size.is_none()).count(), self.group(role).count());
            ensure!(found == wanted, "expected {wanted} dynamic {role} operands for {tensor}, found {found}");
            self.group(role).try_for_each(|size| self.scalar_of(size, INTEGERS))?;
        }
        self.alike(self.group(Role::Shape).chain(self.group(Role::Strides)))
    }

    pub(super) fn tiled_view(self) -> Checked {
        let (source, result) = (self.get(Role::View), self.result());
        let TypeData::TensorView(tensor) = source.ty else { return source.expected("a tensor view") };
        let name = self.kind().mnemonic().trim_start_matches("make_");
        match result.ty.as_tiled_view() {
            Some(view) if view.tiling.type_name() == name && view.tensor == *tensor => Ok(()),
            _ => result.expected(format_args!("a {name} of {tensor}")),
        }
    }

    fn tiles(self, view: Named<'m>) -> Checked<&'m TiledView> {
        view.ty
            .as_tiled_view()
            .map_or_else(|| view.expected("a partition, strided or gather-scatter view"), Ok)
    }

    pub(super) fn shape_query(self) -> Checked {
        let view = self.get(Role::View);
        let rank = match (self.kind(), view.ty) {
            (GetTensorShape, TypeData::TensorView(tensor)) => tensor.shape.len(),
            (GetTensorShape, _) => return view.expected("a tensor view"),
            _ => self.tiles(view)?.tile_shape.len(),
        };
        let found = self.results().count();
        ensure!(found == rank, "expected {rank} results, one for each dimension, found {found}");
        self.results().try_for_each(|result| self.scalar_of(result, INTEGERS))
    }

    pub(super) fn alloca(self) -> Checked {
        let element = self.scalar_pointer(self.result())?.pointee;
        let (count, alignment) = (self.m.alloca_count(self.op), self.m.alignment(self.op));
        ensure!(i64::try_from(count.max(alignment)).is_ok(), "num_elem and alignment must fit in i64");
        ensure!(alignment.is_power_of_two(), "the alignment must be a power of two, found {alignment}");
        let size = element.bytes() as u64;
        ensure!(
            alignment >= size,
            "expected an alignment of at least {size} bytes for {element}, found {alignment}"
        );
        Ok(())
    }

    pub(super) fn join_tokens(self) -> Checked {
        let found = self.m.operands(self.op).len();
        ensure!(found >= 2, "expected two or more tokens, found {found}");
        self.group(Role::Values).try_for_each(|token| self.token(token))?;
        self.tokens()
    }

    /// What every access has: a kind of pointer, an ordering and scope, tokens, and maybe an operation.
    fn access(self, element: ScalarType, pointer_kind: Option<PointerKind>) -> Checked {
        let (m, op, kind) = (self.m, self.op, self.kind());
        let is_multicast = pointer_kind == Some(PointerKind::Multicast);
        ensure!(is_multicast || !is_multimem(kind), "expected a view of multicast memory");
        ensure!(!is_multicast || is_multimem(kind), "only the multimem ops can access multicast memory");

        let orders: &[MemoryOrder] = match (kind, kind.effects()) {
            (AtomicRedView, _) => &[Relaxed],
            (MultimemReduceView, _) => &[Relaxed, Release],
            (_, Effects::Read) => &[Weak, Relaxed, Acquire],
            (_, Effects::Write) => &[Weak, Relaxed, Release],
            _ => &[Relaxed, Acquire, Release, AcqRel],
        };
        let order = m.memory_order(op);
        ensure!(orders.contains(&order), "expected the memory ordering {}, found {order}", one_of(orders));
        match m.memory_scope(op) {
            Some(scope) if order == Weak => {
                return Err(format!("a weak access takes no memory scope, found {scope}"));
            }
            None if order != Weak => return Err(format!("the memory ordering {order} needs a memory scope")),
            Some(MemoryScope::System) if kind == AtomicRedView => {
                return Err("expected the memory scope tl_blk or device, found sys".into());
            }
            _ => {}
        }

        let (operation, elements): (_, &[_]) = match kind {
            AtomicCas => ("compare-and-swap", WORDS),
            AtomicRmw | AtomicRedView => match m.atomic_mode(op) {
                AtomicMode::Xchg if kind == AtomicRedView => return Err("xchg is not a reduction".into()),
                AtomicMode::Xchg => ("xchg", WORDS),
                AtomicMode::AddF => ("addf", FLOATS),
                mode => (mode.keyword(), &[I32, I64]),
            },
            MultimemLoadReduceView if matches!(m.reduction(op), Reduction::Min | Reduction::Max) => {
                (m.reduction(op).keyword(), &[I32, I64, F16, BF16])
            }
            _ if m.reduction(op) != Reduction::Add => (m.reduction(op).keyword(), &[I32, I64]),
            _ if is_multimem(kind) => ("multicast memory", &[I32, I64, F16, BF16, F32, F64]),
            _ => return self.tokens(),
        };
        ensure!(
            elements.contains(&element),
            "expected {} for {operation}, found {element}",
            one_of(elements)
        );
        self.tokens()
    }

    /// The tiles that an access reads from or writes to memory.
    fn moved(self) -> impl Iterator<Item = Named<'m>> {
        let loaded = (self.m.results(self.op).len() == 2).then(|| self.result());
        [Role::Value, Role::Expected, Role::Padding]
            .into_iter()
            .filter_map(move |role| self.optional(role))
            .chain(loaded)
    }

    pub(super) fn pointer_access(self) -> Checked {
        let pointers = self.get(Role::Pointer);
        let (pointer, shape) = (self.pointers(pointers)?, pointers.ty.shape());
        let in_context = |problem| format!("for {}, {problem}", pointers.ty);
        self.optional(Role::Mask).map_or(Ok(()), |mask| self.is_tile(mask, shape, I1)).map_err(in_context)?;
        self.moved().try_for_each(|tile| self.is_tile(tile, shape, pointer.pointee)).map_err(in_context)?;
        self.access(pointer.pointee, pointer.kind)
    }

    pub(super) fn view_access(self) -> Checked {
        let (kind, operand) = (self.kind(), self.get(Role::View));
        let view = self.tiles(operand)?;
        if is_multimem(kind) && view.tiling != Tiling::Partition {
            return operand.expected("a partition view");
        }
        if kind == AtomicRedView && (view.sparse_dim().is_some() || view.padding.is_some()) {
            return operand.expected("a partition or strided view with no padding value");
        }
        self.moved().try_for_each(|tile| self.is_tile(tile, &view.tile_shape, view.tensor.element))?;
        self.indices(view)?;
        self.access(view.tensor.element, view.tensor.pointer_kind)
    }

    fn indices(self, view: &TiledView) -> Checked {
        let (rank, found) = (view.tile_shape.len(), self.m.indices(self.op).len());
        ensure!(found == rank, "expected {rank} indices, found {found}");
        if let Some(Attr::InBounds(dims)) = self.m.attr(self.op, AttrKey::InBounds) {
            ensure!(dims.len() == rank, "expected {rank} values for inbounds, found {}", dims.len());
        }
        let indices = || self.group(Role::Indices).enumerate();
        for (dim, index) in indices() {
            if view.sparse_dim() == Some(dim) {
                self.is_tile(index, &view.tile_shape[dim..=dim], self.tile_of(index, INTEGERS)?)?;
            } else {
                self.scalar_of(index, INTEGERS)?;
            }
        }
        self.alike(indices().filter(|&(dim, _)| view.sparse_dim() != Some(dim)).map(|(_, index)| index))
    }
}
