//! What a plan decides for each op, in words.

use rustc_hash::FxHashMap;
use tegula_ir::{Effects, Op, OpKind, Value};
use tegula_passes::analysis::flow::{giver, index_bits};
use tegula_passes::cute;
use tegula_passes::layout::Layout;
use tegula_passes::layout::lowering::{Conversion, Method};

use super::summary::{self, copy_name, refusal};
use super::{Code, Note, NoteKind, Report};
use crate::plan::{A, B, Choices, Engine, Overlap, PlacedMma, Plan, Prefetch, Source};
use crate::target::Features;

/// With no report, it is for those who work on the compiler, and has every tile's layout.
pub(super) fn notes(plan: &Plan, report: Option<&Report>) -> Vec<Note> {
    let (r, consumer) = (plan.request, plan.consumer());
    let mut writer = Writer { plan, notes: Vec::new() };
    for (code, message) in report.and_then(summary::spills).into_iter().chain(summary::refusals(plan)) {
        writer.note(None, code, message);
    }
    let mut conversions = FxHashMap::<Op, Vec<&Conversion>>::default();
    consumer
        .layouts
        .conversions
        .iter()
        .for_each(|moved| conversions.entry(moved.op).or_default().push(moved));
    // The quarters would repeat what is said of the whole.
    for op in r.ops().filter(|&op| !r.is_in_quarter(op)).filter(|&op| {
        consumer.placement.runs(op)
            || plan.staging.loads.refusal(op).is_some()
            || plan.staging.handovers.contains_key(&op)
    }) {
        let before = writer.notes.len();
        writer.op(op);
        if report.is_none() && writer.notes.len() == before {
            writer.results(op);
        }
        conversions.get(&op).into_iter().flatten().for_each(|moved| writer.conversion(moved));
    }
    writer.notes
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    notes: Vec<Note>,
}

