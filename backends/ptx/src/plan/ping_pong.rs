//! Two consumers in one persistent block, which take its tile blocks in turn and share its pipelines.
//!
//! One multiplies while the other stores. Two resident blocks would overlap as much, but with half the stages each and
//! twice as many tile blocks contending for the cache, which is slower on large matrices.

use tegula_ir::{Op, OpKind};
use tegula_passes::analysis::flow::{ancestor_in, nested};

use super::choice::{Choice, Choices, Reason, require};
use super::engines::{Mma, Mmas};
use super::grid::Persistent;
use super::overlap::{Overlap, only_accumulates};
use super::pipelines::Pipelines;
use super::request::Request;
use super::staging::Staging;
use crate::target::WARPGROUP_WARPS;

#[derive(Clone, Debug)]
pub struct PingPong {
    /// The op of each body after which a consumer waits for no more stages, and passes the turn on.
    pub last_staged: Vec<Op>,
}

/// What the earlier phases have decided.
pub struct Inputs<'a> {
    pub warps: u32,
    pub cluster: u32,
    pub persistent: &'a Choice<Persistent>,
    pub mmas: &'a Mmas,
    pub staging: &'a Staging,
    pub pipelines: &'a Pipelines,
    pub overlaps: &'a Choices<Overlap>,
}

pub fn choose(r: &Request, allowed: &Choice, inputs: Inputs) -> Result<PingPong, Reason> {
    let (m, body, Inputs { warps, cluster, persistent, mmas, staging, pipelines, overlaps }) =
        (r.m, r.entry.body, inputs);
    require(r.overrides.ping_pong != Some(0), "overridden")?;
    require(
        persistent.taken().is_some_and(|grid| grid.uneven_axis.is_none()),
        "that needs persistent blocks with even work",
    )?;
    require(only_accumulates(overlaps), "that needs loops whose MMAs only accumulate")?;
    require(warps == WARPGROUP_WARPS && cluster == 1, "a tile block needs more than one warpgroup")?;
    require(
        r.overrides.resident.is_none() && r.wanted_residents().is_none_or(|blocks| blocks <= 2),
        "the resident blocks are given",
    )?;
    r.may_rebalance_registers()?;
    require(staging.handovers.is_empty(), "the producer waits for the consumer")?;
    require(r.all(OpKind::Return).all(|op| m.parent(op) == body), "a tile block may return early")?;
    let last_in =
        |body| pipelines.groups.iter().rev().find_map(|group| ancestor_in(m, *group.loads.last()?, body));
    let last_staged: Vec<Op> =
        r.bodies().into_iter().map(last_in).collect::<Option<_>>().ok_or("no load is staged")?;
    if r.overrides.ping_pong.is_none() {
        let work = |mma: &Mma| u64::from(mma.accumulator_elements() * mma.element_bytes()) << mma.k_bits();
        let work_of =
            |op: Op| m.ops(m.regions(op)[0]).filter_map(|inner| mmas.get(&inner)).map(work).sum::<u64>();
        require(staging.is_all_tma(), "one producer could not work out the addresses for two")?;
        require(
            overlaps
                .taken()
                .all(|(op, _)| r.is_in_quarter(op) || work_of(op) >= r.target.tuned.least_ping_pong_work),
            "an iteration is too short for one warpgroup to keep the tensor cores busy",
        )?;
        require(
            !nested(m, last_staged[0]).any(|op| m.kind(op).effects().writes()),
            "the stores come between the loads",
        )?;
    }
    allowed.required().map(|()| PingPong { last_staged })
}
