//! Puts a plan into words.

use crate::plan::Plan;
use crate::plan::copies::Copy;
use crate::plan::mma::Engine;
use crate::plan::overlap::Overlap;
use crate::plan::schedule::Schedule;
use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind, Value};
use tegula_passes::analysis::flow::{index_bits, result_map};
use tegula_passes::cute;
use tegula_passes::layout::Layout;

use crate::plan::unroll::Unrolling;

use super::{Explanation, Note};
use crate::thread::Kernel;

pub(crate) fn entry(plan: &Plan, kernel: &Kernel) -> Explanation {
    let (m, entry) = (plan.facts.m, plan.facts.entry);
    let mut writer = Writer { plan, notes: Vec::new() };
    let mut refusals = FxHashMap::<Option<Op>, Vec<&str>>::default();
    plan.remarks.iter().for_each(|remark| refusals.entry(remark.op).or_default().push(&remark.message));
    let mut conversions = FxHashMap::<Op, Vec<_>>::default();
    plan.compute.conversions.iter().for_each(|moved| conversions.entry(moved.op).or_default().push(moved));
    for op in
        std::iter::once(None).chain(m.walk(entry.body).filter(|&op| plan.compute.slice.runs(op)).map(Some))
    {
        if let Some(op) = op {
            writer.op(op);
            for moved in conversions
                .get(&op)
                .into_iter()
                .flatten()
                .filter(|_| !plan.bulk_stores.stores.contains_key(&op))
            {
                let means =
                    if moved.from.warp_covers(&moved.to) { "within warps" } else { "through shared memory" };
                let message = format!(
                    "moves a {} {means}, from {}",
                    m.type_of(moved.value),
                    writer.layout(moved.value, &moved.from)
                );
                writer.note(Some(op), false, message);
            }
        }
        refusals.get(&op).into_iter().flatten().for_each(|&reason| writer.note(op, true, reason.into()));
    }
    Explanation { entry: entry.name.to_string(), summary: summary(plan, kernel), notes: writer.notes }
}

fn copy_name(copy: Copy) -> &'static str {
    match copy {
        Copy::Tensor => "TMA",
        Copy::Async => "cp.async",
        Copy::Registers => "plain loads",
    }
}

fn summary(plan: &Plan, kernel: &Kernel) -> Vec<String> {
    let mut threads = format!(
        "threads: {} on {}; warps that compute: {}",
        kernel.threads,
        plan.facts.request.target,
        plan.teams() * plan.compute.warps
    );
    if plan.teams() > 1 {
        threads += " (two teams, which take tile blocks in turn)";
    }
    if let Some(producer) = &plan.producer {
        threads += &format!(", that load ahead: {}", producer.warps);
    }
    let blocks = if plan.cluster > 1 { "a cluster of 2 blocks" } else { "a block" };
    let mut lines = vec![
        threads,
        match plan.schedule {
            Schedule::Direct => format!("schedule: {blocks} for each tile block"),
            Schedule::Persistent { uneven_axis } => {
                let resident = plan.registers.resident;
                let pairs = uneven_axis
                    .map(|axis| format!(", in pairs from both ends of axis {axis}"))
                    .unwrap_or_default();
                format!(
                    "schedule: persistent; {blocks} takes many tile blocks{pairs}; blocks on a multiprocessor: {resident}"
                )
            }
        },
    ];
    if let Some((compute, producer)) = plan.registers.rebalanced {
        lines.push(format!("registers: {compute} for a thread that computes, {producer} for one that loads"));
    }
    lines.push(format!(
        "shared memory: {} of {} bytes",
        kernel.shared_bytes, plan.facts.request.target.shared_bytes
    ));
    for (at, ring) in plan.pipeline.rings.iter().enumerate() {
        lines.push(format!(
            "ring {at}: {} x {} bytes, filled by {}",
            ring.depth,
            ring.slot_bytes,
            copy_name(ring.copy)
        ));
    }
    lines
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    notes: Vec<Note>,
}