impl Writer<'_> {
    fn note(&mut self, op: Option<Op>, code: Code, message: String) {
        let (m, entry) = (self.plan.request.m, self.plan.request.entry);
        let (place, op) = match op {
            Some(op) => (m.place(op), m.kind(op).mnemonic()),
            None => (m.place_at(entry.origin, entry.location), "entry"),
        };
        let is_refusal = code.kind() == NoteKind::Refusal;
        self.notes.push(Note { place, op, code, is_refusal, message, tile: None });
    }

    fn refuse(&mut self, op: Op, code: Code, message: Option<String>) {
        message.into_iter().for_each(|message| self.note(Some(op), code, message));
    }

    fn refuse_any<T>(&mut self, op: Op, code: Code, verdict: &str, choices: &Choices<T>) {
        self.refuse(op, code, choices.refusal(op).map(|reason| format!("{verdict}: {reason}")));
    }

    /// In CuTe's thread-value notation.
    fn layout(&self, tile: Value, layout: &Layout) -> String {
        let notation = cute::Layout::from_distributed(layout, self.plan.request.m.shape(tile));
        notation.map_or_else(|_| layout.to_string(), |notation| notation.to_string())
    }

    fn tile(&mut self, op: Op, code: Code, how: &str, tile: Value, layout: &Layout) {
        let m = self.plan.request.m;
        self.note(
            Some(op),
            code,
            format!("{}: {how}; layout {}", m.type_of(tile), self.layout(tile, layout)),
        );
        self.notes
            .last_mut()
            .into_iter()
            .for_each(|note| note.tile = Some((m.shape(tile).to_vec(), *layout)));
    }

    fn results(&mut self, op: Op) {
        let (m, consumer) = (self.plan.request.m, self.plan.consumer());
        for &tile in m.results(op).iter().filter(|&&tile| m.is_tile(tile) && m.element_count(tile) > 1) {
            if let Some(layout) = consumer.layouts.tiles.get(&tile) {
                self.tile(op, Code::Layout, "in registers", tile, layout);
            } else if consumer.placement.is_rematerialised(tile) {
                self.note(Some(op), Code::Layout, format!("{}: rematerialised", m.type_of(tile)));
            }
        }
    }

    fn conversion(&mut self, moved: &Conversion) {
        let means = match moved.method {
            _ if self.plan.tma_stores.is_taken(moved.op) => return,
            Method::Select => "within threads",
            Method::Shuffle => "by shuffles",
            Method::SharedMemory => "through shared memory",
        };
        let (ty, from) = (self.plan.request.m.type_of(moved.value), self.layout(moved.value, &moved.from));
        self.note(Some(moved.op), Code::Conversion, format!("moves a {ty} {means}, from {from}"));
    }

    fn op(&mut self, op: Op) {
        let (plan, r) = (self.plan, self.plan.request);
        if plan.staging.loads.is_taken(op) {
            self.staged_load(op);
        } else if let Some(store) = plan.tma_stores.get(op) {
            let (bytes, buffers) = (store.buffer.bytes(), plan.shared.store_buffers);
            let how = format!("by TMA, {bytes} bytes a box; buffers for each warp: {buffers}");
            self.tile(op, Code::TmaStore, &how, r.accesses[&op].tile, &store.layout);
        } else if let Some(mma) = plan.mmas.get(&op) {
            self.mma(op, mma);
        } else if let Some(overlap) = plan.overlaps.get(op) {
            self.overlap(op, overlap);
        } else if let Some(unrolling) = plan.unrolled.get(op) {
            self.note(
                Some(op),
                Code::Unrolled,
                format!("unrolled {} times, for more loads in flight", unrolling.copies),
            );
        } else if let Some(layout) = plan.consumer().layouts.working.get(&op) {
            self.working(op, layout);
        }
        if plan.staging.handovers.contains_key(&op) {
            self.note(
                Some(op),
                Code::Pipelined,
                "the producer waits for the consumers to come this far".into(),
            );
        }
        for (tile, layout) in r.pins.iter().filter(|pin| giver(r.m, pin.0) == Some(op)) {
            match plan.consumer().layouts.tiles.get(tile).is_none_or(|own| own == layout) {
                true => self.tile(op, Code::Layout, "pinned", *tile, layout),
                false => self.refuse(
                    op,
                    Code::PinNotApplied,
                    Some("a pin did not apply: an equal tile has another".into()),
                ),
            }
        }
        self.refuse_any(op, Code::NoPipeline, "not pipelined", &plan.staging.loads);
        if let Some(prefetch) = plan.prefetches.get(op) {
            let when = match prefetch {
                Prefetch::BeforeLoop(_) => "before the loop of MMAs",
                Prefetch::ForSuccessor(_) => "by an earlier tile block",
            };
            self.note(Some(op), Code::Access, format!("prefetched into L2 {when}"));
        }
        self.refuse_any(op, Code::NoPipeline, "not prefetched", &plan.prefetches);
        self.refuse_any(op, Code::NoTma, "no TMA", &plan.tma_stores);
        self.refuse_any(op, Code::NoOverlap, "no overlap between iterations", &plan.overlaps);
        if plan.turns.is_taken(op) {
            self.note(Some(op), Code::Overlap, "warpgroups take turns at the tensor cores".into());
        }
        self.refuse_any(op, Code::NoOverlap, "no turns at the tensor cores", &plan.turns);
        self.refuse_any(op, Code::OperandThroughRegisters, "no transposer", &plan.staging.transpositions);
        self.refuse_any(op, Code::NotUnrolled, "not unrolled", &plan.unrolled);
    }

    fn staged_load(&mut self, op: Op) {
        let (plan, tile) = (self.plan, self.plan.request.m.result(op));
        let (Some(staged), buffer) = (plan.staging.loads.get(op), &plan.pipelines.buffers[&op]) else {
            return;
        };
        let pipeline = plan.pipelines.landing_pipeline(op);
        let mut how = format!("by {} into pipeline {pipeline}", copy_name(staged.copy.method()));
        if let swizzle @ 1.. = plan.pipelines.layouts[&tile].span() {
            how += &format!(", {swizzle}-byte swizzle");
        }
        if let slices @ 2.. = plan.pipelines.groups[buffer.group].slices {
            how += &format!(", in {slices} slices of K");
        }
        if buffer.map.as_ref().is_some_and(|map| map.is_multicast) {
            how += ", multicast";
        }
        if plan.tensor_maps.stand_in(op).is_some() {
            how += ", with a map that the producer builds";
        }
        if plan.tensor_maps.short.contains_key(&op) {
            how += ", padded once for each stage";
        }
        if let Some(transposition) = plan.staging.transpositions.get(op) {
            let verb = if transposition.is_mn_major { "transposed" } else { "reordered along K" };
            how += &format!(", {verb} into pipeline {}", plan.pipelines.groups[buffer.group].pipeline);
        }
        if staged.rounds_to_tf32 {
            how += ", rounded to tf32";
        }
        match plan.consumer().layouts.tiles.get(&tile) {
            Some(layout) => self.tile(op, Code::Pipelined, &how, tile, layout),
            None => self.note(Some(op), Code::Pipelined, format!("{}: {how}", plan.request.m.type_of(tile))),
        }
        self.refuse(
            op,
            Code::NoTma,
            refusal("TMA", &staged.copy.tma).filter(|_| plan.request.target.has(Features::TMA)),
        );
        self.refuse(
            op,
            Code::NoCpAsync,
            refusal("cp.async", &staged.copy.cp_async).filter(|_| !staged.copy.tma.is_taken()),
        );
    }

    fn mma(&mut self, op: Op, mma: &PlacedMma) {
        let plan = self.plan;
        let [a, b] = mma.sources.map(|source| match source {
            Source::Stage => "its stage",
            Source::Registers => "registers",
            Source::Scratch { .. } => "scratch",
        });
        let engine = match mma.engine() {
            Engine::Warpgroup => format!("wgmma m64n{}", 1 << mma.wgmma_n_bits),
            Engine::Warp(shape) => format!("mma.sync m{}n8k{}", shape.m, shape.k),
            Engine::Scalar => "multiply-adds".into(),
        };
        let mut how = format!("{engine}, A from {a}, B from {b}");
        if let slices @ 2.. = 1 << (mma.k_bits() - plan.k_slices[&op]) {
            how += &format!(", in {slices} slices of K");
        }
        if plan.loads_ahead(op) {
            how += ", with fragments loaded a step ahead";
        }
        if mma.promotes {
            how += ", promoted to f32";
        }
        self.tile(op, Code::Mma, &how, plan.request.m.result(op), &mma.acc);
        let wgmma = refusal("`wgmma`", &mma.wgmma).filter(|_| plan.request.target.has(Features::WGMMA));
        self.refuse(op, Code::NoTensorCores, refusal("tensor cores", &mma.tensor_cores));
        self.refuse(op, Code::NoWgmma, wgmma.filter(|_| mma.tensor_cores.is_taken()));
        for (operand, name) in [(A, "A"), (B, "B")] {
            let is_unread = plan.staging.tiles.contains_key(&mma.operands[operand].value)
                && mma.sources[operand] != Source::Stage;
            let reason = "`wgmma` transposes only 16-bit elements, and needs rows of at least 32 bytes";
            self.refuse(
                op,
                Code::OperandThroughRegisters,
                is_unread.then(|| format!("{name} passes through registers: {reason}")),
            );
        }
    }

    fn overlap(&mut self, op: Op, overlap: &Overlap) {
        let how = match overlap.running_on.len() {
            0 => "the last MMA runs beside the next iteration's arithmetic",
            _ if overlap.deferred.is_some() => "the last MMAs run on into the next iteration",
            _ => "MMAs run on into the next iteration",
        };
        self.note(Some(op), Code::Overlap, how.into());
        let deferral = overlap
            .deferred
            .as_ref()
            .and_then(|choice| refusal("MMA beside the next iteration's arithmetic", choice));
        self.refuse(op, Code::NoOverlap, deferral);
    }

    fn working(&mut self, op: Op, layout: &Layout) {
        let (r, m) = (self.plan.request, self.plan.request.m);
        if let Some(access) = r.accesses.get(&op).filter(|access| m.element_count(access.tile) > 1) {
            let bits = access.width << access.vector_in(layout).len();
            self.tile(op, Code::Access, &format!("{}-byte accesses", bits.div_ceil(8)), access.tile, layout);
            let could_widen = access.vector_width() < 128 && layout.per_thread() > 1 << access.vector;
            let reason =
                "no wider accesses: unit stride and alignment are not both known; `assume div_by` can tell";
            self.refuse(
                op,
                Code::NarrowAccess,
                (could_widen && m.kind(op).effects() != Effects::ReadWrite && r.opt_level > 0)
                    .then(|| reason.into()),
            );
        } else if matches!(m.kind(op), OpKind::Reduce | OpKind::Scan) {
            let source = m.operands(op)[0];
            let axis = index_bits(m, source).dim(m.dim(op));
            let [registers, lanes, warps] = [layout.register_mask(), layout.lane_mask(), layout.warp_mask()]
                .map(|kind| 1 << (kind & axis).count_ones());
            self.tile(
                op,
                Code::Reduction,
                &format!("over {registers} x {lanes} x {warps} (registers, lanes, warps)"),
                source,
                layout,
            );
        }
    }
}
