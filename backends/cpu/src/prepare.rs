//! What the interpreter works out once for a module, before any block runs.

use smallvec::SmallVec;
use tegula_ir::{Family, MemoryOrder, Module, Op, OpKind, Region, Value};

use crate::elementwise::Mapping;
use crate::vector::Selection;

/// The steps that any op takes, beside those for its elements.
const STEPS_PER_OP: u64 = 4;
/// An element of vectorised work costs this fraction of a step.
const PARTS_PER_STEP: u64 = 16;

#[derive(Default)]
pub(crate) struct Prepared {
    pub elementwise: Option<Mapping>,
    /// Whether the op has a body that can run on many elements at once.
    pub has_batchable_body: bool,
    /// The loop of a reduction such as `argmax`.
    pub selection: Option<Selection>,
    own_steps: u64,
    /// What its elements cost, in parts of a step.
    element_parts: u64,
    /// The values of the op's own region that nothing needs after it.
    pub last_uses: SmallVec<[Value; 2]>,
}

impl Prepared {
    /// The cost of running the op `batch` times at once.
    pub(crate) fn steps(&self, batch: usize) -> u64 {
        self.own_steps + self.element_parts * batch as u64 / PARTS_PER_STEP
    }
}

/// In proportion to the time that an element takes, so that the step limit ends any endless loop about as soon.
fn parts_per_element(module: &Module, op: Op, mapping: Option<&Mapping>) -> u64 {
    use OpKind::*;
    let kind = module.kind(op);
    match kind {
        _ if module.memory_order(op) != MemoryOrder::Weak => 8 * PARTS_PER_STEP,
        _ if mapping.is_some_and(|mapping| mapping.vectorised.is_none()) => 4 * PARTS_PER_STEP,
        Cos | CosH | Log | Log2 | Sin | SinH | Tan | TanH => 4 * PARTS_PER_STEP,
        Assume => 2 * PARTS_PER_STEP * module.shape(module.result(op)).len().max(1) as u64,
        DivI | RemI | Exp | Exp2 | LoadPtr | StorePtr | Pack | Unpack | Scan => PARTS_PER_STEP,
        Permute | Iota | LoadView | StoreView | Reduce => 4,
        _ => 1,
    }
}

fn is_batchable(module: &Module, body: Region) -> bool {
    module.ops(body).all(|op| {
        let kind = module.kind(op);
        (kind.is_elementwise() || matches!(kind, OpKind::Constant | OpKind::Reshape | OpKind::Yield))
            && module.results(op).iter().all(|&value| module.element_count(value) == 1)
    })
}

/// One [`Prepared`] for each op index.
pub(crate) fn prepare(module: &Module) -> Vec<Prepared> {
    let mut prepared: Vec<_> = (0..module.op_count()).map(|_| Prepared::default()).collect();
    for op in module.walk_all() {
        let touched = module.results(op).iter().chain(module.operands(op));
        let elements = match module.kind(op) {
            OpKind::Constant => module.dense(op).map_or(1, |dense| dense.stored_count()),
            OpKind::Reshape => 1,
            kind if kind.family() == Family::Control => module.operands(op).len(),
            _ => touched.map(|&value| module.element_count(value)).max().unwrap_or(0),
        };
        let elementwise = Mapping::of(module, op);
        prepared[op.index()] = Prepared {
            has_batchable_body: matches!(module.kind(op), OpKind::Reduce | OpKind::Scan)
                && is_batchable(module, module.regions(op)[0]),
            selection: (module.kind(op) == OpKind::Reduce).then(|| Selection::of(module, op)).flatten(),
            own_steps: STEPS_PER_OP + module.operands(op).len() as u64,
            element_parts: elements as u64 * parts_per_element(module, op, elementwise.as_ref()),
            elementwise,
            last_uses: SmallVec::new(),
        };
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

/// Whether a block may spin until another has done something.
pub(crate) fn may_wait(module: &Module, body: Region) -> bool {
    module.walk(body).any(|op| {
        module.memory_order(op) != MemoryOrder::Weak
            && module.ancestors(op).any(|outer| module.kind(outer) == OpKind::Loop)
    })
}
