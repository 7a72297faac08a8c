//! The hints and overrides that a plan does not follow, each with its reason.

use super::choice::Choice;
use super::entry::Plan;

/// Why there are not `wanted` consumer warps, if there are not.
fn warps(plan: &Plan, wanted: i64, otherwise: &str) -> Option<String> {
    let warps = plan.consumer().warps;
    let cause = if plan.request.pins.is_empty() { otherwise } else { "a pinned layout has" };
    (wanted != i64::from(warps)).then(|| format!("{cause} {warps}"))
}

fn cluster(plan: &Plan, wanted: i64) -> Option<String> {
    let reason =
        || plan.cluster.refusal().unwrap_or("a cluster has two blocks, which these tiles need").to_owned();
    (wanted != i64::from(plan.cluster_size())).then(reason)
}

fn residents(plan: &Plan, wanted: i64) -> Option<String> {
    let reason = || match (plan.attempt.promise.as_ref().and_then(Choice::refusal), plan.resident_blocks) {
        (Some(reason), _) => format!("blocks that wait for each other cannot count on it: {reason}"),
        (None, None) => "the assembler's use of registers decides".into(),
        (None, Some(blocks)) => format!("registers and shared memory are planned for {blocks}"),
    };
    let is_met = |blocks: u32| [blocks, blocks * plan.consumers()].map(i64::from).contains(&wanted);
    (!plan.resident_blocks.is_some_and(is_met)).then(reason)
}

/// The reason for a refusal, if `wanted` asks for the fast path.
fn wish<T>(choice: &Choice<T>, wanted: u32) -> Option<String> {
    choice.refusal().filter(|_| wanted != 0).map(str::to_owned)
}

fn unless(is_met: bool, reason: &str) -> Option<String> {
    (!is_met).then(|| reason.to_owned())
}

pub fn unfollowed_hints(plan: &Plan) -> Vec<String> {
    let (r, mut remarks) = (plan.request, Vec::new());
    let mut hint = |name: &str, reason: &dyn Fn(i64) -> Option<String>| {
        let unmet = r.hint(name).and_then(|hint| Some((hint, reason(hint)?)));
        remarks.extend(unmet.map(|(hint, reason)| format!("hint `{name} = {hint}` not followed: {reason}")));
    };
    hint("num_worker_warps_per_cta", &|wanted| warps(plan, wanted, "the cost model chose"));
    hint("num_cta_in_cga", &|wanted| cluster(plan, wanted));
    hint("occupancy", &|wanted| residents(plan, wanted));
    remarks
}

pub fn unapplied_overrides(plan: &Plan) -> Vec<String> {
    let (r, mut remarks) = (plan.request, Vec::new());
    let no_pipeline = plan.attempt.pipeline.refusal().unwrap_or("no load is staged");
    let has_tma_stores = plan.tma_stores.taken().next().is_some();
    // Naming every field makes a new override fail to compile until it is here.
    let crate::Overrides {
        warps: wanted_warps,
        resident,
        stages,
        persistent,
        plan_as: _,
        ping_pong,
        cluster: wanted_cluster,
        overlap,
        multistage,
        slices,
        held,
        store_buffers,
        streamed_bytes,
        rebalance,
        unroll,
        quarters,
        piece,
        prefetch,
        short_maps,
    } = *r.overrides;
    let mut check = |name: &str, value: Option<u32>, reason: &dyn Fn(u32) -> Option<String>| {
        let unmet = value.and_then(|value| Some((value, reason(value)?)));
        remarks.extend(
            unmet.map(|(value, reason)| format!("override `{name}={value}` did not apply: {reason}")),
        );
    };
    check("warps", wanted_warps, &|wanted| {
        warps(plan, wanted.into(), "the nearest that its instructions and tiles allow is")
    });
    check("resident", resident, &|wanted| residents(plan, wanted.into()));
    check("stages", stages, &|wanted| match plan.stages() {
        stages if stages == wanted => None,
        0 => Some(no_pipeline.to_owned()),
        stages => Some(format!("the nearest that can be planned is {stages}")),
    });
    check("persistent", persistent.map(u32::from), &|wanted| wish(&plan.persistent, wanted));
    check("ping_pong", ping_pong, &|wanted| wish(&plan.ping_pong, wanted));
    check("cluster", wanted_cluster, &|wanted| cluster(plan, wanted.into()));
    check("overlap", overlap, &|wanted| {
        let loads_ahead = plan.multistage.as_ref().is_some_and(|all| !all.loading_ahead.is_empty());
        unless(wanted == 0 || loads_ahead || plan.overlaps.taken().next().is_some(), "no loop allows any")
    });
    let if_multistage = |wanted| {
        wish(&plan.attempt.multistage, wanted)
            .or_else(|| unless(wanted == 0 || plan.multistage.is_some(), no_pipeline))
    };
    check("multistage", multistage, &if_multistage);
    check("slices", slices, &if_multistage);
    check("held", held, &if_multistage);
    check("store_buffers", store_buffers, &|wanted| {
        unless(wanted == 0 || has_tma_stores, "no store goes by TMA").or_else(|| {
            unless(wanted <= plan.shared.store_buffers || wanted == 0, "shared memory holds fewer")
        })
    });
    check("streamed_bytes", streamed_bytes, &|_| {
        unless(plan.mmas.is_empty(), "the kernel has MMAs").or_else(|| wish(&plan.attempt.pipeline, 1))
    });
    check("rebalance", rebalance, &|wanted| wish(&plan.registers.rebalanced, wanted));
    check("quarters", quarters, &|wanted| {
        unless(wanted == 0 || r.cut.quarters().is_some(), "it is no large matmul")
    });
    check("piece", piece, &|_| unless(plan.request.cut.form() != (None, None), "no tile is larger"));
    check("prefetch", prefetch, &|bytes| {
        unless(bytes == 0 || plan.prefetches.taken().next().is_some(), "no load allows it")
    });
    check("short_maps", short_maps, &|wanted| {
        unless(wanted == 0 || !plan.tensor_maps.short.is_empty(), "no load allows it")
    });
    check("unroll", unroll, &|wanted| {
        unless(wanted <= 1 || plan.staging.is_empty(), "the kernel has a pipeline")
            .or_else(|| unless(wanted <= 1 || plan.unrolled.taken().next().is_some(), "no loop allows it"))
    });
    remarks
}
