//! The order of the phases.

use std::cmp::Ordering;

use tegula_ir::Diagnostic;

use super::attempt::{Attempt, Relief, Setback};
use super::choice::{Choice, Choices};
use super::cost::{self, Iteration};
use super::entry::Plan;
use super::multistage::Multistage;
use super::pool::Pool;
use super::request::Request;
use super::residency::Residency;
use super::{
    byte_operands, cluster, early_start, engines, grid, layouts, mainloop_memory, multistage, operands,
    overlap, ping_pong, pipelines, prefetch, pressure, registers, residency, scatter, scratch, shared_memory,
    slicing, staging, streaming, tensor_maps, tiled_mma, tma_stores, transposer, unroll, warps,
};
use crate::prepare::Quarters;
use crate::target::{Features, WARPGROUP_WARPS};

fn run_phases<'a>(r: &'a Request<'a>, attempt: Attempt) -> Result<Plan<'a>, Setback> {
    let engines = engines::choose(r, &attempt.wgmma);
    let attempt = attempt.with_multistage(r, multistage::choose(r, &engines));
    let staging = attempt.pipeline.taken().map(|()| staging::choose(r, &engines, &attempt));
    let staging = staging.unwrap_or_default();
    let engines = transposer::reorder_k(engines, staging.transpositions.taken().map(|found| *found.1));
    let engines = byte_operands::reorder(r, engines, &staging);
    let mainloops = staging.is_multistage.then(|| multistage::mainloops(r, &staging));
    let mainloops = mainloops.transpose().map_err(Setback::Multistage)?;
    let has_producer = !staging.is_empty() && !staging.is_multistage;

    let placement = layouts::consumer_placement(r, &staging);
    let pressure = pressure::peak(r, &placement);
    let cluster = Choice::from(cluster::choose(r, &attempt.cluster, &engines, &staging, pressure));
    if cluster.is_taken() && staging.is_multistage {
        return Err(Setback::Multistage("only a producer fills the stages of a cluster".into()));
    }
    let blocks = cluster.taken().map_or(1, |&blocks| blocks);
    let work = warps::Work {
        placement: &placement,
        mmas: &engines,
        pressure: pressure / blocks,
        has_producer,
        is_multistage: staging.is_multistage,
    };
    let warps = warps::choose(r, &work, &attempt)?;
    let tile_registers = work.pressure / (32 * warps);

    let tiled = tiled_mma::divide(r, &engines, warps, blocks);
    let inputs = slicing::Inputs { r, staging: &staging, mmas: &tiled, warps, tile_registers };
    let slicing =
        staging.is_multistage.then(|| slicing::choose(&inputs, &attempt)).transpose()?.unwrap_or_default();
    let consumer = layouts::consumer(r, placement, warps, &tiled, (&staging, &slicing), &attempt)?;
    cluster.taken().map(|_| cluster::check(r, &consumer, &tiled)).transpose()?;
    let producer = has_producer.then(|| layouts::producer(r, &staging)).transpose()?;
    let transposer = producer.as_ref().filter(|_| staging.transpositions.taken().next().is_some());
    let transposer = transposer.map(|producer| layouts::transposer(r, &staging, producer)).transpose()?;
    let mmas = operands::place(r, &tiled, &staging, &consumer);

    let pipelines = pipelines::form(r, &staging, &tiled, &consumer, &slicing, blocks);
    let multistage =
        mainloops.map(|mainloops| Multistage::new(r, &attempt, mainloops, slicing, (&mmas, &pipelines)));
    let has_maps = pipelines.buffers.values().any(|buffer| buffer.map.is_some());
    let tma_stores = if has_producer && (has_maps || r.target.is_native() && r.target.has(Features::TMA)) {
        tma_stores::choose(r, &consumer, attempt.saves_shared_memory)
    } else {
        Choices::default()
    };
    let tensor_maps = tensor_maps::collect(r, &pipelines, &tma_stores, has_producer);

    let inputs = overlap::Inputs {
        r,
        consumer: &consumer,
        mmas: &mmas,
        staging: &staging,
        pipelines: &pipelines,
        registers: tile_registers,
    };
    let overlaps = overlap::choose(inputs, &attempt.overlap);
    let turns = overlap::turns(inputs, &overlaps);
    let persistent = Choice::from(grid::choose(r, &staging));
    let inputs = ping_pong::Inputs {
        warps,
        cluster: blocks,
        persistent: &persistent,
        mmas: &engines,
        staging: &staging,
        pipelines: &pipelines,
        overlaps: &overlaps,
    };
    let ping_pong = Choice::from(ping_pong::choose(r, &attempt.ping_pong, inputs));
    let unrolled = if !staging.is_empty() || !attempt.relief.works_ahead {
        Choices::default()
    } else {
        unroll::choose(r, &consumer, tile_registers)
    };

    let loads_much = unrolled.taken().next().is_some() || streaming::loads_much(r, &consumer, tile_registers);
    let prefetches = prefetch::choose(r, &consumer);

    let consumers = 1 + u32::from(ping_pong.is_taken());
    let needs = shared_memory::Needs {
        scratch: scratch::needs(r, (&consumer, producer.as_ref()), &mmas, &overlaps, &tma_stores),
        pipelines: &pipelines,
        overlaps: &overlaps,
        consumers,
        store_bytes: tma_stores::buffer_bytes(&tma_stores) * warps * consumers,
        stores_often: tma_stores.taken().any(|(op, _)| r.is_in_innermost_loop(op)),
        wants_l1: prefetches.taken().any(|(load, _)| prefetch::wants_l1(r, load)),
        tensor_maps: &tensor_maps,
    };
    let producer_warps = producer.iter().chain(&transposer).map(|partition| partition.warps).sum();
    let threads = registers::Threads {
        consumer_warps: consumers * warps,
        producer_warps,
        tile_registers,
        mmas: &tiled,
        pipelines: &pipelines,
    };
    let Residency { blocks: resident_blocks, registers, shared, cycles } = match &multistage {
        Some(multistage) => {
            let in_mainloops = scratch::in_mainloops(r, &consumer, &mmas, multistage);
            let needs = mainloop_memory::Needs {
                pipelines: &pipelines,
                scratch: needs.scratch,
                in_mainloops,
                tile_registers,
            };
            let shared = mainloop_memory::divide(r, &attempt, multistage, &needs)?;
            Residency::without_producer(Some(multistage.slicing.blocks), shared, true)
        }
        None if has_producer => {
            let is_persistent = persistent.is_taken();
            let inputs = cost::Inputs {
                consumer: &consumer,
                mmas: &mmas,
                pipelines: &pipelines,
                overlaps: &overlaps,
                is_persistent,
            };
            residency::with_pipeline(r, &attempt, &threads, &needs, Iteration::busiest(r, &inputs).as_ref())?
        }
        None => streaming::residency(r, &attempt, &threads, &needs, pressure, loads_much)?,
    };
    tensor_maps.check_late(
        r,
        &staging,
        persistent.is_taken() || cluster.is_taken() || resident_blocks > Some(1),
    )?;
    let scratch = &shared.consumer_scratch[0];
    let scratch_of = |op| match multistage.as_ref().zip(r.innermost_loop(op)) {
        Some((all, each)) if all.mainloops.contains_key(&each) => shared.mainloop_scratch.len() as u32,
        _ => scratch.len() as u32,
    };
    let k_slices = scratch::k_slices(r, &consumer, &mmas, &overlaps, scratch_of)?;
    let early_start = Choice::from(early_start::choose(r, persistent.is_taken()));
    // Launches share a workspace, so none may touch it before the last has ended.
    let may_have_workspace = persistent.is_taken() && early_start.is_taken();
    let (maps, resident) = (tensor_maps.copies(), resident_blocks.unwrap_or(1));
    let pool = Pool::choose(r, &consumer, maps, scratch.start, resident, may_have_workspace)
        .map_err(Setback::Fatal)?;

    let partitions = std::iter::once(consumer).chain(producer).chain(transposer).collect();
    Ok(Plan {
        request: r,
        attempt,
        staging,
        cluster,
        partitions,
        tile_registers,
        mmas,
        pipelines,
        multistage,
        tma_stores,
        tensor_maps,
        overlaps,
        turns,
        starts_along_axis_1: !persistent.is_taken() && scatter::starts_along_axis_1(r),
        persistent,
        early_start,
        ping_pong,
        unrolled,
        prefetches,
        resident_blocks,
        cycles,
        registers,
        shared,
        k_slices,
        pool,
    })
}

