//! Tensor maps that the producer builds on its way, from values that it has worked out.
//!
//! They were drafted as the kernel started, so only the fields that follow from those values are left. Each set has
//! two places in global memory, and is rebuilt in the one that no load reads.

use tegula_ir::{Op, Value};
use tegula_passes::analysis::flow::loop_depth;
use tegula_passes::analysis::view::Size;

use super::context::Context;
use super::short_maps::{is_worthwhile, short_side};
use super::stages::Stages;
use super::tensor_maps::{draft_address, publish};
use super::{Result, addresses, tma};
use crate::plan::{MapNumber, Plan, TensorMap, is_known_at_launch};
use crate::scalar;
use crate::target::{TENSOR_MAP_BYTES, TMA_REACH};
use crate::thread::Ty::{U32, U64};
use crate::thread::{Builder, Class, Cmp, MapField, Operand};

/// The variables of one set of maps.
struct Set {
    /// Where map 0 would be if it were of this set, or zero before it is first built.
    home: Operand,
    /// What it was last built from, if it may be built again.
    last: Vec<(Value, Operand)>,
    is_repeated: bool,
}

pub(super) struct LateMaps {
    sets: Vec<Set>,
}

impl LateMaps {
    pub fn new(b: &mut Builder, plan: &Plan) -> LateMaps {
        let (m, maps) = (plan.request.m, &plan.tensor_maps);
        let sets = maps.late.iter().map(|late| {
            let is_repeated = plan.persistent.is_taken() || loop_depth(m, late.before) > 0;
            let mut values: Vec<Value> = late.maps.iter().flat_map(|&map| maps.maps[map].values()).collect();
            values.retain(|&value| is_repeated && !is_known_at_launch(m, std::iter::once(value)));
            values.sort_unstable_by_key(|value| value.index());
            values.dedup();
            let last = values.iter().map(|&value| (value, b.var_with(scalar::class_of(m.element(value)), 0)));
            Set { last: last.collect(), home: b.var_with(U64, 0), is_repeated }
        });
        LateMaps { sets: sets.collect() }
    }

    /// Builds the set that is first needed in `op`.
    pub fn build(&self, cx: &mut Context, stages: &Stages, op: Op) -> Result {
        let maps = &cx.plan.tensor_maps;
        let Some((late, set)) = maps.late.iter().zip(&self.sets).find(|(late, _)| late.before == op) else {
            return Ok(());
        };
        let mut is_stale = if set.is_repeated { cx.b.setp(Cmp::Eq, U64, set.home, 0) } else { Operand::TRUE };
        for &(value, last) in &set.last {
            let now = cx.scalar(value);
            let differs = cx.b.setp(Cmp::Ne, scalar::class_of(cx.m.element(value)).unsigned(), now, last);
            is_stale = cx.b.or(Class::Pred, is_stale, differs);
        }
        let is_issuer = tma::is_issuing_warp(cx);
        let builds = cx.b.and(Class::Pred, is_issuer, is_stale);
        cx.b.if_(builds, true);
        let first = cx.b.elect();
        cx.b.if_(first, false);
        for &map in &late.maps {
            let draft = draft_address(cx.b, cx.plan, map);
            for (field, value) in late_fields(cx, &maps.maps[map]) {
                cx.b.tensor_map_replace(true, draft, field, value);
            }
        }
        cx.b.end_if();
        let slot = cx.global_scratch;
        let (is_first_taken, second) = (
            cx.b.setp(Cmp::Eq, U64, set.home, slot),
            cx.b.add(U64, slot, maps.maps.len() as u32 * TENSOR_MAP_BYTES),
        );
        let home = cx.b.selp(U64, is_first_taken, second, slot);
        cx.b.sync_warp();
        let numbers: Vec<_> =
            late.maps.iter().map(|&map| (map.into(), is_used(cx, &maps.maps[map]))).collect();
        publish(cx.b, cx.plan, &numbers, home);
        cx.b.assign(set.home, home);
        for &(value, last) in &set.last {
            let now = cx.scalar(value);
            cx.b.assign(last, now);
        }
        if set.is_repeated {
            stages.wait_for_tma(cx);
        }
        cx.b.end_if();
        Ok(())
    }

    /// Where a map is now, be it late or not.
    pub fn address(&self, cx: &mut Context, number: MapNumber) -> Operand {
        if let MapNumber::Built(map) = number
            && let Some(set) = cx.plan.tensor_maps.late_set(map)
        {
            return cx.b.add(U64, self.sets[set].home, map as u32 * TENSOR_MAP_BYTES);
        }
        tma::map_address(cx, number)
    }
}

fn is_used(cx: &mut Context, map: &TensorMap) -> Operand {
    let Some(dim) = map.shortened() else { return Operand::TRUE };
    let extent = addresses::size(cx, map.extents[dim], U32);
    is_worthwhile(cx.b, cx.plan, extent, map.boxes[dim])
}

/// An empty tensor needs no care here, since all its boxes go to the stand-in.
fn late_fields(cx: &mut Context, map: &TensorMap) -> Vec<(MapField, Operand)> {
    let m = cx.m;
    let is_late = |size: &Size| !is_known_at_launch(m, size.value().into_iter());
    let mut fields = Vec::from_iter(map.base.map(|base| (MapField::GlobalAddress, cx.scalar(base))));
    for (dim, &extent) in (0..).zip(&map.extents).filter(|(_, extent)| is_late(extent)) {
        let extent = addresses::size(cx, extent, U32);
        let reachable = cx.b.min(U32, extent, TMA_REACH);
        fields.push((MapField::GlobalDim(dim), cx.b.max(U32, reachable, 1)));
        if map.shortened() == Some(dim.into()) {
            fields.push((MapField::BoxDim(dim), short_side(cx.b, extent, map.boxes[usize::from(dim)])));
        }
    }
    for (dim, stride) in map.used_strides().filter(|(_, stride)| is_late(stride)) {
        let stride = addresses::size(cx, stride, U64);
        fields.push((MapField::GlobalStride(dim), cx.b.mul(U64, stride, map.element_bytes)));
    }
    fields
}
