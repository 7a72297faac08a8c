//! Tensor maps, which the kernel builds for itself so that its parameters stay the entry's, and loads by them.

use crate::plan::TENSOR_MAP_BYTES;
use crate::plan::copies::TensorMap;
use crate::plan::view::Size;
use tegula_ir::{Assumption, Op, OpKind, Value};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::bits::{compress, ones, subsets};
use tegula_passes::layout::shared::SharedLayout;

use super::{Lowerer, Result};
use crate::scalar;
use crate::thread::Ty::{U32, U64};
use crate::thread::{Access, Builder, Cmp, MapElement, MapField, Operand, Special, Ty};

/// Builds the maps of one kernel. Each is the work of one warp, so that they take no longer than one.
pub(super) struct Workshop<'a> {
    pub plan: &'a crate::plan::Plan<'a>,
    pub parameters: &'a [Operand],
    pub warp: Operand,
}

impl Workshop<'_> {
    /// A scalar that follows from the parameters.
    fn scalar(
        &self,
        b: &mut Builder,
        value: Value,
        known: &mut rustc_hash::FxHashMap<Value, Operand>,
    ) -> Result<Operand> {
        let m = self.plan.facts.m;
        let op = match m.def(value) {
            tegula_ir::Def::Arg(_, position) => return Ok(self.parameters[position]),
            _ if known.contains_key(&value) => return Ok(known[&value]),
            tegula_ir::Def::Result(op, _) => op,
        };
        let operands: Vec<Operand> =
            m.operands(op).iter().map(|&operand| self.scalar(b, operand, known)).collect::<Result<_>>()?;
        let result = match m.dense(op) {
            Some(dense) => scalar::constant(dense.element(), dense.bits(0)),
            None if m.kind(op).is_elementwise() => scalar::elementwise(b, m, op, &operands)?,
            None => operands[0],
        };
        known.insert(value, result);
        Ok(result)
    }

    fn size(&self, b: &mut Builder, size: Size, ty: Ty) -> Result<Operand> {
        let value = match size {
            Size::Static(size) => return Ok(size.into()),
            Size::Dynamic(value) => value,
        };
        let number = self.scalar(b, value, &mut Default::default())?;
        Ok(scalar::extend(b, self.plan.facts.m.scalar_type(value), number, ty))
    }

    fn each_map(
        &self,
        b: &mut Builder,
        mut work: impl FnMut(&mut Builder, usize, Operand) -> Result,
    ) -> Result {
        for which in 0..self.plan.tensor_maps.len() {
            let is_mine = b.setp(Cmp::Eq, U32, self.warp, which as u32 % (self.plan.threads() / 32));
            let base = b.shared_base();
            let draft = b.add(U32, base, self.plan.shared.map_workshop + which as u32 * TENSOR_MAP_BYTES);
            b.if_(is_mine, true);
            work(b, which, draft)?;
            b.end_if();
        }
        Ok(())
    }

    /// Fills the maps in, in shared memory.
    pub fn draft(&self, b: &mut Builder) -> Result {
        self.each_map(b, |b, which, draft| {
            let lane = b.special(Special::LaneId);
            let word = b.mad(U32, lane, 4, draft);
            b.st(true, Access::SHARED, 32, word, &[Operand::ZERO]);
            b.sync_warp();
            let is_first = b.setp(Cmp::Eq, U32, lane, 0);
            b.if_(is_first, false);
            for (field, value) in self.fields(b, &self.plan.tensor_maps[which])? {
                b.tensor_map_replace(true, draft, field, value);
            }
            b.end_if();
            Ok(())
        })
    }

    /// The fields that are not zero.
    fn fields(&self, b: &mut Builder, map: &TensorMap) -> Result<Vec<(MapField, Operand)>> {
        let element = match map.element_bytes {
            _ if map.rounds_to_tf32 => MapElement::TF32,
            1 => MapElement::U8,
            2 => MapElement::U16,
            4 => MapElement::U32,
            _ => MapElement::U64,
        };
        let mut fields = vec![
            (MapField::GlobalAddress, self.scalar(b, map.base, &mut Default::default())?),
            (MapField::Rank, (map.boxes.len() - 1).into()),
            (MapField::ElementType, (element as u32).into()),
            (MapField::Swizzle, (map.swizzle / 16).max(1).ilog2().into()),
        ];
        for dim in 0..map.boxes.len() {
            // No tile of an empty tensor may be accessed, but its map must still be valid.
            let extent = self.size(b, map.extents[dim], U32)?;
            fields.push((MapField::GlobalDim(dim as u8), b.max(U32, extent, 1)));
            fields.push((MapField::BoxDim(dim as u8), map.boxes[dim].into()));
            fields.push((MapField::ElementStride(dim as u8), 1.into()));
            if dim > 0 {
                // The stride of a dimension of one element is never used, and need not be aligned.
                let stride = if map.extents[dim] == Size::Static(1) {
                    Operand::ZERO
                } else {
                    self.size(b, map.strides[dim], U64)?
                };
                fields.push((MapField::GlobalStride(dim as u8 - 1), b.mul(U64, stride, map.element_bytes)));
            }
        }
        Ok(fields)
    }

    /// Copies the maps to `home` in global memory. After a block-wide barrier, any thread may use them.
    pub fn publish(&self, b: &mut Builder, home: Operand) -> Result {
        self.each_map(b, |b, which, draft| {
            let map = b.add(U64, home, which as u32 * TENSOR_MAP_BYTES);
            b.tensor_map_publish(map, draft);
            b.tensor_map_acquire(true, map);
            // Without these, some versions of the assembler let a copy overtake the fence.
            b.bulk_commit(true);
            b.bulk_wait(true, 0, true);
            Ok(())
        })
    }
}