/// Plans an entry, giving up optional features until it fits the target.
pub fn plan<'a>(r: &'a Request<'a>, relief: Relief) -> Result<Plan<'a>, Diagnostic> {
    let mut attempt = Attempt::first(r, relief);
    let plan = loop {
        match run_phases(r, attempt.clone()) {
            Ok(plan) => break plan,
            Err(setback) => attempt = attempt.after(r, setback)?,
        }
    };
    // The driver then prepares the entry again, without them.
    if r.cut.quarters().is_some() && !plan.suits_quarters() {
        return Err(r.m.entry_error(r.entry, Quarters::NEEDS));
    }
    // One warpgroup alone leaves the tensor cores idle whenever it does anything else.
    let is_short = match r.overrides.resident.or(r.wanted_residents()) {
        Some(wanted) => plan.resident_blocks.is_some_and(|blocks| blocks * plan.consumers() < wanted),
        None => plan.resident_blocks == Some(1) && plan.consumer_warps() <= WARPGROUP_WARPS,
    };
    let is_shallow = plan.resident_blocks > Some(1) && plan.stages() < r.target.tuned.least_stages;
    if (is_short || is_shallow) && plan.tma_stores.taken().next().is_some() {
        let is_better = |sparing: &Plan| match sparing.resident_blocks.cmp(&plan.resident_blocks) {
            Ordering::Equal => {
                residency::is_worthwhile(r, sparing.cycles, plan.cycles) && plan.cycles.is_some()
            }
            order => order.is_gt(),
        };
        let sparing = run_phases(r, Attempt { saves_shared_memory: true, ..attempt });
        return Ok(sparing.ok().filter(is_better).unwrap_or(plan));
    }
    Ok(plan)
}
