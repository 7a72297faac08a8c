//! The order in which the tile blocks of a scatter start.
//!
//! Atomics on one address queue. Where axis 0 of the grid picks rows by loaded indices and axis 1 a part of each, launch
//! order would have all running blocks in the same part of a popular row. Along axis 1 first, they spread over all of it.

use rustc_hash::FxHashMap;
use tegula_ir::{Effects, Op, OpKind, Role, Value};

use super::request::Request;

bitflags::bitflags! {
    /// What a value follows from.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    struct Sources: u8 {
        const AXIS_0 = 1;
        const AXIS_1 = 2;
        /// A load that axis 0 decides, and axis 1 does not.
        const LOADED_ROW = 4;
    }
}

/// Whether neighbours in launch order should differ along axis 1.
pub fn starts_along_axis_1(r: &Request) -> bool {
    let (m, mut sources) = (r.m, FxHashMap::<Value, Sources>::default());
    let is_atomic = |op: Op| matches!(m.kind(op), OpKind::AtomicRmw | OpKind::AtomicRedView);
    // Blocks that wait for each other may count on launch order.
    if r.opt_level < 3 || r.may_wait() || !r.accesses.keys().any(|&op| is_atomic(op)) {
        return false;
    }
    r.ops().any(|op| {
        let place = m.groups(op).filter(|group| group.0 != Role::Value).flat_map(|group| group.1);
        let inputs = if is_atomic(op) { place.copied().collect() } else { m.operands(op).to_vec() };
        let mut own: Sources = inputs.iter().filter_map(|input| sources.get(input).copied()).collect();
        if m.kind(op).effects() == Effects::Read && own == Sources::AXIS_0 {
            own |= Sources::LOADED_ROW;
        }
        match m.kind(op) {
            OpKind::GetTileBlockId => {
                sources.extend(m.results(op).iter().copied().zip([Sources::AXIS_0, Sources::AXIS_1]));
            }
            _ => sources.extend(m.results(op).iter().filter(|&&new| !m.is_token(new)).map(|&new| (new, own))),
        }
        is_atomic(op) && own.is_all()
    })
}
