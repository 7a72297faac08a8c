//! Which thread block runs which tile blocks.

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind, Role, Value};

use super::pipeline::Pipeline;
use super::{Facts, Remark};
use tegula_passes::analysis::flow::is_exit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// Each block runs its own tile block.
    Direct,
    /// The first blocks, as many as the card holds at once, work through the whole grid and the others exit.
    /// Tensor maps and barriers are then set up once, and loads run on while the last tile is stored.
    Persistent {
        /// The grid axis along which the work grows or shrinks. Tile blocks are taken in pairs from its two
        /// ends, so that every pair is the same work.
        uneven_axis: Option<usize>,
    },
}

/// How a scalar depends on the tile block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Variation {
    None,
    /// Through plain arithmetic on one coordinate, which is presumed to rise or fall steadily. A remainder starts
    /// again in each row of a flattened grid, and pairs from the two ends are then still even.
    Along(usize),
    Unknown,
}

impl Variation {
    fn and(self, other: Variation) -> Variation {
        match (self, other) {
            (Variation::None, any) | (any, Variation::None) => any,
            _ if self == other => self,
            _ => Variation::Unknown,
        }
    }
}

/// How the loops and exits that decide the amount of work depend on the tile block.
fn work_variation(facts: &Facts, pipeline: &Pipeline) -> Variation {
    use OpKind::*;
    let m = facts.m;
    let mut variations = FxHashMap::<Value, Variation>::default();
    let of = |variations: &FxHashMap<Value, Variation>, values: &[Value]| {
        values
            .iter()
            .filter_map(|value| variations.get(value))
            .fold(Variation::None, |all, &next| all.and(next))
    };
    for op in facts.ops() {
        let operands = of(&variations, m.operands(op));
        let variation = match m.kind(op) {
            AddI | SubI | MulI | DivI | RemI | MinI | MaxI | ExtI | TruncI | ShlI | ShrI => operands,
            CmpI | Select | AndI | XorI | Assume | Reshape => operands,
            _ if operands == Variation::None && m.regions(op).is_empty() => operands,
            _ => Variation::Unknown,
        };
        let arguments = m.regions(op).iter().flat_map(|&region| m.args(region));
        for (axis, &value) in
            m.results(op).iter().chain(arguments).enumerate().filter(|found| !m.is_token(*found.1))
        {
            variations
                .insert(value, if m.kind(op) == GetTileBlockId { Variation::Along(axis) } else { variation });
        }
    }
    let deciding = facts.ops().filter(|&op| pipeline.loads.contains_key(&op) || is_exit(m, op));
    let controls = deciding.filter(|&op| m.kind(op) != Continue).flat_map(|op| m.ancestors(op));
    controls.fold(Variation::None, |all, op: Op| {
        all.and(match m.kind(op) {
            For => of(
                &variations,
                &[m.operand(op, Role::Lower), m.operand(op, Role::Upper), m.operand(op, Role::Step)],
            ),
            If => of(&variations, m.operands(op)),
            _ => Variation::Unknown,
        })
    })
}

impl Schedule {
    pub(super) fn choose(facts: &Facts, pipeline: &Pipeline, remarks: &mut Vec<Remark>) -> Schedule {
        if pipeline.is_empty()
            || facts.request.tuning.persistent.map_or(facts.request.opt_level < 3, |on| on == 0)
        {
            return Schedule::Direct;
        }
        // Blocks that wait for each other must keep running side by side.
        let may_wait =
            facts.may_wait() || facts.has(OpKind::GdcLaunchDependents) || facts.has(OpKind::Alloca);
        let reason = match work_variation(facts, pipeline) {
            _ if may_wait => "tile blocks may wait for each other",
            Variation::None => return Schedule::Persistent { uneven_axis: None },
            Variation::Along(axis) if !facts.strides_over_grid() => {
                return Schedule::Persistent { uneven_axis: Some(axis) };
            }
            _ => "their work may differ, so the hardware deals them out",
        };
        remarks.push(Remark { op: None, message: format!("one tile block for each thread block: {reason}") });
        Schedule::Direct
    }
}
