//! What the interpreter works out once for a module, before any block runs.

use smallvec::SmallVec;
use tegula_ir::scalar::Elementwise;
use tegula_ir::{Family, MemoryOrder, Module, Op, OpKind, Region, Rounding, Value};

/// The steps that any op takes, beside those for its elements.
const STEPS_PER_OP: u64 = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct Prepared {
    pub elementwise: Option<Elementwise>,
    pub steps: u64,
    /// The values of the op's own region that nothing needs after it.
    pub last_uses: SmallVec<[Value; 2]>,
}

/// In proportion to the time that an element takes, so that the step limit ends any endless loop about as soon.
fn steps_per_element(module: &Module, op: Op) -> usize {
    use OpKind::*;
    let (kind, touched) = (module.kind(op), || module.results(op).iter().chain(module.operands(op)));
    let rank = || touched().map(|&value| module.shape(value).len()).max().unwrap_or(0);
    let is_narrow =
        |&value: &Value| module.scalar_type(value).is_float() && module.element(value).bits() < 32;
    match kind {
        Assume => 2 * rank().max(1),
        Broadcast | Extract | Insert | Permute => 1 + rank() / 4,
        // Arithmetic that the host does as it is.
        AbsF | AddF | CmpF | DivF | Fma | MaxF | MinF | MulF | NegF | Sqrt | SubF
            if module.rounding(op) == Rounding::NearestEven && !touched().any(is_narrow) =>
        {
            1
        }
        FToF | FToI | IToF => 4,
        _ if kind.family() == Family::Float => 4,
        _ if module.memory_order(op) != MemoryOrder::Weak => 8,
        _ if kind.effects().reads() || kind.effects().writes() => 2,
        _ => 1,
    }
}

/// One [`Prepared`] for each op index.
pub(crate) fn prepare(module: &Module) -> Vec<Prepared> {
    let mut prepared = vec![Prepared::default(); module.op_count()];
    for op in module.walk_all() {
        let touched = module.results(op).iter().chain(module.operands(op));
        let elements = match module.kind(op) {
            OpKind::Constant | OpKind::Reshape => 1,
            kind if kind.family() == Family::Control => module.operands(op).len(),
            _ => touched.map(|&value| module.element_count(value)).max().unwrap_or(0),
        };
        let steps =
            STEPS_PER_OP + (elements * steps_per_element(module, op) + module.operands(op).len()) as u64;
        prepared[op.index()] =
            Prepared { elementwise: Elementwise::of(module, op), steps, ..Prepared::default() };
    }
    let mut lifetimes = vec![(0, None); module.value_count()];
    for entry in module.entries() {
        find_last_uses(module, entry.body, &mut Vec::new(), &mut lifetimes, &mut prepared);
    }
    prepared
}

/// `enclosing` holds the current op at each depth; `lifetimes`, each value's depth and its last user at that depth.
fn find_last_uses(
    module: &Module,
    region: Region,
    enclosing: &mut Vec<Op>,
    lifetimes: &mut [(usize, Option<Op>)],
    prepared: &mut [Prepared],
) {
    let depth = enclosing.len();
    let mut defined = module.args(region).to_vec();
    defined.iter().for_each(|value| lifetimes[value.index()] = (depth, None));
    for op in module.ops(region) {
        enclosing.push(op);
        for operand in module.operands(op) {
            let (depth, last) = &mut lifetimes[operand.index()];
            *last = Some(enclosing[*depth]);
        }
        for &inner in module.regions(op) {
            find_last_uses(module, inner, enclosing, lifetimes, prepared);
        }
        enclosing.pop();
        module.results(op).iter().for_each(|value| lifetimes[value.index()] = (depth, Some(op)));
        defined.extend(module.results(op));
    }
    for value in defined {
        if let (_, Some(last)) = lifetimes[value.index()] {
            prepared[last.index()].last_uses.push(value);
        }
    }
}

/// The most tile elements that are alive at once in `region`, and an op at which they are.
pub(crate) fn peak_elements(module: &Module, prepared: &[Prepared], region: Region) -> (usize, Op) {
    let size = |value: &Value| match module.constant(*value) {
        Some(dense) => dense.stored_count(),
        None if module.is_tile(*value) => module.element_count(*value),
        None => 0,
    };
    let mut live: usize = module.args(region).iter().map(size).sum();
    let mut peak = (0, module.terminator(region));
    for op in module.ops(region) {
        live += module.results(op).iter().map(size).sum::<usize>();
        let inner = module.regions(op).iter().map(|&inner| peak_elements(module, prepared, inner).0).max();
        peak = peak.max((live + inner.unwrap_or(0), op));
        live -= prepared[op.index()].last_uses.iter().map(size).sum::<usize>();
    }
    peak
}

/// Whether the order in which blocks run can show: in what is printed, or through atomic accesses.
pub(crate) fn blocks_interact(module: &Module, body: Region) -> bool {
    module
        .walk(body)
        .any(|op| module.kind(op) == OpKind::Print || module.memory_order(op) != MemoryOrder::Weak)
}
