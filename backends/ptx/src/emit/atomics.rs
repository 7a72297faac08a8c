//! Atomics that threads make themselves, a vector at a time where the access allows.

use tegula_ir::{Op, OpKind, Role};
use tegula_passes::layout::bits::subsets;

use super::context::Context;
use super::windows::members;
use super::{Result, Tile, addresses, conversions, ordering};
use crate::scalar;
use crate::thread::{Access, Class, Fence, Operand, Order};

pub(super) fn atomic(cx: &mut Context, op: Op) -> Result {
    let (m, layout) = (cx.m, cx.partition.layouts.working[&op]);
    let value = m.operand(op, Role::Value);
    let (elements, addresses) = (cx.get(value, &layout)?, addresses::addresses(cx, op, &layout)?);
    let expected = m.optional(op, Role::Expected).map(|expected| cx.get(expected, &layout)).transpose()?;
    let (element, owner) = (m.scalar_type(value), cx.threads.is_owner(cx.b, &layout));
    let group = addresses.access.vector_in(&layout);
    let firsts: Vec<u32> = subsets(layout.register_mask() & !group.iter().sum::<u32>()).collect();
    ordering::order(cx, op);
    let access = shared_release(cx, op, owner, firsts.len());
    let update = |cx: &mut Context, guard: Operand, slots: &[u32]| {
        let (address, first) = (addresses.address(cx.b, slots[0]), layout.register_of(slots[0]));
        let values: Vec<Operand> = slots.iter().map(|&slot| elements[layout.register_of(slot)]).collect();
        match (&expected, &values[..]) {
            (Some(expected), _) => {
                vec![scalar::atomic_cas(cx.b, guard, access, element, address, expected[first], values[0])]
            }
            (None, &[value]) => {
                vec![scalar::atomic_rmw(cx.b, guard, access, m.atomic_mode(op), element, address, value)]
            }
            (None, values) => scalar::atomic_add_vector(cx.b, guard, access, element, address, values),
        }
    };
    let (mut old, mut cut) = (vec![Operand::ZERO; layout.per_thread()], Vec::new());
    for first in firsts {
        let slots: Vec<u32> = members(first, group).collect();
        let (is_whole, is_cut) = addresses.vector_mask(cx.b, &slots);
        let [is_whole, is_cut] = [is_whole, is_cut].map(|mask| cx.b.and(Class::Pred, owner, mask));
        for (&slot, mut found) in slots.iter().zip(update(cx, is_whole, &slots)) {
            if is_cut != Operand::FALSE {
                found = cx.b.var_with(scalar::class_of(element), found);
                cut.push((slot, is_cut));
            }
            old[layout.register_of(slot)] = found;
        }
    }
    if !cut.is_empty() {
        let is_any_cut =
            cut.iter().fold(Operand::FALSE, |any, &(_, is_cut)| cx.b.or(Class::Pred, any, is_cut));
        cx.b.if_(is_any_cut, false);
        for (slot, is_cut) in cut {
            let mask = addresses.mask(cx.b, slot);
            let guard = cx.b.and(Class::Pred, is_cut, mask);
            let found = update(cx, guard, &[slot])[0];
            cx.b.assign_if(guard, old[layout.register_of(slot)], found);
        }
        cx.b.end_if();
    }
    ordering::note_access(cx, op);
    if m.kind(op) != OpKind::AtomicRedView && cx.partition.placement.in_registers(m.result(op)) {
        let old: Tile = old.into_iter().map(|found| cx.b.snapshot(found)).collect();
        let old = conversions::share(cx, element, old, &layout);
        cx.define(m.result(op), &layout, old);
    }
    Ok(())
}

/// The access for each of a thread's `instructions`. An order costs a fence for every one, so they share the fence that
/// releases, and acquire nothing if the op has no user.
fn shared_release(cx: &mut Context, op: Op, owner: Operand, instructions: usize) -> Access {
    let access = scalar::access(cx.b, cx.m, op);
    let is_followed = cx.m.results(op).iter().any(|&result| cx.m.is_used(result));
    let acquires = matches!(access.order, Order::Acquire | Order::AcqRel) && is_followed;
    let mut releases = matches!(access.order, Order::Release | Order::AcqRel);
    if releases && instructions > 1 {
        cx.b.fence(owner, Fence::AcqRel(access.scope));
        releases = false;
    }
    let order = match (acquires, releases) {
        (true, true) => Order::AcqRel,
        (true, false) => Order::Acquire,
        (false, true) => Order::Release,
        (false, false) => Order::Relaxed,
    };
    Access { order, ..access }
}
