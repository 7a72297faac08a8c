//! TMA's coordinates, and loads by it.

use super::context::Context;
use super::copies::Share;
use super::late_maps::LateMaps;
use super::threads::linear_map;
use super::{Result, addresses, parameters};
use crate::plan::{MapNumber, may_be_long};
use crate::scalar;
use crate::target::{TENSOR_MAP_BYTES, TMA_REACH};
use crate::thread::Ty::{U32, U64};
use crate::thread::{Access, Builder, Class, Cmp, Fence, Operand, Prefetch, Scope, Special};
use tegula_ir::{Op, ScalarType};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::bits::{Bits, compress, ones, subsets};
use tegula_passes::layout::shared::SharedLayout;

/// Where a map is that is not late.
pub(super) fn map_address(cx: &mut Context, number: MapNumber) -> Operand {
    match number {
        MapNumber::Given(number) => parameters::tensor_map(cx.b, number),
        MapNumber::Built(number) => cx.b.add(U64, cx.global_scratch, number as u32 * TENSOR_MAP_BYTES),
    }
}

/// Whether this is the warp of the producer that starts TMA's loads.
pub(super) fn is_issuing_warp(cx: &mut Context) -> Operand {
    let warp = if cx.partition.warps > 1 { cx.threads.warp } else { Operand::ZERO };
    cx.b.setp(Cmp::Eq, U32, warp, 0)
}

/// TMA's coordinates of element `fixed + varying` of the tile of `op`. `varying` gives, for
/// the bits of one dimension, the part of the position that is not a constant.
pub(super) fn coordinates(
    cx: &mut Context,
    op: Op,
    fixed: u32,
    mut varying: impl FnMut(&mut Context, u32) -> Operand,
) -> Result<Vec<Operand>> {
    let access = &cx.plan.request.accesses[&op];
    let bits = index_bits(cx.m, access.tile);
    let coordinate = |&dim: &usize| {
        let (start, own) = (start(cx, op, dim)?, varying(cx, bits.dim(dim)));
        let near = cx.b.add(U32, start, own);
        Ok(cx.b.add(U32, near, compress(fixed, bits.dim(dim))))
    };
    access.view.iter().flat_map(|view| &view.1).map(coordinate).collect()
}

/// Where the tile of `op` starts along one of its dimensions. One that is out of reach starts outside the map.
fn start(cx: &mut Context, op: Op, dim: usize) -> Result<Operand> {
    let start = addresses::tile_start(cx, op, dim, U32)?;
    if cx.m.in_bounds(op, dim) {
        return Ok(start);
    }
    let is_far = addresses::starts_past(cx, op, dim, TMA_REACH.into())?;
    Ok(cx.b.selp(U32, is_far, TMA_REACH, start))
}

/// Where this block's part of the tile of `load` starts along one of the map's dimensions.
pub(super) fn own_start(cx: &mut Context, load: Op, map_dim: usize) -> Result<Operand> {
    let (access, rank) = (&cx.plan.request.accesses[&load], cx.b.special(Special::ClusterCtaRank));
    let dim = access.view.as_ref().map_or(map_dim, |view| view.1[map_dim]);
    let (shared, start) = (&cx.plan.pipelines.layouts[&access.tile], start(cx, load, dim)?);
    let distance = compress(shared.all() & !shared.stored(), index_bits(cx.m, access.tile).dim(dim));
    Ok(cx.b.mad(U32, rank, distance, start))
}

/// Whether a box of `op` starts inside its tensor. A store of any other must not be issued.
pub(super) fn starts_inside(cx: &mut Context, op: Op, coordinates: &[Operand]) -> Operand {
    let Some((tensor, dims)) = &cx.plan.request.accesses[&op].view else { return Operand::TRUE };
    dims.iter().zip(coordinates).fold(Operand::TRUE, |all, (&dim, &coordinate)| {
        let extent = addresses::size(cx, tensor.extents[dim], U32);
        let is_inside = cx.b.setp(Cmp::Lt, U32, coordinate, extent);
        cx.b.and(Class::Pred, all, is_inside)
    })
}

