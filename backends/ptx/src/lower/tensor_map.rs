//! Tensor maps, which the kernel builds for itself so that its parameters stay the entry's, and loads by them.

use crate::plan::TENSOR_MAP_BYTES;
use crate::plan::copies::{TensorMap, may_be_long};
use crate::plan::view::Size;
use tegula_ir::{Op, ScalarType, Value};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::bits::{Bits, compress, ones, subsets};
use tegula_passes::layout::shared::SharedLayout;

use super::team::linear_map;
use super::{Lowerer, Result};
use crate::scalar;
use crate::thread::Ty::{U32, U64};
use crate::thread::{
    Access, Builder, Class, Cmp, Fence, MapElement, MapField, Operand, Prefetch, Special, Ty,
};

/// The positions along a dimension that TMA reaches. Its coordinates are signed, so this one is outside any tensor.
const REACH: u32 = 1 << 31;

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
        let extents: Vec<Operand> =
            map.extents.iter().map(|&extent| self.size(b, extent, U32)).collect::<Result<_>>()?;
        let is_empty = extents.iter().fold(Operand::FALSE, |any, &extent| {
            let is_zero = b.setp(Cmp::Eq, U32, extent, 0);
            b.or(Class::Pred, any, is_zero)
        });
        // No map can be empty. One of a single zero loads the same, and stores test their bounds themselves.
        let mut base = self.scalar(b, map.base, &mut Default::default())?;
        if is_empty != Operand::FALSE {
            let zeros = b.constant_bytes(&[0; 32], 32);
            let zeros = b.global_address(zeros);
            base = b.selp(U64, is_empty, zeros, base);
        }
        let mut fields = vec![
            (MapField::GlobalAddress, base),
            (MapField::Rank, (map.boxes.len() - 1).into()),
            (MapField::ElementType, (element as u32).into()),
            (MapField::Swizzle, (map.swizzle / 16).max(1).ilog2().into()),
        ];
        for (dim, &extent) in extents.iter().enumerate() {
            let reachable = b.min(U32, extent, REACH);
            fields.push((MapField::GlobalDim(dim as u8), b.selp(U32, is_empty, 1, reachable)));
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
        let coordinate = |&dim: &usize| {
            let (mut start, own) = (self.tile_start(op, dim, U32)?, varying(self, bits.dim(dim)));
            if !self.m.in_bounds(op, dim) {
                let is_far = self.starts_past(op, dim, REACH.into())?;
                start = self.b.selp(U32, is_far, REACH, start);
            }
            let near = self.b.add(U32, start, own);
            Ok(self.b.add(U32, near, compress(fixed, bits.dim(dim))))
        };
        access.view.iter().flat_map(|view| &view.1).map(coordinate).collect()
    }

    /// Whether a box of `op` starts inside its tensor. A store of any other must not be issued.
    pub(super) fn starts_inside(&mut self, op: Op, coordinates: &[Operand]) -> Operand {
        let Some((tensor, dims)) = &self.plan.facts.accesses[&op].view else { return Operand::TRUE };
        dims.iter().zip(coordinates).fold(Operand::TRUE, |all, (&dim, &coordinate)| {
            let extent = self.size(tensor.extents[dim], U32);
            let is_inside = self.b.setp(Cmp::Lt, U32, coordinate, extent);
            self.b.and(Class::Pred, all, is_inside)
        })
    }

    /// Whether the tile of `load` may have elements that are in its tensor and that TMA does not reach.
    pub(super) fn is_out_of_reach(&mut self, load: Op) -> Result<Operand> {
        let (facts, view) = (self.plan.facts, self.tiled_view(load)?);
        let extents = facts.accesses[&load].view.iter().flat_map(|view| view.0.extents.iter().enumerate());
        let mut any = Operand::FALSE;
        for (dim, &extent) in extents.filter(|(_, extent)| may_be_long(facts, **extent)) {
            let extent = self.size(extent, U32);
            let is_long = self.b.setp(Cmp::Gt, U32, extent, REACH);
            let is_far = self.starts_past(load, dim, u64::from(REACH) - view.tile_shape[dim] as u64)?;
            let is_both = self.b.and(Class::Pred, is_long, is_far);
            any = self.b.or(Class::Pred, any, is_both);
        }
        Ok(any)
    }

    /// Does TMA's work with one warp, 16 bytes to a lane at a time. It is seldom run, so it is a small loop.
    pub(super) fn load_out_of_reach(
        &mut self,
        load: Op,
        (buffer, shared): (Operand, &SharedLayout),
        full: Operand,
    ) -> Result {
        let access = &self.plan.facts.accesses[&load];
        let Some((tensor, dims)) = &access.view else { return Ok(()) };
        let (bits, bytes) = (index_bits(self.m, access.tile), shared.element());
        let within_chunk: u32 = access.order[..(16 / bytes).ilog2() as usize].iter().sum();
        let chunk_bits: Bits = ones(shared.stored() & !within_chunk).collect();
        let (lane, rank) = (self.lane(), self.b.special(Special::ClusterCtaRank));
        self.b.sync_warp();
        let (chunk, open) = (self.b.var_with(U32, lane), self.b.loop_(false));
        self.b.no_unroll();
        let is_done = self.b.setp(Cmp::Ge, U32, chunk, 1u32 << chunk_bits.len());
        self.b.break_if(open, is_done);
        let (mut source, mut inside) = (self.scalar(tensor.base), Operand::ZERO);
        for &dim in dims {
            let columns: Bits = chunk_bits.iter().map(|&bit| compress(bit, bits.dim(dim))).collect();
            let own = linear_map(self.b, chunk, &columns);
            let own = self.b.mad(U32, rank, compress(shared.all() & !shared.stored(), bits.dim(dim)), own);
            let (start, own) = (self.tile_start(load, dim, U64)?, self.b.cvt(U64, U32, own));
            let (position, extent) = (self.b.add(U64, start, own), self.size(tensor.extents[dim], U64));
            if dim == dims[0] {
                let rest = self.b.sub(U64, extent, position);
                let elements = self.b.min(U64, rest, 16 / bytes);
                inside = self.b.cvt(U32, U64, elements);
            }
            let (is_past, has_wrapped) =
                (self.b.setp(Cmp::Ge, U64, position, extent), self.starts_past(load, dim, 1 << 32)?);
            let is_outside = self.b.or(Class::Pred, is_past, has_wrapped);
            inside = self.b.selp(U32, is_outside, 0, inside);
            let stride = self.size(tensor.strides[dim], U64);
            let stride = self.b.mul(U64, stride, bytes);
            source = self.b.mad(U64, position, stride, source);
        }
        let offsets: Bits = chunk_bits.iter().map(|&bit| shared.offset(bit)).collect();
        let offset = linear_map(self.b, chunk, &offsets);
        let (target, inside) = (self.b.add(U32, buffer, offset), self.b.mul(U32, inside, bytes));
        self.b.cp_async(true, 16, target, source, Some(inside), Prefetch::None);
        if self.plan.pipeline.loads[&load].rounds {
            self.b.cp_async_commit();
            self.b.cp_async_wait(0);
            let singles = self.b.ld(Access::SHARED, 32, 4, target);
            let rounded: Vec<Operand> = singles
                .iter()
                .map(|&x| scalar::convert(self.b, ScalarType::F32, ScalarType::TF32, true, x))
                .collect();
            self.b.st(true, Access::SHARED, 32, target, &rounded);
        }
        let next = self.b.add(U32, chunk, 32);
        self.b.assign(chunk, next);
        self.b.end_loop(open);
        self.b.cp_async_commit();
        self.b.cp_async_wait(0);
        self.b.fence(true, Fence::ProxyAsyncShared);
        self.b.sync_warp();
        let leader = self.b.elect();
        self.b.mbarrier_complete_tx(leader, full, shared.bytes());
        Ok(())
    }

    /// Issues this block's share of the boxes of a load.
    pub(super) fn tensor_load(
        &mut self,
        guard: Operand,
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
            self.b.tensor_load(guard, target, address, &coordinates, full, receivers, None);
        }
        Ok(())
    }
}
