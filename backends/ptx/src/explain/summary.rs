//! What a plan decides for the entry as a whole, in words.

use super::{Code, Report};
use crate::plan::{Choice, CopyMethod, Persistent, Plan, unapplied_overrides, unfollowed_hints};
use crate::target::{Features, Target};

pub(super) fn copy_name(copy: CopyMethod) -> &'static str {
    match copy {
        CopyMethod::Tma => "TMA",
        CopyMethod::CpAsync => "cp.async",
        CopyMethod::Registers => "plain loads",
        CopyMethod::Transposer => "the transposer",
    }
}

pub(super) fn lines(plan: &Plan, report: Option<&Report>) -> Vec<String> {
    let target = plan.request.target;
    let mut threads =
        format!("threads: {} on {target}; consumer warps: {}", plan.threads(), plan.consumer_warps());
    if plan.ping_pong.is_taken() {
        threads += " (two consumers in ping-pong)";
    }
    if plan.multistage.is_some() {
        threads += ", which also fill the pipelines";
    }
    if let Some(producer) = plan.producer() {
        threads += &format!(", producer warps: {}", producer.warps);
        let transposing: u32 = plan.partitions[2..].iter().map(|partition| partition.warps).sum();
        threads.extend((transposing > 0).then(|| format!(", transposer warps: {transposing}")));
        let idle = plan.registers.producer_warps - producer.warps - transposing;
        threads.extend((idle > 0).then(|| format!(" (and {idle} that only give up their registers)")));
    }
    let blocks = match plan.cluster_size() {
        1 => "a block".into(),
        blocks => format!("a cluster of {blocks} blocks"),
    };
    let grid = match plan.persistent.taken() {
        None if plan.starts_along_axis_1 => format!("grid: {blocks} for each tile block, along axis 1 first"),
        None => format!("grid: {blocks} for each tile block"),
        Some(Persistent { uneven_axis: None }) => {
            format!("grid: persistent; {blocks} takes many tile blocks")
        }
        Some(Persistent { uneven_axis: Some(axis) }) => {
            format!(
                "grid: persistent; {blocks} takes many tile blocks, in pairs from both ends of axis {axis}"
            )
        }
    };
    let mut lines = vec![threads, grid];
    lines.extend(target.is_native().then(|| native_launch(plan)));
    lines.extend(
        plan.request
            .cut
            .quarters()
            .map(|_| "last wave: if it is short, blocks take quarters of its tile blocks".into()),
    );
    lines.extend(
        plan.request.cut.spread().map(|_| "large tiles: each block of the cluster holds a piece".into()),
    );
    lines.extend(plan.request.cut.loops.as_ref().map(|loops| match loops {
        Choice::Taken(loops) => format!(
            "large tiles: loops over pieces of {} elements, with {} bytes of global scratch",
            loops.elements, loops.scratch_bytes
        ),
        Choice::Refused(reason) => format!("large tiles: whole, since {reason}"),
    }));
    let resident = match (plan.resident_blocks, report.map(|report| report.resident)) {
        (Some(planned), Some(room)) if room != planned => Some(format!("{planned}, with room for {room}")),
        (Some(planned), _) => Some(planned.to_string()),
        (None, room) => room.map(|room| format!("room for {room}")),
    };
    lines.extend(resident.map(|blocks| format!("resident blocks: {blocks}")));
    if let Some(split) = plan.registers.rebalanced.taken() {
        lines.push(format!(
            "registers: {} for a consumer's thread, {} for the producer's",
            split.consumer, split.producer
        ));
    }
    if let Some(report) = report {
        lines.push(format!("registers needed: about {} of {}", report.registers, report.register_limit));
        lines.push(format!("shared memory: {} of {} bytes", report.shared_bytes, target.shared_bytes));
    }
    for (at, (pipeline, ring)) in plan.pipelines.pipelines.iter().zip(&plan.shared.rings).enumerate() {
        let (bytes, copy) = (pipeline.stage.bytes, copy_name(pipeline.stage.copy));
        let stages = if ring.stages == 1 { "stage" } else { "stages" };
        lines.push(format!("pipeline {at}: {} {stages} of {bytes} bytes, filled by {copy}", ring.stages));
    }
    lines
}

