//! How values pass through control flow and shape ops.

use smallvec::SmallVec;
use tegula_ir::{Def, Module, Op, OpKind, Region, Role, Value};

use crate::layout::bits::{BitMap, IndexBits, ones};

pub type Values = SmallVec<[Value; 4]>;

pub fn is_loop(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::For | OpKind::Loop)
}

pub fn is_mma(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::MmaF | OpKind::MmaI)
}

/// The one use of `value`, if it has exactly one.
pub fn sole_user(m: &Module, value: Value) -> Option<tegula_ir::Use> {
    let mut uses = m.uses(value);
    uses.next().filter(|_| uses.next().is_none())
}

pub fn is_exit(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::Break | OpKind::Continue | OpKind::Return)
}

pub fn loop_depth(m: &Module, op: Op) -> usize {
    m.ancestors(op).filter(|&outer| is_loop(m, outer)).count()
}

/// The arguments of a loop's body, less the counter.
pub fn carried_args(m: &Module, op: Op) -> &[Value] {
    &m.args(m.regions(op)[0])[usize::from(m.kind(op) == OpKind::For)..]
}

/// The op of `region` that is `op` or holds it.
pub fn ancestor_in(m: &Module, op: Op, region: Region) -> Option<Op> {
    std::iter::once(op).chain(m.ancestors(op)).find(|&outer| m.parent(outer) == region)
}

/// Every op inside `op`.
pub fn nested(m: &Module, op: Op) -> impl Iterator<Item = Op> {
    m.regions(op).iter().flat_map(|&region| m.walk(region))
}

/// The op that gives `value`, as a result or as an argument of one of its regions.
pub fn giver(m: &Module, value: Value) -> Option<Op> {
    match m.def(value) {
        Def::Result(op, _) => Some(op),
        Def::Arg(region, _) => m.owner(region),
    }
}

/// The value under any number of `assume`s.
pub fn unassumed(m: &Module, mut value: Value) -> Value {
    while let Some(op) = m.def_op(value).filter(|&op| m.kind(op) == OpKind::Assume) {
        value = m.operands(op)[0];
    }
    value
}

/// The pairs (operand, receiver) of a control-flow op: each receiver may take that operand's value.
pub fn transfers(m: &Module, op: Op) -> SmallVec<[(Value, Value); 4]> {
    let target = if is_loop(m, op) { Some(op) } else { m.exit_target(op) };
    let Some(target) = target else { return SmallVec::new() };
    let receivers: [&[Value]; 2] = match (m.kind(op), m.kind(target)) {
        (_, OpKind::For) => [carried_args(m, target), m.results(target)],
        (OpKind::Break, _) | (_, OpKind::If) => [&[], m.results(target)],
        (_, OpKind::Loop) => [carried_args(m, target), &[]],
        _ => [&[], &[]],
    };
    let operands = m.group(op, Role::Values);
    receivers.iter().flat_map(|group| operands.iter().copied().zip(group.iter().copied())).collect()
}

/// The control-flow edges of an entry, by either end.
pub struct Edges {
    senders: rustc_hash::FxHashMap<Value, Values>,
    receivers: rustc_hash::FxHashMap<Value, Values>,
}

impl Edges {
    pub fn of(m: &Module, body: Region) -> Edges {
        let mut edges = Edges { senders: Default::default(), receivers: Default::default() };
        for (sender, receiver) in m.walk(body).flat_map(|op| transfers(m, op)) {
            edges.senders.entry(receiver).or_default().push(sender);
            edges.receivers.entry(sender).or_default().push(receiver);
        }
        edges
    }

    pub fn senders(&self, receiver: Value) -> &[Value] {
        self.senders.get(&receiver).map_or(&[], |values| values)
    }

    pub fn receivers(&self, sender: Value) -> &[Value] {
        self.receivers.get(&sender).map_or(&[], |values| values)
    }
}

pub fn index_bits(m: &Module, value: Value) -> IndexBits {
    IndexBits::of(m.shape(value))
}

pub fn tile_bytes(m: &Module, tile: Value) -> usize {
    m.element_count(tile) * m.scalar_type(tile).bytes()
}

/// Every bit of the row-major index of `value`.
pub fn all_bits(m: &Module, value: Value) -> u32 {
    m.element_count(value) as u32 - 1
}

/// Which element of tile `operand` an element of `op`'s result comes from, for the ops in which each result
/// element reads at most one element of each operand.
pub fn source_map(m: &Module, op: Op, operand: Value) -> Option<BitMap> {
    let result = *m.results(op).first()?;
    let all = all_bits(m, result);
    match m.kind(op) {
        kind if kind.is_elementwise() => Some(BitMap::dropping(all, 0)),
        OpKind::Assume | OpKind::Reshape => Some(BitMap::dropping(all, 0)),
        OpKind::Permute => {
            Some(BitMap::unpermuting(&index_bits(m, operand), m.permutation(op).iter().copied()))
        }
        OpKind::Insert if m.shape(operand).is_empty() => Some(BitMap::dropping(all, all)),
        OpKind::Broadcast | OpKind::Cat | OpKind::Insert => {
            Some(BitMap::dropping(all, index_bits(m, result).beyond(&index_bits(m, operand))))
        }
        OpKind::Pack | OpKind::Unpack => {
            let pieces = m.element_count(result) / m.element_count(operand);
            (pieces > 0).then(|| BitMap::dropping(all, pieces as u32 - 1))
        }
        _ => None,
    }
}

/// Which result element an element of the first operand goes to, for the ops that fold several into one or
/// pick among them.
pub fn result_map(m: &Module, op: Op) -> Option<BitMap> {
    let (source, result) = (*m.operands(op).first()?, *m.results(op).first()?);
    let dropped = match m.kind(op) {
        OpKind::Scan => 0,
        OpKind::Reduce => index_bits(m, source).dim(m.dim(op)),
        OpKind::Extract => index_bits(m, source).beyond(&index_bits(m, result)),
        OpKind::Pack | OpKind::Unpack if m.element_count(source) > m.element_count(result) => {
            (m.element_count(source) / m.element_count(result)) as u32 - 1
        }
        _ => return None,
    };
    Some(BitMap::dropping(all_bits(m, source), dropped))
}

/// From the index of a tile to its position along `dim`.
pub fn dim_map(bits: &IndexBits, dim: usize) -> BitMap {
    BitMap::dropping(bits.all(), ones(bits.all() & !bits.dim(dim)).sum())
}
