//! How many blocks share a multiprocessor: the most that are of use and whose registers and shared memory fit.

use super::attempt::{Attempt, Setback};
use super::choice::Choice;
use super::overlap::only_accumulates;
use super::registers::{Registers, Threads, for_each_of};
use super::request::Request;
use super::shared_memory::{Depth, Needs, SharedMemory, scratch_only};
use crate::target::REGISTER_FILE;

pub struct Residency {
    /// `None` leaves that to the assembler.
    pub blocks: Option<u32>,
    pub registers: Registers,
    pub shared: SharedMemory,
}

/// The assembler would save registers, and so delay loads, for the sake of blocks that are never launched. So it is
/// told how many there are where that is known, and where a loop `is_unrolled` for more loads in flight.
pub fn without_pipeline(
    r: &Request,
    attempt: &Attempt,
    threads: &Threads,
    needs: &Needs,
    pressure: u32,
    is_unrolled: bool,
) -> Result<Residency, Setback> {
    let (tuned, warps, promised) = (r.target.tuned, threads.consumer_warps, attempt.promised_residents());
    if promised.is_some_and(|blocks| for_each_of(blocks * warps) < threads.least_at_launch(r)) {
        return Err(Setback::Wgmma("`occupancy` leaves too few registers".into()));
    }
    let relaxed = (tuned.relaxed_residents[0] / warps).min(tuned.relaxed_residents[1]);
    let fitting = REGISTER_FILE / (pressure + tuned.spare_registers_unpipelined * 32 * warps);
    let given = r.overrides.resident.or(r.hinted_residents().filter(|&blocks| blocks <= fitting));
    let wanted = given.filter(|&blocks| blocks > 0).or(is_unrolled.then_some(relaxed));
    let registers = Registers {
        at_launch: None,
        rebalanced: Choice::Refused("there is no producer".into()),
        producer_warps: 0,
        are_enough: fitting >= promised.unwrap_or(1),
    };
    let blocks = promised.or(wanted.map(|blocks| blocks.min(relaxed)));
    Ok(Residency { blocks, registers, shared: scratch_only(r, &needs.scratch, promised)? })
}

pub fn with_pipeline(
    r: &Request,
    attempt: &Attempt,
    threads: &Threads,
    needs: &Needs,
) -> Result<Residency, Setback> {
    let (tuned, promised, is_ping_pong) = (r.target.tuned, attempt.promised_residents(), needs.consumers > 1);
    let busy =
        if only_accumulates(needs.overlaps) { tuned.busy_warps } else { tuned.busy_warps_with_arithmetic };
    let wanted = r.overrides.resident.or(r.expected_residents()).unwrap_or(busy / threads.consumer_warps);
    let most = if is_ping_pong { 1 } else { wanted.clamp(1, tuned.most_pipelined_residents) };
    let (least, hinted) = (promised.unwrap_or(1), r.hinted_residents());
    for blocks in (least..=promised.unwrap_or(most)).rev() {
        let registers = threads.registers(r, blocks);
        let has_threads = 32 * blocks * (threads.consumer_warps + registers.producer_warps)
            <= r.target.multiprocessors.threads;
        if blocks > 1 && !(registers.are_enough && (has_threads || promised.is_none())) {
            continue;
        }
        let depth = match blocks == least || r.overrides.resident.is_some() || hinted == Some(blocks) {
            true if !is_ping_pong => Depth::Any,
            _ if attempt.saves_shared_memory => Depth::OneIteration,
            _ => Depth::Fast,
        };
        if let Some(shared) = needs.divide(r, blocks, depth) {
            return Ok(Residency { blocks: Some(blocks), registers, shared });
        } else if is_ping_pong {
            return Err(Setback::PingPong("a second consumer's buffers would leave too few stages".into()));
        } else if blocks == least && needs.overlaps.taken().next().is_some() {
            return Err(Setback::Overlap("shared memory does not hold two iterations' loads".into()));
        }
    }
    Err(Setback::Pipeline(match promised {
        Some(blocks) => format!("{blocks} blocks with one do not fit a multiprocessor").into(),
        None => format!(
            "one stage does not fit the {} bytes of shared memory on {}",
            r.target.shared_bytes, r.target
        )
        .into(),
    }))
}