/// Run by one warp: copies the tile of `load` to `buffer`, and signals `full`, which first expects `announced` bytes.
pub(super) fn load(
    cx: &mut Context,
    maps: &LateMaps,
    load: Op,
    buffer: (Operand, &SharedLayout),
    full: Operand,
    announced: Option<u32>,
) -> Result {
    let is_far = is_out_of_reach(cx, load)?;
    let is_reached = cx.b.not(Class::Pred, is_far);
    let boxes = boxes(cx, load, buffer, full, Share::whole(is_reached))?;
    boxes.iter().flat_map(|each| &each.coordinates).for_each(|&coordinate| cx.b.hoist(coordinate));
    let ChosenMaps { addresses, is_short, missing_bytes } = choose_maps(cx, maps, load, &boxes);
    // The assembler needs no branch for the elected lane, as long as nothing in here has a condition of its own.
    let issuer = cx.b.elect();
    cx.b.if_(issuer, false);
    cx.b.mbarrier_arrive_expect_tx(announced.is_some(), full, announced.unwrap_or(0));
    boxes.iter().zip(addresses).for_each(|(each, map)| each.issue(cx.b, map));
    cx.b.end_if();
    let falls_short = cx.b.and(Class::Pred, is_short, is_reached);
    let makes_up = cx.b.and(Class::Pred, issuer, falls_short);
    cx.b.mbarrier_complete_tx(makes_up, full, missing_bytes);
    if is_far != Operand::FALSE {
        cx.b.if_(is_far, true);
        load_out_of_reach(cx, load, buffer, full)?;
        cx.b.end_if();
    }
    Ok(())
}

/// The map for each box of one fill.
struct ChosenMaps {
    addresses: Vec<Operand>,
    is_short: Operand,
    /// If the fill is short, the bytes that it does not bring.
    missing_bytes: Operand,
}

fn choose_maps(cx: &mut Context, late: &LateMaps, load: Op, boxes: &[BoxLoad]) -> ChosenMaps {
    let maps = &cx.plan.tensor_maps;
    let (mut map, mut missing) = (late.address(cx, maps.numbers[&load]), Operand::ZERO);
    let mut chosen = ChosenMaps { addresses: Vec::new(), is_short: Operand::FALSE, missing_bytes: missing };
    if let Some(&short) = cx.short_loads.get(&load) {
        let short_map = late.address(cx, maps.short[&load]);
        (chosen.is_short, missing) = (short.count(cx.b), short.missing_bytes);
        map = cx.b.selp(U64, chosen.is_short, short_map, map);
    }
    for each in boxes {
        let (is_inside, stand_in) = match maps.stand_in(load) {
            Some(stand_in) => (starts_inside(cx, load, &each.coordinates), late.address(cx, stand_in)),
            None => (Operand::TRUE, map),
        };
        chosen.addresses.push(cx.b.selp(U64, is_inside, map, stand_in));
        let missing = cx.b.selp(U32, is_inside, missing, 0);
        chosen.missing_bytes = cx.b.add(U32, chosen.missing_bytes, missing);
    }
    chosen
}

/// Whether the tile of `load` may have elements that are in its tensor and that TMA does not reach.
fn is_out_of_reach(cx: &mut Context, load: Op) -> Result<Operand> {
    let (facts, view) = (cx.plan.request, addresses::tiled_view(cx, load)?);
    let extents = facts.accesses[&load].view.iter().flat_map(|view| view.0.extents.iter().enumerate());
    let mut any = Operand::FALSE;
    for (dim, &extent) in extents.filter(|(_, extent)| may_be_long(facts, **extent)) {
        let extent = addresses::size(cx, extent, U32);
        let is_long = cx.b.setp(Cmp::Gt, U32, extent, TMA_REACH);
        let is_far =
            addresses::starts_past(cx, load, dim, u64::from(TMA_REACH) - view.tile_shape[dim] as u64)?;
        let is_both = cx.b.and(Class::Pred, is_long, is_far);
        any = cx.b.or(Class::Pred, any, is_both);
    }
    Ok(any)
}

