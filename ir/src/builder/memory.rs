//! Builder methods for views, loads, stores, atomics and tokens.

use super::{Builder, Result};
use crate::{
    AtomicMode, Attr, Dense, Element, Global, MemoryOrder, MemoryScope, OpKind, Padding, Reduction,
    ScalarType, Shape, TensorView, TiledView, Tiling, TypeData, Value,
};

/// An extent or stride of a tensor view. Both `i64` and [`Value`] convert to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Known at compile time.
    Static(i64),
    /// An integer scalar.
    Dynamic(Value),
}

impl From<i64> for Size {
    fn from(size: i64) -> Self {
        Self::Static(size)
    }
}

impl From<Value> for Size {
    fn from(size: Value) -> Self {
        Self::Dynamic(size)
    }
}

/// What the type says of each size, and the operands for the rest.
fn split(sizes: impl IntoIterator<Item: Into<Size>>) -> (Vec<Option<i64>>, Vec<Value>) {
    let mut operands = Vec::new();
    let statics = sizes.into_iter().map(|size| match size.into() {
        Size::Static(size) => Some(size),
        Size::Dynamic(value) => {
            operands.push(value);
            None
        }
    });
    (statics.collect(), operands)
}

/// An atomic is relaxed and device-wide unless `with` says otherwise.
fn atomic(operation: Option<Attr>) -> Vec<Attr> {
    [MemoryOrder::Relaxed.into(), MemoryScope::Device.into()].into_iter().chain(operation).collect()
}

/// Views.
impl Builder {
    /// A strided array at `pointer`. Strides count elements. To mix constants and values, convert each:
    /// `b.make_tensor_view(a, [rows, columns], [Size::from(columns), 1.into()])`.
    #[track_caller]
    pub fn make_tensor_view(
        &mut self,
        pointer: Value,
        shape: impl IntoIterator<Item: Into<Size>>,
        strides: impl IntoIterator<Item: Into<Size>>,
    ) -> Result<Value> {
        let ((shape, dynamic_shape), (strides, dynamic_strides)) = (split(shape), split(strides));
        self.typed(OpKind::MakeTensorView, &[&[pointer], &dynamic_shape, &dynamic_strides], &[], |typing| {
            let Some(Element::Pointer(base)) = typing.known(pointer)?.element else {
                return Err(format!("expected a pointer of known type, found {}", typing.m.type_of(pointer)));
            };
            let data = TypeData::TensorView(TensorView {
                element: base.pointee,
                shape,
                strides,
                pointer_kind: base.kind,
            });
            data.check().map(|()| typing.m.intern(data))
        })
    }

    /// `tensor` cut into adjacent tiles, with no padding value. See [`make_tiled_view`](Self::make_tiled_view)
    /// for more.
    #[track_caller]
    pub fn make_partition_view(&mut self, tensor: Value, tile_shape: &[usize]) -> Result<Value> {
        self.make_tiled_view(tensor, tile_shape, Tiling::Partition, None, None)
    }

    /// `tensor` cut into tiles that start `traversal_strides` apart.
    #[track_caller]
    pub fn make_strided_view(
        &mut self,
        tensor: Value,
        tile_shape: &[usize],
        traversal_strides: &[usize],
    ) -> Result<Value> {
        self.make_tiled_view(
            tensor,
            tile_shape,
            Tiling::Strided { traversal_strides: traversal_strides.into() },
            None,
            None,
        )
    }

    /// `tensor` cut into tiles whose slices along `sparse_dim` are indexed one by one.
    #[track_caller]
    pub fn make_gather_scatter_view(
        &mut self,
        tensor: Value,
        tile_shape: &[usize],
        sparse_dim: usize,
    ) -> Result<Value> {
        self.make_tiled_view(tensor, tile_shape, Tiling::GatherScatter { sparse_dim }, None, None)
    }

