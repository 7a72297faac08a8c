//! Threads bring the tile of a load to its buffer: by `cp.async`, or through their registers.

use tegula_ir::Op;
use tegula_passes::layout::bits::{Bits, ones, subsets};
use tegula_passes::layout::shared::SharedLayout;

use super::context::Context;
use super::windows::members;
use super::{Result, addresses, windows};
use crate::plan::{Plan, cp_async_vector};
use crate::thread::Ty::U32;
use crate::thread::{Builder, Class, Operand, Prefetch};

/// The elements of a tile whose index bits in `fixed` are as in `first`, and none unless `guard` holds.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub guard: Operand,
    pub fixed: u32,
    pub first: u32,
}

impl Share {
    pub fn whole(guard: Operand) -> Share {
        Share { guard, fixed: 0, first: 0 }
    }

    /// A slice of K of the tile of `load`.
    pub fn slice(plan: &Plan, load: Op, slice: u32, guard: Operand) -> Share {
        let bits = plan
            .multistage
            .as_ref()
            .and_then(|all| all.slicing.loads.get(&load))
            .map_or(&[][..], |bits| bits);
        Share { guard, fixed: bits.iter().sum(), first: members(0, bits).nth(slice as usize).unwrap_or(0) }
    }
}

/// The address and the layout of the buffer of `load` in the stage with this index.
pub(super) fn buffer<'a>(
    b: &mut Builder,
    plan: &'a Plan,
    load: Op,
    stage: Operand,
) -> (Operand, &'a SharedLayout) {
    let pipelines = &plan.pipelines;
    let pipeline = pipelines.landing_pipeline(load);
    let start = plan.shared.rings[pipeline].offset + pipelines.buffers[&load].offset;
    let offset = b.mad(U32, stage, pipelines.pipelines[pipeline].stage.bytes, start);
    (b.shared_address(offset), &pipelines.layouts[&plan.request.m.result(load)])
}

pub(super) fn copy_async(
    cx: &mut Context,
    load: Op,
    buffer: (Operand, &SharedLayout),
    share: Share,
) -> Result {
    let layout = cx.partition.layouts.working[&load];
    let addresses = addresses::addresses(cx, load, &layout)?;
    let vector = &addresses.access.order[..cp_async_vector(cx.plan.request, load)];
    let (length, bytes) = (1 << vector.len(), buffer.1.element());
    let window =
        windows::window_over(cx, cx.m.scalar_type(addresses.access.tile), buffer, &layout, &[], true);
    let is_first = cx.threads.is_first_holder(cx.b, &layout);
    let copies = cx.b.and(Class::Pred, is_first, share.guard);
    for slot in subsets(layout.register_mask() & !share.fixed & !vector.iter().sum::<u32>())
        .map(|slot| slot | share.first)
    {
        let (target, source) = (window.address(cx.b, slot), addresses.address(cx.b, slot));
        let inside = addresses.inside(cx.b, slot, length);
        let inside = cx.b.mul(U32, inside, bytes);
        cx.b.cp_async(copies, length * bytes, target, source, Some(inside), Prefetch::None);
    }
    Ok(())
}

/// The registers of a thread's share of `load`, neighbours in memory first.
pub(super) fn registers(cx: &Context, load: Op, share: Share) -> impl Iterator<Item = usize> + use<> {
    let layout = cx.partition.layouts.working[&load];
    let (vector, free) =
        (cx.plan.request.accesses[&load].vector_in(&layout), layout.register_mask() & !share.fixed);
    let bits: Bits = vector.iter().copied().chain(ones(free & !vector.iter().sum::<u32>())).collect();
    members(share.first, &bits).map(|slot| layout.register_of(slot)).collect::<Vec<_>>().into_iter()
}

/// Writes a share of the `elements` that `load` has given.
pub(super) fn write(
    cx: &mut Context,
    load: Op,
    buffer: (Operand, &SharedLayout),
    share: Share,
    elements: &[Operand],
) {
    let (layout, element) = (cx.partition.layouts.working[&load], cx.m.scalar_type(cx.m.result(load)));
    windows::write_shared(cx, element, buffer, &layout, share.first, elements);
}