impl Lowerer<'_> {
    pub(super) fn map_address(&mut self, map: usize) -> Operand {
        self.b.add(U64, self.pool.address, map as u32 * TENSOR_MAP_BYTES)
    }

    /// The copy engine's coordinates of element `fixed + varying` of the tile of `op`. `varying` gives, for
    /// the bits of one dimension, the part of the position that is not a constant.
    pub(super) fn coordinates(
        &mut self,
        op: Op,
        fixed: u32,
        mut varying: impl FnMut(&mut Self, u32) -> Operand,
    ) -> Result<Vec<Operand>> {
        let access = &self.plan.facts.accesses[&op];
        let bits = index_bits(self.m, access.tile);
        for &extent in access.view.iter().flat_map(|view| &view.0.extents) {
            self.stop_if_out_of_reach(extent);
        }
        let coordinate = |&dim: &usize| {
            let (start, own) = (self.tile_start(op, dim, U32)?, varying(self, bits.dim(dim)));
            let near = self.b.add(U32, start, own);
            Ok(self.b.add(U32, near, compress(fixed, bits.dim(dim))))
        };
        access.view.iter().flat_map(|view| &view.1).map(coordinate).collect()
    }

    /// The copy engine's coordinates are signed, so it would take the far half of so long a dimension for padding.
    fn stop_if_out_of_reach(&mut self, extent: Size) {
        let m = self.m;
        let is_assume = |&op: &Op| m.kind(op) == OpKind::Assume;
        let first = extent.value().and_then(|value| m.def_op(value)).filter(is_assume);
        let mut promises = std::iter::successors(first, |&op| m.def_op(m.operands(op)[0]).filter(is_assume));
        if !promises.any(|op| matches!(m.assumption(op), Some(Assumption::Bounded { lower: Some(0..), .. })))
        {
            let extent = self.size(extent, U32);
            let is_too_long = self.b.setp(Cmp::Gt, U32, extent, 1u32 << 31);
            self.b.trap(is_too_long);
        }
    }

    /// Issues this block's share of the boxes of a load.
    pub(super) fn tensor_load(
        &mut self,
        load: Op,
        (buffer, shared): (Operand, &SharedLayout),
        full: Operand,
    ) -> Result {
        let which = self.plan.pipeline.maps[&load];
        let map = &self.plan.tensor_maps[which];
        let boxes = shared.stored() & !map.box_bits(self.plan.facts, load);
        // The rank chooses the half that this block fetches for both, or else the half that it needs.
        let by_rank = match map.is_multicast {
            true => ones(boxes).max_by_key(|&bit| shared.offset(bit)).unwrap_or(0),
            false => shared.all() & !shared.stored(),
        };
        let rank = self.b.special(Special::ClusterCtaRank);
        let first = self.b.mad(U32, rank, shared.offset(by_rank), buffer);
        let (address, receivers) = (
            self.map_address(which),
            map.is_multicast.then(|| Operand::from((1u32 << self.plan.cluster) - 1)),
        );
        for corner in subsets(boxes & !by_rank) {
            let coordinates =
                self.coordinates(load, corner, |this, dim| this.b.mul(U32, rank, compress(by_rank, dim)))?;
            let target = self.b.add(U32, first, shared.plain_offset(corner));
            self.b.tensor_load(true, target, address, &coordinates, full, receivers, None);
        }
        Ok(())
    }
}