    /// Any of the three tiled views, with what loads give outside the tensor, and the tensor dimension of each
    /// tile dimension.
    #[track_caller]
    pub fn make_tiled_view(
        &mut self,
        tensor: Value,
        tile_shape: &[usize],
        tiling: Tiling,
        padding: Option<Padding>,
        dim_map: Option<&[usize]>,
    ) -> Result<Value> {
        let kind = match tiling {
            Tiling::Partition => OpKind::MakePartitionView,
            Tiling::Strided { .. } => OpKind::MakeStridedView,
            Tiling::GatherScatter { .. } => OpKind::MakeGatherScatterView,
        };
        self.typed(kind, &[&[tensor]], &[], |typing| {
            let TypeData::TensorView(tensor) = typing.m.type_of(tensor).clone() else {
                return Err(format!("expected a tensor view, found {}", typing.m.type_of(tensor)));
            };
            let plain = TiledView::new(tensor, tile_shape, tiling);
            let dim_map = dim_map.map_or(plain.dim_map, Shape::from);
            let data = TypeData::TiledView(TiledView { dim_map, padding, ..plain });
            data.check().map(|()| typing.m.intern(data))
        })
    }

    /// The extents of a tensor view, as scalars of type `element`.
    #[track_caller]
    pub fn get_tensor_shape(&mut self, tensor: Value, element: ScalarType) -> Result<Vec<Value>> {
        self.shape_query(OpKind::GetTensorShape, tensor, element)
    }

    /// The number of valid indices along each dimension of a tiled view, as scalars of type `element`.
    #[track_caller]
    pub fn get_index_space_shape(&mut self, view: Value, element: ScalarType) -> Result<Vec<Value>> {
        self.shape_query(OpKind::GetIndexSpaceShape, view, element)
    }

    #[track_caller]
    fn shape_query(&mut self, kind: OpKind, view: Value, element: ScalarType) -> Result<Vec<Value>> {
        let op = self.emit(kind, &[&[view]], &[], &[], |typing| {
            let rank = typing.m.tensor_view(view).map_or(0, |tensor| tensor.shape.len());
            Ok(smallvec::smallvec![typing.m.tile_type(&[], element); rank])
        })?;
        Ok(self.module.results(op).to_vec())
    }
}

/// Memory. An op that gives a tile also has a token: see [`token_of`](Self::token_of). The others give their
/// token. Loads and stores are weak, and atomics relaxed and device-wide, unless [`with`](Self::with) gives a
/// [`MemoryOrder`] and [`MemoryScope`].
impl Builder {
    /// Loads the tile of `view` at `indices`.
    #[track_caller]
    pub fn load_view(&mut self, view: Value, indices: &[Value]) -> Result<Value> {
        self.value(OpKind::LoadView, &[&[view], indices], &[])
    }

    /// Stores `tile` as the tile of `view` at `indices`.
    #[track_caller]
    pub fn store_view(&mut self, tile: Value, view: Value, indices: &[Value]) -> Result<Value> {
        self.value(OpKind::StoreView, &[&[tile], &[view], indices], &[])
    }

    /// Loads through a tile of pointers.
    #[track_caller]
    pub fn load_ptr(&mut self, pointers: Value) -> Result<Value> {
        self.value(OpKind::LoadPtr, &[&[pointers]], &[])
    }

    /// Stores `tile` through a tile of pointers.
    #[track_caller]
    pub fn store_ptr(&mut self, pointers: Value, tile: Value) -> Result<Value> {
        self.value(OpKind::StorePtr, &[&[pointers], &[tile]], &[])
    }

    /// Atomically combines `tile` into memory, and gives what was there.
    #[track_caller]
    pub fn atomic_rmw(&mut self, pointers: Value, mode: AtomicMode, tile: Value) -> Result<Value> {
        self.value(OpKind::AtomicRmw, &[&[pointers], &[tile]], &atomic(Some(mode.into())))
    }

    /// Atomically stores `tile` where memory holds `expected`, and gives what was there.
    #[track_caller]
    pub fn atomic_cas(&mut self, pointers: Value, expected: Value, tile: Value) -> Result<Value> {
        self.value(OpKind::AtomicCas, &[&[pointers], &[expected], &[tile]], &atomic(None))
    }

