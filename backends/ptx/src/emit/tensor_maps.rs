//! The tensor maps that a kernel builds for itself, since no launcher gives them.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::Value;
use tegula_passes::analysis::view::Size;

use super::Result;
use super::short_maps::{is_worthwhile, short_side};
use crate::plan::{Plan, TensorMap, is_known_at_launch};
use crate::scalar;
use crate::target::{TENSOR_MAP_BYTES, TMA_REACH};
use crate::thread::Ty::{U32, U64};
use crate::thread::{Access, Builder, Class, Cmp, MapField, Operand, Special, Ty};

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

    /// Has each warp run `work` with the number of a map, if that is among the `wanted` ones. `work` is also told the maps
    /// that the warps take together.
    fn each_map(
        &self,
        b: &mut Builder,
        is_wanted: impl Fn(usize) -> bool,
        mut work: impl FnMut(&mut Builder, Operand, &[usize]) -> Result,
    ) -> Result {
        let all: Vec<usize> = (0..self.plan.tensor_maps.maps.len()).collect();
        for maps in all.chunks(self.plan.threads() as usize / 32) {
            let (has_one, own) =
                (self.is_among(b, maps.iter().map(|&map| is_wanted(map))), b.add(U32, self.warp, maps[0]));
            b.if_(has_one, true);
            work(b, own, maps)?;
            b.end_if();
        }
        Ok(())
    }

    /// Whether this warp is one of those that are `chosen`.
    fn is_among(&self, b: &mut Builder, chosen: impl Iterator<Item = bool>) -> Operand {
        let mask: u32 = chosen.enumerate().map(|(warp, is_chosen)| u32::from(is_chosen) << warp).sum();
        let moved = b.shr(U32, mask, self.warp);
        let own = b.and(U32, moved, 1);
        b.setp(Cmp::Ne, U32, own, 0)
    }

    /// Fills the maps in, in shared memory. The warps share one copy of the code, because a kernel starts with a cold
    /// instruction cache, and each jump over another map's code would wait for memory.
    pub fn draft(&self, b: &mut Builder) -> Result {
        self.each_map(
            b,
            |_| true,
            |b, own, maps| {
                let (lane, draft) = (b.special(Special::LaneId), draft_address(b, self.plan, own));
                let word = b.mad(U32, lane, 4, draft);
                b.st(true, Access::SHARED, 32, word, &[Operand::ZERO]);
                b.sync_warp();
                let is_first = b.setp(Cmp::Eq, U32, lane, 0);
                b.if_(is_first, false);
                let fields = maps.iter().map(|&map| self.fields(b, &self.plan.tensor_maps.maps[map]));
                let fields: Vec<_> = fields.collect::<Result<_>>()?;
                self.replace_fields(b, draft, &fields);
                b.end_if();
                Ok(())
            },
        )
    }

    /// Each warp sets those of its own map, with one instruction for all that can share it.
    fn replace_fields(&self, b: &mut Builder, draft: Operand, maps: &[Vec<(MapField, Operand)>]) {
        let instruction = |&(field, value): &(MapField, Operand)| {
            (field, matches!(field, MapField::ElementType | MapField::Swizzle).then_some(value))
        };
        let mut seen = FxHashSet::default();
        for &(field, first) in maps.iter().flatten().filter(|setting| seen.insert(instruction(setting))) {
            let own = |fields: &Vec<_>| {
                fields.iter().find(|own| instruction(own) == instruction(&(field, first))).map(|own| own.1)
            };
            let values: Vec<Option<Operand>> = maps.iter().map(own).collect();
            let chosen = values.iter().enumerate().fold(first, |chosen, (warp, &value)| {
                let is_own = b.setp(Cmp::Eq, U32, self.warp, warp);
                value
                    .filter(|&value| value != first)
                    .map_or(chosen, |value| b.selp(field.class(), is_own, value, chosen))
            });
            let has_it = match values.contains(&None) {
                true => self.is_among(b, values.iter().map(Option::is_some)),
                false => Operand::TRUE,
            };
            b.tensor_map_replace(has_it, draft, field, chosen);
        }
    }

    /// The fields that are not zero.
    fn fields(&self, b: &mut Builder, map: &TensorMap) -> Result<Vec<(MapField, Operand)>> {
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
            (MapField::ElementType, map.element().ptx_number().into()),
            (MapField::Swizzle, (map.swizzle / 16).max(1).ilog2().into()),
        ];
        fields.extend(base.map(|base| (MapField::GlobalAddress, base)));
        for (dim, &extent) in extents.iter().enumerate() {
            let reachable = b.min(U32, extent, TMA_REACH);
            fields.push((MapField::GlobalDim(dim as u8), b.selp(U32, is_empty, 1, reachable)));
            let side = match map.shortened() == Some(dim) {
                true => short_side(b, extent, map.boxes[dim]),
                false => map.boxes[dim].into(),
            };
            fields.push((MapField::BoxDim(dim as u8), side));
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
        self.each_map(
            b,
            |map| self.plan.tensor_maps.late_set(map).is_none(),
            |b, own, maps| {
                let mut is_used = Operand::TRUE;
                for &number in maps {
                    let map = &self.plan.tensor_maps.maps[number];
                    let Some(dim) = map.shortened() else { continue };
                    let (extent, is_other) =
                        (self.size(b, map.extents[dim], U32)?, b.setp(Cmp::Ne, U32, own, number));
                    let is_worthwhile = is_worthwhile(b, self.plan, extent, map.boxes[dim]);
                    let allows = b.or(Class::Pred, is_other, is_worthwhile);
                    is_used = b.and(Class::Pred, is_used, allows);
                }
                b.if_(is_used, true);
                publish(b, self.plan, &[(own, Operand::TRUE)], home);
                b.end_if();
                Ok(())
            },
        )
    }
}

pub(super) fn draft_address(b: &mut Builder, plan: &Plan, map: impl Into<Operand>) -> Operand {
    let offset = b.mad(U32, map, TENSOR_MAP_BYTES, plan.shared.drafts);
    b.shared_address(offset)
}

/// Run by one warp: copies drafts to their places from `home` on, in global memory. Each map has a guard.
pub(super) fn publish(b: &mut Builder, plan: &Plan, maps: &[(Operand, Operand)], home: Operand) {
    let place = |&(map, guard): &(Operand, Operand)| {
        let offset = b.mul_wide(U32, map, TENSOR_MAP_BYTES);
        (b.add(U64, home, offset), guard)
    };
    let places: Vec<_> = maps.iter().map(place).collect();
    for (&(map, _), &(place, guard)) in maps.iter().zip(&places) {
        let draft = draft_address(b, plan, map);
        b.tensor_map_publish(guard, place, draft);
    }
    places.iter().for_each(|&(place, guard)| b.tensor_map_acquire(guard, place));
    // Without these, some versions of the assembler let a copy overtake the fence.
    b.bulk_commit(true);
    b.bulk_wait(true, 0, true);
    let leader = b.elect();
    for (place, guard) in places {
        let fetches = b.and(Class::Pred, leader, guard);
        b.tensor_map_prefetch(fetches, place);
    }
}