fn native_launch(plan: &Plan) -> String {
    let maps = plan.tensor_maps.given.len();
    let parts = [
        Some("launch: native".to_owned()),
        (maps > 0).then(|| format!("tensor maps from the launcher: {maps}")),
        plan.pool.as_ref().filter(|pool| pool.slots.is_none()).map(|_| "a workspace".into()),
        plan.early_start.taken().map(|_| "starts while the kernel before it ends".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// What only those who work on the compiler need.
pub(super) fn details(plan: &Plan) -> Vec<String> {
    let (shared, verdict) = (&plan.shared, if plan.registers.are_enough { "fit" } else { "spill" });
    let mut lines = vec![format!(
        "tiles take {} registers of a consumer's thread, and should {verdict}",
        plan.tile_registers
    )];
    lines.extend(plan.cycles.map(|cycles| format!("an iteration should take {cycles:.0} cycles")));
    for (at, ring) in shared.rings.iter().enumerate() {
        lines
            .push(format!("pipeline {at} is at byte {}, and its barriers at {}", ring.offset, ring.barriers));
    }
    let given = plan.tensor_maps.given.iter().map(|(map, _)| (map, ", from the launcher"));
    for (at, (map, maker)) in plan.tensor_maps.maps.iter().map(|map| (map, "")).chain(given).enumerate() {
        let short = if map.is_short { ", with only the rows of the last" } else { "" };
        lines.push(format!(
            "tensor map {at}: box {:?} of {}-byte elements, swizzle {}{short}{maker}",
            map.boxes, map.element_bytes, map.swizzle
        ));
    }
    lines.extend(
        (!shared.double_buffer.is_empty())
            .then(|| format!("double buffer: bytes {:?}", shared.double_buffer)),
    );
    lines.extend(
        plan.producer().map(|_| format!("scratch of the producer: bytes {:?}", shared.producer_scratch)),
    );
    lines.extend(
        shared.consumer_scratch.iter().map(|scratch| format!("scratch of a consumer: bytes {scratch:?}")),
    );
    lines.extend(plan.pool.as_ref().map(|pool| match pool.slots {
        Some(slots) => format!("global scratch: {slots} slots of {} bytes", pool.slot_bytes),
        None => format!("global scratch: a workspace of {} bytes for each block", pool.slot_bytes),
    }));
    lines
}

pub(super) fn refusal<T>(what: &str, choice: &Choice<T>) -> Option<String> {
    choice.refusal().map(|reason| format!("no {what}: {reason}"))
}

/// The fast paths that the target has, that such a kernel could have used, and that it does not.
pub(super) fn refusals(plan: &Plan) -> Vec<(Code, String)> {
    let (r, has_producer) = (plan.request, plan.producer().is_some());
    let has_loop = r.has(tegula_ir::OpKind::For) || r.has(tegula_ir::OpKind::Loop);
    let too_new = Target::new(r.target.row, None).features - r.target.features;
    let needs_newer = |what: &str, feature: Features| {
        (has_producer && too_new.contains(feature))
            .then(|| format!("no {what}: that needs a newer CUDA release, or the native launch convention"))
    };
    let refusals = [
        (Code::NoTma, needs_newer("TMA", Features::TMA)),
        (Code::NoCluster, needs_newer("cluster", Features::CLUSTERS)),
        (Code::NoPipeline, refusal("pipeline", &plan.attempt.pipeline).filter(|_| has_loop)),
        (
            Code::NoCluster,
            refusal("cluster", &plan.cluster)
                .filter(|_| r.target.has(Features::CLUSTERS) && has_producer && !plan.mmas.is_empty()),
        ),
        (
            Code::NoCluster,
            r.cut.cluster.as_ref().and_then(Choice::refusal).map(|reason| format!("no cluster: {reason}")),
        ),
        (
            Code::NoQuarters,
            r.cut.quarters.as_ref().and_then(|choice| refusal("quarters in the last wave", choice)),
        ),
        (
            Code::NoMultistage,
            refusal("copies by every warp", &plan.attempt.multistage)
                .filter(|_| has_producer && !r.target.has(Features::SETMAXNREG)),
        ),
        (Code::NotPersistent, refusal("persistent blocks", &plan.persistent).filter(|_| has_producer)),
        (
            Code::NoEarlyStart,
            refusal("early start", &plan.early_start)
                .filter(|_| r.target.is_native() && r.target.has(Features::DEPENDENT_LAUNCH)),
        ),
        (
            Code::NoPingPong,
            refusal("ping-pong", &plan.ping_pong).filter(|_| has_producer && plan.uses_wgmma()),
        ),
        (
            Code::NoSetmaxnreg,
            refusal("`setmaxnreg`", &plan.registers.rebalanced)
                .filter(|_| has_producer && r.target.has(Features::SETMAXNREG)),
        ),
    ];
    (refusals.into_iter().filter_map(|(code, message)| Some((code, message?))))
        .chain(unfollowed_hints(plan).into_iter().map(|message| (Code::HintNotFollowed, message)))
        .chain(unapplied_overrides(plan).into_iter().map(|message| (Code::OverrideNotApplied, message)))
        .collect()
}

pub(super) fn spills(report: &Report) -> Option<(Code, String)> {
    let Report { registers, register_limit, spilled_bytes, .. } = report;
    let message = format!(
        "expect spills of about {spilled_bytes} bytes: a thread needs about {registers} registers, and may have \
         {register_limit}; smaller tiles would need fewer"
    );
    report.spills().then_some((Code::Spills, message))
}