/// Does TMA's work with one warp, 16 bytes to a lane at a time. It is seldom run, so it is a small loop.
fn load_out_of_reach(
    cx: &mut Context,
    load: Op,
    (buffer, shared): (Operand, &SharedLayout),
    full: Operand,
) -> Result {
    let access = &cx.plan.request.accesses[&load];
    let Some((tensor, dims)) = &access.view else { return Ok(()) };
    let (bits, bytes) = (index_bits(cx.m, access.tile), shared.element());
    let within_chunk: u32 = access.order[..(16 / bytes).ilog2() as usize].iter().sum();
    let chunk_bits: Bits = ones(shared.stored() & !within_chunk).collect();
    let (lane, rank) = (cx.threads.lane(cx.b), cx.b.special(Special::ClusterCtaRank));
    cx.b.sync_warp();
    let (chunk, open) = (cx.b.var_with(U32, lane), cx.b.loop_(false));
    cx.b.no_unroll();
    let is_done = cx.b.setp(Cmp::Ge, U32, chunk, 1u32 << chunk_bits.len());
    cx.b.break_if(open, is_done);
    let (mut source, mut inside) = (cx.scalar(tensor.base), Operand::ZERO);
    for &dim in dims {
        let columns: Bits = chunk_bits.iter().map(|&bit| compress(bit, bits.dim(dim))).collect();
        let own = linear_map(cx.b, chunk, &columns);
        let own = cx.b.mad(U32, rank, compress(shared.all() & !shared.stored(), bits.dim(dim)), own);
        let (start, own) = (addresses::tile_start(cx, load, dim, U64)?, cx.b.cvt(U64, U32, own));
        let (position, extent) = (cx.b.add(U64, start, own), addresses::size(cx, tensor.extents[dim], U64));
        if dim == dims[0] {
            let rest = cx.b.sub(U64, extent, position);
            let elements = cx.b.min(U64, rest, 16 / bytes);
            inside = cx.b.cvt(U32, U64, elements);
        }
        let (is_past, has_wrapped) =
            (cx.b.setp(Cmp::Ge, U64, position, extent), addresses::starts_past(cx, load, dim, 1 << 32)?);
        let is_outside = cx.b.or(Class::Pred, is_past, has_wrapped);
        inside = cx.b.selp(U32, is_outside, 0, inside);
        let stride = addresses::size(cx, tensor.strides[dim], U64);
        let stride = cx.b.mul(U64, stride, bytes);
        source = cx.b.mad(U64, position, stride, source);
    }
    let offsets: Bits = chunk_bits.iter().map(|&bit| shared.offset(bit)).collect();
    let offset = linear_map(cx.b, chunk, &offsets);
    let (target, inside) = (cx.b.add(U32, buffer, offset), cx.b.mul(U32, inside, bytes));
    cx.b.cp_async(true, 16, target, source, Some(inside), Prefetch::None);
    if cx.plan.staging.loads.get(load).is_some_and(|staged| staged.rounds_to_tf32) {
        cx.b.cp_async_commit();
        cx.b.cp_async_wait(0);
        let singles = cx.b.ld(Access::SHARED, 32, 4, target);
        let rounded: Vec<Operand> = singles
            .iter()
            .map(|&x| scalar::convert(cx.b, ScalarType::F32, ScalarType::TF32, true, x))
            .collect();
        cx.b.st(true, Access::SHARED, 32, target, &rounded);
    }
    let next = cx.b.add(U32, chunk, 32);
    cx.b.assign(chunk, next);
    cx.b.end_loop(open);
    cx.b.cp_async_commit();
    cx.b.cp_async_wait(0);
    cx.b.fence(true, Fence::ProxyAsyncShared);
    cx.b.sync_warp();
    let leader = cx.b.elect();
    cx.b.fence(leader, Fence::AcqRel(Scope::Cta));
    cx.b.mbarrier_complete_tx(leader, full, shared.bytes());
    Ok(())
}

/// The operands of one instruction, but for its map.
pub(super) struct BoxLoad {
    guard: Operand,
    target: Operand,
    coordinates: Vec<Operand>,
    full: Operand,
    /// For a multicast, the mask of the blocks that get it.
    receivers: Option<Operand>,
}

impl BoxLoad {
    pub fn issue(&self, b: &mut Builder, map: Operand) {
        b.tensor_load(self.guard, self.target, map, &self.coordinates, self.full, self.receivers);
    }
}

/// This block's share of the boxes of a load.
pub(super) fn boxes(
    cx: &mut Context,
    load: Op,
    (buffer, shared): (Operand, &SharedLayout),
    full: Operand,
    share: Share,
) -> Result<Vec<BoxLoad>> {
    let map = cx.plan.tensor_maps.of(load);
    let boxes = shared.stored() & !map.box_bits(cx.plan.request, load);
    // The rank chooses the half that this block fetches for both, or else the half that it needs.
    let by_rank = match map.is_multicast {
        true => ones(boxes).max_by_key(|&bit| shared.offset(bit)).unwrap_or(0),
        false => shared.all() & !shared.stored() & !share.fixed,
    };
    let rank = cx.b.special(Special::ClusterCtaRank);
    let first = cx.b.mad(U32, rank, shared.offset(by_rank), buffer);
    let receivers = map.is_multicast.then(|| Operand::from((1u32 << cx.plan.cluster_size()) - 1));
    let at = |corner: u32| {
        let coordinates = coordinates(cx, load, corner | share.first, |cx, dim| {
            cx.b.mul(U32, rank, compress(by_rank, dim))
        })?;
        Ok(BoxLoad {
            guard: share.guard,
            target: cx.b.add(U32, first, shared.plain_offset(corner)),
            coordinates,
            full,
            receivers,
        })
    };
    subsets(boxes & !by_rank).map(at).collect()
}