impl Writer<'_> {
    fn note(&mut self, op: Option<Op>, is_refusal: bool, message: String) {
        let (m, entry) = (self.plan.facts.m, self.plan.facts.entry);
        let (place, op) = match op {
            Some(op) => (m.place(op), m.kind(op).mnemonic()),
            None => (m.place_at(entry.origin, entry.location), "entry"),
        };
        self.notes.push(Note { place, op, is_refusal, message, tile: None });
    }

    /// In CuTe's thread-value notation.
    fn layout(&self, tile: Value, layout: &Layout) -> String {
        let notation = cute::Layout::from_distributed(layout, self.plan.facts.m.shape(tile));
        notation.map_or_else(|_| layout.to_string(), |notation| notation.to_string())
    }

    fn tile(&mut self, op: Op, how: String, tile: Value, layout: &Layout) {
        let m = self.plan.facts.m;
        self.note(
            Some(op),
            false,
            format!("{}: {how}; layout {}", m.type_of(tile), self.layout(tile, layout)),
        );
        if let Some(note) = self.notes.last_mut() {
            note.tile = Some((m.shape(tile).to_vec(), *layout));
        }
    }

    fn op(&mut self, op: Op) {
        let (plan, m) = (self.plan, self.plan.facts.m);
        if let Some(staged) = plan.pipeline.loads.get(&op) {
            let (tile, ring) = (m.result(op), plan.pipeline.groups[staged.group].ring);
            let mut how = format!("by {} into ring {ring}", copy_name(staged.copy));
            if let swizzle @ 1.. = plan.pipeline.tiles[&tile].layout.span() {
                how += &format!(", {swizzle}-byte swizzle");
            }
            if plan.pipeline.maps.get(&op).is_some_and(|&map| plan.tensor_maps[map].is_multicast) {
                how += ", multicast";
            }
            match plan.compute.layouts.get(&tile) {
                Some(layout) => self.tile(op, how, tile, layout),
                None => self.note(Some(op), false, format!("{}: {how}", m.type_of(tile))),
            }
        } else if let Some(store) = plan.bulk_stores.stores.get(&op) {
            let how = format!(
                "by TMA, {} bytes a box; buffers for each warp: {}",
                store.buffer.bytes(),
                plan.bulk_stores.buffers
            );
            self.tile(op, how, plan.facts.accesses[&op].tile, &store.layout);
        } else if let Some(mma) = plan.mmas.get(&op) {
            let source = |which| match plan.pipeline.feeds_in_place(m, &plan.mmas, op, which) {
                true => "its ring",
                false if plan.is_ready(op, which) => "registers",
                false => "scratch",
            };
            let engine = match mma.engine {
                Engine::Warpgroup => format!("wgmma m64n{}", 1 << mma.instruction_columns()),
                Engine::Warp(_) => "mma.sync".into(),
                Engine::Scalar => "multiply-adds".into(),
            };
            self.tile(
                op,
                format!("{engine}, left factor from {}, right from {}", source(0), source(1)),
                m.result(op),
                &mma.acc,
            );
        } else if let Some(overlap) = plan.overlaps.get(&op) {
            let how = match overlap {
                Overlap::Accumulate => "products run on into the next iteration",
                Overlap::Trail(_) => "the last product runs on into the next iteration",
                Overlap::Buffer(_) => {
                    "the product runs on while the next iteration prepares its right factor"
                }
                Overlap::Defer { alternates: false, .. } => {
                    "the last product runs beside the next iteration's arithmetic"
                }
                Overlap::Defer { .. } => {
                    "the last product runs beside the next iteration's arithmetic; warpgroups take turns"
                }
            };
            self.note(Some(op), false, how.into());
        } else if let Some(Unrolling { copies, .. }) = plan.unrolled.get(&op) {
            self.note(Some(op), false, format!("unrolled {copies} times, for more loads in flight"));
        } else if let Some(layout) = plan.compute.working.get(&op) {
            self.working(op, layout);
        } else if let Some((pinned, layout)) =
            plan.facts.request.pins.iter().find(|pin| m.def_op(pin.0) == Some(op))
        {
            self.tile(op, "pinned".into(), *pinned, layout);
        }
    }

    fn working(&mut self, op: Op, layout: &Layout) {
        let (plan, m) = (self.plan, self.plan.facts.m);
        if let Some(access) = plan.facts.accesses.get(&op).filter(|access| m.element_count(access.tile) > 1) {
            let bits = access.width << access.vector_in(layout).len();
            self.tile(op, format!("{}-byte accesses", bits / 8), access.tile, layout);
            let could_widen = access.width << access.vector < 128 && layout.per_thread() > 1 << access.vector;
            if could_widen
                && m.kind(op).effects() != tegula_ir::Effects::ReadWrite
                && plan.facts.request.opt_level > 0
            {
                let reason = "no wider accesses: unit stride and alignment are not both known; `assume div_by` can tell";
                self.note(Some(op), true, reason.into());
            }
        } else if matches!(m.kind(op), OpKind::Reduce | OpKind::Scan) && result_map(m, op).is_some() {
            let source = m.operands(op)[0];
            let axis = index_bits(m, source).dim(m.dim(op));
            let [registers, lanes, warps] = [layout.register_mask(), layout.lane_mask(), layout.warp_mask()]
                .map(|kind| 1 << (kind & axis).count_ones());
            self.tile(
                op,
                format!("over {registers} x {lanes} x {warps} (registers, lanes, warps)"),
                source,
                layout,
            );
        }
    }
}
