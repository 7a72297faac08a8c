//! Which unit multiplies each pair of matrices, and how their fragments lie in registers.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Module, Op, OpKind, Role, ScalarType, Value};

use super::{Facts, Remark};
use crate::target::{Features, MmaShape, Target};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, Bits, ones};
use tegula_passes::layout::shared::SharedLayout;

/// Bytes along K that one tensor-core instruction consumes.
const INSTRUCTION_DEPTH: u32 = 32;
/// The bits of K that a scalar product unrolls; a loop runs over the rest.
pub const SCALAR_UNROLL_BITS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// `wgmma`: four warps, 64 rows, operands in shared memory.
    Warpgroup,
    /// `mma.sync`: one warp, operands in registers.
    Warp(MmaShape),
    /// Fused multiply-adds.
    Scalar,
}

/// One of the two factors.
#[derive(Clone, Debug)]
pub struct Factor {
    pub value: Value,
    /// Its index bits along K.
    pub depth: Bits,
    /// Its index bits along M for the left factor, along N for the right one.
    pub side: Bits,
    /// From the accumulator's index to this factor's.
    pub from_acc: BitMap,
    /// The layout in which instructions take it from registers.
    pub fragments: Layout,
    /// Whether, if it passes through scratch, rows there run along its side rather than along K.
    pub is_transposed: bool,
}

/// The plan of one `mmaf` or `mmai`.
#[derive(Clone, Debug)]
pub struct Mma {
    pub engine: Engine,
    pub element: ScalarType,
    /// The accumulator's index bits along M.
    pub rows: Bits,
    /// The accumulator's index bits along N.
    pub columns: Bits,
    pub acc: Layout,
    pub factors: [Factor; 2],
    /// Whether the tensor cores keep too few bits, so that each product is added to the accumulator apart.
    pub promotes: bool,
}

/// How `wgmma` finds a factor in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub transposed: bool,
    pub leading: u32,
    pub stride: u32,
}

pub fn is_mma(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::MmaF | OpKind::MmaI)
}

fn bit(bits: &[u32], at: usize) -> u32 {
    bits.get(at).copied().unwrap_or(0)
}

impl Mma {
    fn new(m: &Module, op: Op) -> Mma {
        let acc = index_bits(m, m.result(op));
        let rank = acc.dims().len();
        let factor = |role, side: usize, depth: usize| {
            let value = m.operand(op, role);
            let bits = index_bits(m, value);
            let column = |dim: usize| {
                let kept = if dim == depth { 0 } else { bits.dim(dim) };
                ones(kept).chain(std::iter::repeat(0)).take(acc.dim(dim).count_ones() as usize)
            };
            Factor {
                value,
                depth: ones(bits.dim(depth)).collect(),
                side: ones(bits.dim(side)).collect(),
                from_acc: BitMap::new((0..rank).rev().flat_map(column), bits.all()),
                fragments: Layout::replicated(bits.all(), 1),
                is_transposed: false,
            }
        };
        Mma {
            engine: Engine::Scalar,
            element: m.scalar_type(m.operand(op, Role::Lhs)),
            rows: ones(acc.dim(rank - 2)).collect(),
            columns: ones(acc.dim(rank - 1)).collect(),
            acc: Layout::replicated(acc.all(), 1),
            factors: [factor(Role::Lhs, rank - 2, rank - 1), factor(Role::Rhs, rank - 1, rank - 2)],
            promotes: false,
        }
    }

    pub fn element_bytes(&self) -> u32 {
        self.element.bytes() as u32
    }

    /// The bits of K that one tensor-core instruction covers.
    pub fn instruction_depth(&self) -> usize {
        (INSTRUCTION_DEPTH / self.element_bytes()).ilog2() as usize
    }

    /// The bits of N that one `wgmma` covers. It is narrower where registers are short: with many warps, or
    /// for a promoted product, which needs its own.
    pub fn instruction_columns(&self) -> usize {
        let held = self.columns.iter().take_while(|&bit| bit & self.acc.warp_mask() == 0).count();
        held.min(if self.acc.warp_count() > 8 { 5 } else { 8 - usize::from(self.promotes) })
    }