    /// Atomically combines `tile` into the tile of `view` at `indices`.
    #[track_caller]
    pub fn atomic_red_view(
        &mut self,
        view: Value,
        indices: &[Value],
        mode: AtomicMode,
        tile: Value,
    ) -> Result<Value> {
        self.value(OpKind::AtomicRedView, &[&[view], indices, &[tile]], &atomic(Some(mode.into())))
    }

    /// Loads a tile from every device's copy of multicast memory, and combines them.
    #[track_caller]
    pub fn multimem_load_reduce_view(
        &mut self,
        view: Value,
        indices: &[Value],
        reduction: Reduction,
    ) -> Result<Value> {
        self.value(OpKind::MultimemLoadReduceView, &[&[view], indices], &[reduction.into()])
    }

    /// Combines `tile` into every device's copy of multicast memory.
    #[track_caller]
    pub fn multimem_reduce_view(
        &mut self,
        view: Value,
        indices: &[Value],
        reduction: Reduction,
        tile: Value,
    ) -> Result<Value> {
        self.value(OpKind::MultimemReduceView, &[&[view], &[tile], indices], &atomic(Some(reduction.into())))
    }

    /// Stores `tile` to every device's copy of multicast memory.
    #[track_caller]
    pub fn multimem_store_view(&mut self, tile: Value, view: Value, indices: &[Value]) -> Result<Value> {
        self.value(OpKind::MultimemStoreView, &[&[view], &[tile], indices], &[])
    }

    /// A pointer to `count` elements of scratch memory that last to the end of this region. They are aligned as
    /// one element is, unless with an [`Attr::Alignment`].
    #[track_caller]
    pub fn alloca(&mut self, element: ScalarType, count: u64) -> Result<Value> {
        let ty = self.tile_type(&[], Element::pointer(element))?;
        self.typed(
            OpKind::Alloca,
            &[],
            &[Attr::Count(count), Attr::Alignment(element.bytes() as u64)],
            |_| Ok(ty),
        )
    }

    /// Adds a global of `count` elements to the module, and gives it to set its other fields.
    #[track_caller]
    pub fn global(&mut self, name: &str, count: usize, elements: Dense) -> Result<&mut Global> {
        let ty = self.tile_type(&[count], elements.element())?;
        self.check_name(name)?;
        if !elements.is_splat() && elements.stored_count() != count {
            return Err(
                self.misuse(format_args!("expected {count} elements, found {}", elements.stored_count()))
            );
        }
        Ok(self.module.add_global(Global::new(name, ty, elements)))
    }

    /// A pointer to the global of this name.
    #[track_caller]
    pub fn get_global(&mut self, name: &str) -> Result<Value> {
        self.typed(OpKind::GetGlobal, &[], &[Attr::Symbol(name.into())], |typing| {
            let global = typing
                .m
                .global(name)
                .ok_or_else(|| format!("there is no global `{}`", name.escape_debug()))?;
            Ok(typing.m.tile_type(&[], Element::pointer(global.value.element())))
        })
    }
}

/// Tokens.
impl Builder {
    /// The token of the load or atomic that gave `tile`.
    #[track_caller]
    pub fn token_of(&self, tile: Value) -> Result<Value> {
        let m = &self.module;
        match self.is_in_scope(tile).then(|| m.def_op(tile)).flatten() {
            Some(op) if m.kind(op).info().results == crate::Results::TileAndToken => Ok(m.results(op)[1]),
            _ => Err(self.misuse("only the result of a load or atomic in scope has a token")),
        }
    }

    /// A token that comes after nothing.
    #[track_caller]
    pub fn make_token(&mut self) -> Result<Value> {
        self.value(OpKind::MakeToken, &[], &[])
    }

    /// A token that comes after two or more others.
    #[track_caller]
    pub fn join_tokens(&mut self, tokens: &[Value]) -> Result<Value> {
        self.value(OpKind::JoinTokens, &[tokens], &[])
    }

    /// A token that comes after `token` for accesses through any virtual address of the same memory.
    #[track_caller]
    pub fn memory_fence_alias(&mut self, token: Value) -> Result<Value> {
        self.value(OpKind::MemoryFenceAlias, &[&[token]], &[])
    }
}
