//! The type table. Each reference says which sort of type it wants, so no entry can lead back to itself.

use tegula_ir::{
    Element, Padding, PointerKind, PointerType, ScalarType, Shape, TensorView, TiledView, Tiling, Type,
    TypeData, Version, limits,
};

use super::Reader;
use super::cursor::{Cursor, Result};
use crate::format::{DYNAMIC, scalar_tag, type_tag};

impl<'a> Reader<'a> {
    /// Follows a type index, and decodes the whole entry from its tag; `None` means the wrong sort of type.
    fn follow<T>(
        &self,
        at: &mut Cursor,
        wanted: &str,
        decode: impl FnOnce(u64, &mut Cursor<'a>) -> Result<Option<T>>,
    ) -> Result<T> {
        let start = *at;
        let mut entry = self.types.entry(at.below(self.types.len(), "a type index")?)?;
        let tag = entry.varint()?;
        match decode(tag, &mut entry)? {
            Some(found) => entry.finish("a type").map(|()| found),
            None => start
                .error(format_args!("expected {wanted} of version {}, found type tag {tag}", self.version)),
        }
    }

    fn scalar_of(&self, tag: u64) -> Option<ScalarType> {
        ScalarType::ALL
            .iter()
            .copied()
            .find(|&scalar| scalar_tag(scalar) == tag && scalar.since() <= self.version)
    }

    pub(super) fn scalar_type(&self, at: &mut Cursor) -> Result<ScalarType> {
        self.follow(at, "a number type", |tag, _| Ok(self.scalar_of(tag)))
    }

    #[inline]
    pub(super) fn value_type(&mut self, at: &mut Cursor) -> Result<Type> {
        let mut start = *at;
        let index = at.below(self.types.len(), "a type index")?;
        if let Some(ty) = self.value_types[index] {
            return Ok(ty);
        }
        let data =
            self.follow(&mut start, "a tile, token or view type", |tag, entry| self.decode(tag, entry))?;
        data.check().or_else(|problem| self.types.entry(index)?.error(problem))?;
        Ok(*self.value_types[index].insert(self.module.intern(data)))
    }

    /// The parameter types of a kernel.
    pub(super) fn signature(&mut self, at: &mut Cursor) -> Result<Vec<Type>> {
        let mut entry = self.follow(at, "a function type", |tag, entry| {
            Ok((tag == type_tag::FUNCTION).then_some(entry.take(entry.rest().len() as u64)?))
        })?;
        let count = entry.count(limits::MAX_VALUES, "parameters")?;
        let parameters = (0..count).map(|_| self.value_type(&mut entry)).collect::<Result<_>>()?;
        if entry.varint()? != 0 {
            return entry.error("an entry cannot have results");
        }
        entry.finish("a type").map(|()| parameters)
    }

    fn decode(&self, tag: u64, at: &mut Cursor<'a>) -> Result<Option<TypeData>> {
        Ok(Some(match tag {
            type_tag::TOKEN => TypeData::Token,
            type_tag::TILE => {
                let element = self.element(at)?;
                TypeData::tile(&at.sizes::<Shape>(8)?, element)
            }
            type_tag::TENSOR_VIEW => TypeData::TensorView(self.tensor_view(at)?),
            type_tag::PARTITION_VIEW => TypeData::TiledView(self.tiled_view(tag, at)?),
            type_tag::STRIDED_VIEW | type_tag::GATHER_SCATTER_VIEW if self.version >= Version::V13_3 => {
                TypeData::TiledView(self.tiled_view(tag, at)?)
            }
            _ => return Ok(None),
        }))
    }

    fn element(&self, at: &mut Cursor) -> Result<Element> {
        self.follow(at, "a number or pointer type", |tag, entry| {
            if tag != type_tag::POINTER {
                return Ok(self.scalar_of(tag).map(Element::Scalar));
            }
            let has_kind = self.version >= Version::V13_4 && entry.boolean()?;
            let pointee = self.scalar_type(entry)?;
            Ok(Some(PointerType::new(pointee, self.pointer_kind(has_kind, entry)?).into()))
        })
    }

    fn pointer_kind(&self, is_present: bool, at: &mut Cursor) -> Result<Option<PointerKind>> {
        let known = PointerKind::ALL.iter().take_while(|kind| kind.since() <= self.version).count();
        is_present.then(|| at.one_of(&PointerKind::ALL[..known], "a pointer kind")).transpose()
    }

    fn tensor_view(&self, at: &mut Cursor) -> Result<TensorView> {
        let has_kind = self.version >= Version::V13_4 && at.boolean()?;
        let element = self.scalar_type(at)?;
        let mut sizes = || -> Result<_> {
            Ok(at.dimensions(8)?.into_iter().map(|size| (size != DYNAMIC).then_some(size)).collect())
        };
        let mut tensor = TensorView::new(element, sizes()?, sizes()?);
        tensor.pointer_kind = self.pointer_kind(has_kind, at)?;
        Ok(tensor)
    }

    fn tiled_view(&self, tag: u64, at: &mut Cursor) -> Result<TiledView> {
        // Before 13.3 the flag stands just before the padding.
        let early_flag = (self.version >= Version::V13_3).then(|| at.boolean()).transpose()?;
        let tile_shape: Shape = at.sizes(4)?;
        let strides = (tag == type_tag::STRIDED_VIEW).then(|| at.sizes(4)).transpose()?;
        let tensor = self.follow(at, "a tensor view type", |tag, entry| {
            (tag == type_tag::TENSOR_VIEW).then(|| self.tensor_view(entry)).transpose()
        })?;
        let (tiling, dim_map) = match strides {
            Some(traversal_strides) => (Tiling::Strided { traversal_strides }, at.sizes(4)?),
            None if tag == type_tag::PARTITION_VIEW => (Tiling::Partition, at.sizes(4)?),
            None => {
                let sparse_dim = at.below(limits::MAX_RANK, "a dimension")?;
                (Tiling::GatherScatter { sparse_dim }, (0..tile_shape.len()).collect())
            }
        };
        let has_padding = early_flag.map_or_else(|| at.boolean(), Ok)?;
        let padding = has_padding.then(|| at.one_of(Padding::ALL, "a padding value")).transpose()?;
        let mut view = TiledView::new(tensor, &tile_shape, tiling);
        (view.dim_map, view.padding) = (dim_map, padding);
        Ok(view)
    }
}