    /// Whether instructions can take factor `which` from registers. A scalar product only can if it is short
    /// enough to unroll.
    pub fn takes_registers(&self, which: usize) -> bool {
        match self.engine {
            Engine::Warpgroup => which == 0,
            Engine::Warp(_) => true,
            Engine::Scalar => self.factors[0].depth.len() <= SCALAR_UNROLL_BITS,
        }
    }

    /// A layout without needless copies in which to work out factor `which` on its way to scratch.
    pub fn spread_layout(&self, which: usize) -> Layout {
        let (factor, warps) = (&self.factors[which], self.acc.warp_count());
        let (all, block) = (factor.from_acc.target(), factor.fragments.block());
        let rest = ones(all & !block & !factor.depth.iter().sum::<u32>());
        let order: Bits = factor.depth.iter().copied().chain(rest).collect();
        Layout::blocked_in(all, &order, 2, warps).with_block(block)
    }

    /// The layout in which to turn factor `which` over in registers, if its buffer has rows along its side and
    /// `wgmma` needs them along K: each thread takes a word from each of the rows that make up 16 bytes of K.
    pub(super) fn turning_layout(&self, which: usize) -> Layout {
        let (factor, bytes) = (&self.factors[which], self.element_bytes());
        let (word, row) = ((4 / bytes).ilog2() as usize, (16 / bytes).ilog2() as usize);
        let (all, block, (depth, side)) =
            (factor.from_acc.target(), factor.fragments.block(), (&factor.depth, &factor.side));
        let mut order: Bits =
            [&side[..word], &depth[..row], &side[word..3], &depth[row..depth.len().min(row + word)]]
                .concat()
                .into();
        order.extend(side[3..].iter().copied().filter(|&bit| bit != block));
        order.extend(ones(all & !block & !order.iter().sum::<u32>()));
        Layout::blocked_in(all, &order, word + row, self.acc.warp_count()).with_block(block)
    }

    /// The fewest bits of K that a slice of the factors in shared memory may have.
    pub fn least_depth(&self) -> usize {
        if self.engine == Engine::Scalar { 0 } else { self.instruction_depth() }
    }

    /// Bytes of scratch for the lowest `depth` bits of K of factor `which`.
    pub fn slice_bytes(&self, which: usize, depth: usize) -> u32 {
        self.scratch_layout(which, depth).bytes().next_multiple_of(super::pipeline::BUFFER_ALIGNMENT)
    }

    /// The shape of `mma.sync` that can do the work.
    fn warp_shape(&self, target: &Target) -> Result<MmaShape, String> {
        use ScalarType::*;
        let element = match self.element {
            // fp8 is exact in f16, whose instruction every target has, and which accumulates in full precision.
            F16 | F8E4M3FN | F8E5M2 => F16,
            BF16 | TF32 | F64 | I8 => self.element,
            other => return Err(format!("tensor cores would round {other}")),
        };
        let shape = target
            .mma_shape(element)
            .ok_or_else(|| format!("{} has no tensor cores for {element}", target.arch))?;
        let depth = 1 << self.factors[0].depth.len();
        if depth < 1 << self.instruction_depth() {
            return Err(format!("K is {depth}, and one instruction takes {}", 1 << self.instruction_depth()));
        }
        Ok(shape)
    }

