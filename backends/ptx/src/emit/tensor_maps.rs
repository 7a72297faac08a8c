//! Tensor maps, which the kernel builds for itself so that its parameters stay the entry's.

use rustc_hash::FxHashMap;
use tegula_ir::Value;
use tegula_passes::analysis::view::Size;

use super::Result;
use crate::plan::{Plan, TensorMap, is_known_at_launch};
use crate::scalar;
use crate::target::{TENSOR_MAP_BYTES, TMA_REACH};
use crate::thread::Ty::{U32, U64};
use crate::thread::{Access, Builder, Class, Cmp, MapElement, MapField, Operand, Special, Ty};

/// Builds the maps of one kernel. Each is the work of one warp, so that they take no longer than one.
pub(super) struct MapBuilder<'a> {
    pub plan: &'a Plan<'a>,
    pub parameters: &'a [Operand],
    pub warp: Operand,
}

impl MapBuilder<'_> {
    /// A scalar that follows from the parameters.
    fn scalar(
        &self,
        b: &mut Builder,
        value: Value,
        known: &mut FxHashMap<Value, Operand>,
    ) -> Result<Operand> {
        let m = self.plan.request.m;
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

    fn is_late(&self, value: Value) -> bool {
        !is_known_at_launch(self.plan.request.m, std::iter::once(value))
    }

    /// One that the producer fills in later is 16 until then.
    fn size(&self, b: &mut Builder, size: Size, ty: Ty) -> Result<Operand> {
        let value = match size {
            Size::Static(size) => return Ok(size.into()),
            Size::Dynamic(value) if self.is_late(value) => return Ok(16.into()),
            Size::Dynamic(value) => value,
        };
        let number = self.scalar(b, value, &mut Default::default())?;
        Ok(scalar::extend(b, self.plan.request.m.scalar_type(value), number, ty))
    }

    fn each_map(
        &self,
        b: &mut Builder,
        maps: impl Iterator<Item = usize>,
        mut work: impl FnMut(&mut Builder, usize) -> Result,
    ) -> Result {
        for which in maps {
            let is_mine = b.setp(Cmp::Eq, U32, self.warp, which as u32 % (self.plan.threads() / 32));
            b.if_(is_mine, true);
            work(b, which)?;
            b.end_if();
        }
        Ok(())
    }

    /// Fills the maps in, in shared memory.
    pub fn draft(&self, b: &mut Builder) -> Result {
        self.each_map(b, 0..self.plan.tensor_maps.maps.len(), |b, which| {
            let (lane, draft) = (b.special(Special::LaneId), draft_address(b, self.plan, which));
            let word = b.mad(U32, lane, 4, draft);
            b.st(true, Access::SHARED, 32, word, &[Operand::ZERO]);
            b.sync_warp();
            let is_first = b.setp(Cmp::Eq, U32, lane, 0);
            b.if_(is_first, false);
            for (field, value) in self.fields(b, &self.plan.tensor_maps.maps[which])? {
                b.tensor_map_replace(true, draft, field, value);
            }
            b.end_if();
            Ok(())
        })
    }

    /// The fields that are not zero.
    fn fields(&self, b: &mut Builder, map: &TensorMap) -> Result<Vec<(MapField, Operand)>> {
        let element = match map.element_bytes {
            _ if let Some(element) = map.combined_as => element,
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
        let known = map.base.filter(|&base| !self.is_late(base));
        let mut base = known.map(|base| self.scalar(b, base, &mut Default::default())).transpose()?;
        if is_empty != Operand::FALSE || base.is_none() {
            let zeros = b.constant_bytes(&[0; 32], 32);
            let zeros = b.global_address(zeros);
            base = Some(b.selp(U64, is_empty, zeros, base.unwrap_or(zeros)));
        }
        let mut fields = vec![
            (MapField::Rank, (map.boxes.len() - 1).into()),
            (MapField::ElementType, (element as u32).into()),
            (MapField::Swizzle, (map.swizzle / 16).max(1).ilog2().into()),
        ];
        fields.extend(base.map(|base| (MapField::GlobalAddress, base)));
        for (dim, &extent) in extents.iter().enumerate() {
            let reachable = b.min(U32, extent, TMA_REACH);
            fields.push((MapField::GlobalDim(dim as u8), b.selp(U32, is_empty, 1, reachable)));
            fields.push((MapField::BoxDim(dim as u8), map.boxes[dim].into()));
            fields.push((MapField::ElementStride(dim as u8), 1.into()));
        }
        for (dim, stride) in map.used_strides() {
            let stride = self.size(b, stride, U64)?;
            fields.push((MapField::GlobalStride(dim), b.mul(U64, stride, map.element_bytes)));
        }
        Ok(fields)
    }

    /// Publishes those that are complete. After a block-wide barrier, any thread may use them.
    pub fn publish(&self, b: &mut Builder, home: Operand) -> Result {
        let maps = &self.plan.tensor_maps;
        self.each_map(b, (0..maps.maps.len()).filter(|&map| maps.late_set(map).is_none()), |b, which| {
            publish(b, self.plan, &[which], home);
            Ok(())
        })
    }
}

pub(super) fn draft_address(b: &mut Builder, plan: &Plan, map: usize) -> Operand {
    b.shared_address(plan.shared.drafts + map as u32 * TENSOR_MAP_BYTES)
}

/// Run by one warp: copies drafts to their places from `home` on, in global memory.
pub(super) fn publish(b: &mut Builder, plan: &Plan, maps: &[usize], home: Operand) {
    let places: Vec<Operand> =
        maps.iter().map(|&map| b.add(U64, home, map as u32 * TENSOR_MAP_BYTES)).collect();
    for (&map, &place) in maps.iter().zip(&places) {
        let draft = draft_address(b, plan, map);
        b.tensor_map_publish(place, draft);
    }
    places.iter().for_each(|&place| b.tensor_map_acquire(true, place));
    // Without these, some versions of the assembler let a copy overtake the fence.
    b.bulk_commit(true);
    b.bulk_wait(true, 0, true);
    let leader = b.elect();
    places.into_iter().for_each(|place| b.tensor_map_prefetch(leader, place));
}
