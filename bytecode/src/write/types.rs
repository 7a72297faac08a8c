//! The type table.

use tegula_ir::{Element, ScalarType, TensorView, TiledView, Tiling, Type, TypeData, Value, Version};

use super::Writer;
use super::encoder::Encode;
use crate::format::{DYNAMIC, scalar_tag, type_tag};

impl Writer<'_> {
    /// The index of the type with this tag, and the fields that `fields` appends.
    fn add_type(&mut self, tag: u64, fields: impl FnOnce(&mut Self, &mut Vec<u8>)) -> u64 {
        let mut entry = Vec::new();
        entry.varint(tag);
        fields(self, &mut entry);
        self.types.index(&entry)
    }

    pub(super) fn scalar_type(&mut self, out: &mut Vec<u8>, scalar: ScalarType) {
        out.varint(self.add_type(scalar_tag(scalar), |_, _| {}));
    }

    #[inline]
    pub(super) fn value_type(&mut self, out: &mut Vec<u8>, ty: Type) {
        let index = self.type_indices[ty.index()].unwrap_or_else(|| self.new_value_type(ty));
        out.varint(index);
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn new_value_type(&mut self, ty: Type) -> u64 {
        let index = match self.m.type_data(ty) {
            TypeData::Tile(tile) => self.add_type(type_tag::TILE, |writer, entry| {
                writer.element(entry, tile.element);
                entry.sizes(8, &tile.shape);
            }),
            TypeData::Token => self.add_type(type_tag::TOKEN, |_, _| {}),
            TypeData::TensorView(tensor) => self.tensor_view(tensor),
            TypeData::TiledView(view) => self.tiled_view(view),
            TypeData::Open(_) | TypeData::Bare(_) => {
                unreachable!("a verified kernel has no open or bare types")
            }
            _ => tegula_ir::no_other_variant(),
        };
        *self.type_indices[ty.index()].insert(index)
    }

    /// A count, then the type of each value.
    pub(super) fn value_types(&mut self, out: &mut Vec<u8>, values: &[Value]) {
        out.count(values.len());
        values.iter().for_each(|&value| self.value_type(out, self.m.ty(value)));
    }

    pub(super) fn signature(&mut self, out: &mut Vec<u8>, parameters: &[Value]) {
        out.varint(self.add_type(type_tag::FUNCTION, |writer, entry| {
            writer.value_types(entry, parameters);
            writer.value_types(entry, &[]);
        }));
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn element(&mut self, out: &mut Vec<u8>, element: Element) {
        match element {
            Element::Scalar(scalar) => self.scalar_type(out, scalar),
            Element::Pointer(pointer) => out.varint(self.add_type(type_tag::POINTER, |writer, entry| {
                entry.extend((writer.version >= Version::V13_4).then_some(u8::from(pointer.kind.is_some())));
                writer.scalar_type(entry, pointer.pointee);
                entry.extend(pointer.kind.map(|kind| kind as u8));
            })),
            _ => tegula_ir::no_other_variant(),
        }
    }

    fn tensor_view(&mut self, tensor: &TensorView) -> u64 {
        self.add_type(type_tag::TENSOR_VIEW, |writer, entry| {
            entry.extend(
                (writer.version >= Version::V13_4).then_some(u8::from(tensor.pointer_kind.is_some())),
            );
            writer.scalar_type(entry, tensor.element);
            for sizes in [&tensor.shape, &tensor.strides] {
                entry.dimensions(8, sizes.iter().map(|size| size.unwrap_or(DYNAMIC)));
            }
            entry.extend(tensor.pointer_kind.map(|kind| kind as u8));
        })
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn tiled_view(&mut self, view: &TiledView) -> u64 {
        let tag = match view.tiling {
            Tiling::Partition => type_tag::PARTITION_VIEW,
            Tiling::Strided { .. } => type_tag::STRIDED_VIEW,
            Tiling::GatherScatter { .. } => type_tag::GATHER_SCATTER_VIEW,
            _ => tegula_ir::no_other_variant(),
        };
        let (flag, flag_is_first) = (u8::from(view.padding.is_some()), self.version >= Version::V13_3);
        self.add_type(tag, |writer, entry| {
            entry.extend(flag_is_first.then_some(flag));
            entry.sizes(4, &view.tile_shape);
            if let Tiling::Strided { traversal_strides } = &view.tiling {
                entry.sizes(4, traversal_strides);
            }
            entry.varint(writer.tensor_view(&view.tensor));
            match view.sparse_dim() {
                Some(dim) => entry.count(dim),
                None => entry.sizes(4, &view.dim_map),
            }
            entry.extend((!flag_is_first).then_some(flag));
            entry.extend(view.padding.map(|padding| padding as u8));
        })
    }
}