    /// The accumulator's layout. Warps go along M where `rows_first`, which keeps each row in one warp.
    fn accumulator_layout(&self, warps: u32, cluster: u32, rows_first: bool) -> Layout {
        let (mut rows, columns, all) = (&self.rows[..], &self.columns[..], self.acc.all());
        let mut block = 0;
        if cluster > 1
            && let [lower @ .., top] = rows
        {
            (rows, block) = (lower, *top);
        }
        let batch = all & !self.rows.iter().chain(columns).sum::<u32>();
        let (mut threads, row_floor, column_floor): (Bits, usize, usize) = match self.engine {
            Engine::Scalar => {
                // Few rows or columns leave lanes free for the others.
                let skipped = columns.len().saturating_sub(3).min(2);
                let near = columns[skipped..].iter().take(3).chain(rows.iter().take(2));
                let far = columns.iter().skip(skipped + 3).chain(rows.iter().skip(2));
                let mut lanes: Bits = near.chain(far).copied().chain(ones(batch)).take(5).collect();
                lanes.resize(5, 0);
                (lanes, 0, skipped)
            }
            engine => {
                let lanes = [bit(columns, 1), bit(columns, 2), bit(rows, 0), bit(rows, 1), bit(rows, 2)];
                match engine {
                    Engine::Warpgroup => ([&lanes[..], &rows[4..6]].concat().into(), 6, 3),
                    _ => (lanes[..].into(), 4, 3),
                }
            }
        };
        let taken: u32 = threads.iter().sum();
        let free = |bits: &[u32], floor| -> Bits {
            bits.iter().skip(floor).copied().filter(|bit| bit & taken == 0).collect()
        };
        let (mut batch, mut rows, mut columns): (Bits, _, _) =
            (ones(batch & !taken).collect(), free(rows, row_floor), free(columns, column_floor));
        while threads.len() < 5 + warps.ilog2() as usize {
            let along_rows = rows_first || rows.len() + row_floor >= columns.len() + column_floor;
            let (first, second) =
                if along_rows { (&mut rows, &mut columns) } else { (&mut columns, &mut rows) };
            threads.push(batch.pop().or_else(|| first.pop()).or_else(|| second.pop()).unwrap_or(0));
        }
        Layout::from_columns(all, warps, threads).with_block(block)
    }

    fn fragment_layout(&self, factor: &Factor) -> Layout {
        let spread = self.acc.map(&factor.from_acc);
        if self.engine == Engine::Scalar {
            return spread;
        }
        let packed = (4 / self.element_bytes()).max(1).ilog2() as usize;
        let (depth, side) = (&factor.depth[packed..], &factor.side);
        let lanes = [depth[0], depth[1], bit(side, 0), bit(side, 1), bit(side, 2)];
        let columns = lanes.into_iter().chain(spread.warps().iter().copied());
        Layout::from_columns(spread.all(), spread.warp_count(), columns).with_block(spread.block())
    }

    /// The descriptor with which `wgmma` reads factor `which` from `shared`, if it can.
    pub fn descriptor(&self, which: usize, shared: &SharedLayout) -> Option<Descriptor> {
        let factor = &self.factors[which];
        let side = &factor.side[..if which == 0 { 6 } else { self.instruction_columns() }];
        self.descriptor_over(side, &factor.depth[..self.instruction_depth()], shared)
    }

    /// Whether `wgmma` can read factor `which` from `shared`, however the warps divide it.
    pub(super) fn can_describe(&self, which: usize, shared: &SharedLayout) -> bool {
        let factor = &self.factors[which];
        let side = &factor.side[..factor.side.len().min(if which == 0 { 6 } else { 8 })];
        self.descriptor_over(side, &factor.depth[..self.instruction_depth()], shared).is_some()
    }

    fn descriptor_over(&self, side: &[u32], depth: &[u32], shared: &SharedLayout) -> Option<Descriptor> {
        let (element, span) = (shared.element(), shared.span());
        // The offset of the first bit, if each one after it doubles it.
        let pitch = |bits: &[u32]| {
            let first = bits.first().map_or(16, |&bit| shared.plain_offset(bit));
            let doubles = bits.iter().enumerate().all(|(at, &bit)| shared.plain_offset(bit) == first << at);
            (doubles && first != 0).then_some(first)
        };
        if span == 0 {
            None
        } else if pitch(depth) == Some(element) && pitch(&side[..3]) == Some(span) {
            Some(Descriptor { transposed: false, leading: 16, stride: pitch(&side[3..])? })
        } else {
            let (row, further) = side.split_at(side.len().min((span / element).ilog2() as usize));
            (element == 2 && pitch(row) == Some(element) && pitch(&depth[..3]) == Some(span)).then_some(
                Descriptor { transposed: true, leading: pitch(further)?, stride: pitch(&depth[3..])? },
            )
        }
    }

    /// The buffer through which factor `which` passes if it comes from registers, holding the lowest `depth` bits of K.
    pub fn scratch_layout(&self, which: usize, depth: usize) -> SharedLayout {
        let factor = &self.factors[which];
        let all = factor.from_acc.target();
        let others = all & !factor.depth.iter().sum::<u32>() & !factor.fragments.block();
        let (inner, outer): (Bits, Bits) = if factor.is_transposed {
            let side: u32 = factor.side.iter().sum();
            (
                ones(others & side).collect(),
                factor.depth[..depth].iter().copied().chain(ones(others & !side)).collect(),
            )
        } else {
            (factor.depth[..depth].into(), ones(others).collect())
        };
        SharedLayout::swizzled(all, &inner, &outer, self.element_bytes())
    }
}

