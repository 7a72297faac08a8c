//! Which tiles a step reads from registers.

use rustc_hash::FxHashSet;
use tegula_ir::{Module, Op, Value};

use crate::plan::{Partition, Plan};

/// `values`, and whatever those that are rematerialised are worked out from.
pub fn sources(
    m: &Module,
    partition: &Partition,
    values: impl IntoIterator<Item = Value>,
) -> FxHashSet<Value> {
    let (mut work, mut seen) = (Vec::from_iter(values), FxHashSet::default());
    while let Some(value) = work.pop() {
        if seen.insert(value) && partition.placement.is_rematerialised(value) {
            work.extend(m.def_op(value).into_iter().flat_map(|op| m.operands(op)));
        }
    }
    seen
}

/// The operands that `op` reads where it stands. What is rematerialised is read by its users instead.
pub fn operands<'m>(plan: &Plan<'m>, partition: &Partition, op: Op) -> &'m [Value] {
    let m = plan.request.m;
    let is_rematerialised =
        m.results(op).first().is_some_and(|&result| partition.placement.is_rematerialised(result));
    match plan.mmas.get(&op) {
        Some(mma) if mma.is_in_place => &m.operands(op)[..mma.operands.len()],
        _ if is_rematerialised || plan.staging.loads.is_taken(op) => &[],
        _ => m.operands(op),
    }
}