pub(super) fn choose_engines(
    facts: &Facts,
    allows_wgmma: bool,
    remarks: &mut Vec<Remark>,
) -> FxHashMap<Op, Mma> {
    let m = facts.m;
    let few_warps = facts.request.pins.iter().any(|pin| pin.1.warp_count() < 4);
    let plan = |op: Op| {
        let mut mma = Mma::new(m, op);
        let needed = match m.signedness(op) == m.rhs_signedness(op) || m.kind(op) == OpKind::MmaF {
            true => Features::WGMMA,
            false => Features::WGMMA | Features::WGMMA_MIXED_SIGNS,
        };
        let suits_wgmma = facts.request.target.has(needed)
            && facts.request.opt_level >= 2
            && mma.element != ScalarType::F64
            && mma.rows.len() >= 6
            && mma.columns.len() >= 3
            && allows_wgmma
            && !few_warps;
        match mma.warp_shape(facts.request.target) {
            Ok(_) if suits_wgmma => mma.engine = Engine::Warpgroup,
            Ok(shape) => mma.engine = Engine::Warp(shape),
            Err(reason) => {
                remarks.push(Remark { op: Some(op), message: format!("no tensor cores: {reason}") })
            }
        }
        let is_fp8 = mma.element.is_float() && mma.element.bits() == 8;
        mma.promotes = mma.engine == Engine::Warpgroup
            && is_fp8
            && !m.fast_acc(op)
            && m.scalar_type(m.result(op)) == ScalarType::F32;
        (op, mma)
    };
    facts.ops().filter(|&op| is_mma(m, op)).map(plan).collect()
}

/// Whether some product feeds the left factor of another or a reduction, so that rows are best kept whole.
fn has_row_consumers(facts: &Facts, mmas: &FxHashMap<Op, Mma>) -> bool {
    let m = facts.m;
    let mut work: Vec<Value> = mmas.keys().map(|&op| m.result(op)).collect();
    let mut seen: FxHashSet<Value> = work.iter().copied().collect();
    while let Some(value) = work.pop() {
        let mut next: Vec<Value> = facts.edges.receivers(value).into();
        for usage in m.uses(value) {
            match m.kind(usage.op) {
                OpKind::Reduce => return true,
                OpKind::MmaF | OpKind::MmaI if usage.index == 0 => return true,
                kind if kind.is_elementwise() || kind == OpKind::Reshape => next.push(m.result(usage.op)),
                _ => {}
            }
        }
        work.extend(next.into_iter().filter(|&value| seen.insert(value)));
    }
    false
}

pub(super) fn distribute(facts: &Facts, mmas: &mut FxHashMap<Op, Mma>, warps: u32, cluster: u32) {
    let chained = has_row_consumers(facts, mmas);
    for mma in mmas.values_mut() {
        mma.acc = mma.accumulator_layout(warps, cluster, chained || mma.engine == Engine::Warpgroup);
        for which in 0..2 {
            mma.factors[which].fragments = mma.fragment_layout(&mma.factors[which]);
        }
    }
}

/// Lets factors pass through scratch along the dimension in which threads hold neighbours, where engines allow.
pub(super) fn orient(mmas: &mut FxHashMap<Op, Mma>, layouts: &FxHashMap<Value, Layout>) {
    for mma in mmas.values_mut().filter(|mma| mma.element_bytes() == 2 || mma.engine == Engine::Scalar) {
        for which in 0..2 {
            let factor = &mut mma.factors[which];
            let run = |bits: &[u32], home: &Layout| {
                bits.iter().take(3).take_while(|&bit| bit & home.register_mask() != 0).count()
            };
            factor.is_transposed = factor.side.len() >= 4
                && layouts
                    .get(&factor.value)
                    .is_some_and(|home| run(&factor.side, home) > run(&factor.depth, home));
        }
    }
}
