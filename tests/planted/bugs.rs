//! Bugs of the kinds that compilers have, planted from outside: as a change to the module that the back end is given,
//! or to the thread IR that it gives.

use tegula::ir::OpKind::*;
use tegula::ir::{Assumption, Attr, AttrKey, Module, NanOrdering, Op, OpKind, Role, Signedness, Value};
use tegula::runtime::Arch;
use tegula_ptx::thread::{self, AtomOp, Fence, Inst, IntOp, Round, Shuffle, Space, Ty};

/// Changes one op, or gives `None` where the bug does not bite.
pub type OpChange = fn(&mut Module, Op) -> Option<()>;

pub enum Site {
    /// A wrong rewrite. The interpreter runs the result.
    Pass(OpChange),
    /// A false belief about an op. The emulator runs what the back end makes of it.
    Planner(Arch, OpChange),
    /// Wrong instructions.
    Emitter(Arch, fn(&mut Vec<Inst>)),
}

pub const BUGS: [(&str, Site); 26] = [
    (
        "arithmetic loses its rounding mode",
        Site::Pass(|m, op| {
            is(m, op, &[AddF, SubF, MulF, DivF, Fma, Sqrt]).and_then(|()| drop_attr(m, op, AttrKey::Rounding))
        }),
    ),
    ("cse merges unequal permutes", Site::Pass(|m, op| is(m, op, &[Permute]).and_then(|()| merge(m, op)))),
    (
        "cse ignores signedness",
        Site::Pass(|m, op| is(m, op, &[MaxI, MinI, ShrI, ExtI]).and_then(|()| merge(m, op))),
    ),
    (
        "x + 0.0 folds to x",
        Site::Pass(|m, op| {
            is(m, op, &[AddF])?;
            let &[x, zero] = m.operands(op) else { return None };
            m.constant_splat(zero).filter(|zero| zero.bits == 0).map(|_| m.replace(op, &[x]))
        }),
    ),
    (
        "x * 0.0 folds to 0.0",
        Site::Pass(|m, op| {
            is(m, op, &[MulF])?;
            let zero = m.operands(op)[1];
            m.constant_splat(zero).filter(|zero| zero.bits == 0).map(|_| m.replace(op, &[zero]))
        }),
    ),
    (
        "signed division by 2^n becomes a shift",
        Site::Pass(|m, op| {
            is(m, op, &[DivI]).filter(|()| m.signedness(op) == Signedness::Signed)?;
            let (x, mut divisor) = (m.operands(op)[0], m.constant_splat(m.operands(op)[1])?);
            divisor.bits =
                u64::try_from(divisor.as_i64()?).ok().filter(|n| n.is_power_of_two())?.ilog2().into();
            let shape = m.shape(x).to_vec();
            let shifted = m.build_before(op, |b| {
                b.splat(&shape, divisor).and_then(|n| b.shri(x, n, Signedness::Signed))
            });
            m.replace(op, &[shifted.ok()?]);
            Some(())
        }),
    ),
    ("exti undoes trunci", Site::Pass(|m, op| cancel(m, op, ExtI, TruncI))),
    ("ftof undoes ftof", Site::Pass(|m, op| cancel(m, op, FToF, FToF))),
    (
        "comparisons forget about NaN",
        Site::Pass(|m, op| {
            is(m, op, &[CmpF]).filter(|()| m.attrs(op).contains(&NanOrdering::Unordered.into()))?;
            m.set_attr(op, NanOrdering::Ordered.into());
            Some(())
        }),
    ),
    (
        "permutes compose in the wrong order",
        Site::Pass(|m, op| {
            let inner = source(m, op, Permute, Permute)?;
            let order: Vec<_> = m.permutation(inner).iter().map(|&dim| m.permutation(op)[dim]).collect();
            let x = m.operands(inner)[0];
            let composed = m.build_before(op, |b| b.permute(x, &order)).ok()?;
            (m.ty(composed) == m.ty(m.result(op))).then(|| m.replace(op, &[composed]))
        }),
    ),
    (
        "dce removes an atomic whose result is unused",
        Site::Pass(|m, op| {
            is(m, op, &[AtomicRmw])
                .filter(|()| !m.results(op).iter().any(|&result| m.is_used(result)))
                .map(|()| m.erase(op))
        }),
    ),
    (
        "the trip count rounds down",
        Site::Pass(|m, op| {
            is(m, op, &[For])?;
            let &[lower, upper, step, ..] = m.operands(op) else { return None };
            let short = m.build_before(op, |b| {
                let rest = b.subi(upper, lower).and_then(|span| b.remi(span, step, Signedness::Signed))?;
                b.subi(upper, rest)
            });
            m.set_operand(op, 1, short.ok()?);
            Some(())
        }),
    ),
    (
        "a load is taken to be free of its token",
        Site::Planner(Arch::Sm90, |m, op| {
            is(m, op, &[LoadPtr, LoadView]).and(m.token(op)).map(|_| m.set_group(op, Role::Token, &[]))
        }),
    ),
    (
        "a load is taken to be in bounds along its last dimension",
        Site::Planner(Arch::Sm80, |m, op| {
            let rank = is(m, op, &[LoadView]).map(|()| m.indices(op).len())?;
            m.set_attr(op, Attr::InBounds((1..=rank).map(|dim| dim == rank).collect()));
            Some(())
        }),
    ),
    (
        "every tensor is taken to be aligned",
        Site::Planner(Arch::Sm80, |m, op| {
            let base = is(m, op, &[MakeTensorView]).map(|()| m.operands(op)[0])?;
            let aligned = m.build_before(op, |b| b.assume(base, Assumption::div_by(16)));
            m.set_operand(op, 0, aligned.ok()?);
            Some(())
        }),
    ),
    (
        "a row's mask is taken to hold for pairs of elements",
        Site::Planner(Arch::Sm90, |m, op| {
            let mask = is(m, op, &[StorePtr]).and(m.mask(op))?;
            let mut runs = vec![1; m.shape(mask).len()];
            *runs.last_mut()? = *m.shape(mask).last().filter(|&&extent| extent > 1).map(|_| &2)?;
            let uniform = m.build_before(op, |b| b.assume(mask, Assumption::SameElements(runs)));
            m.set_group(op, Role::Mask, &[uniform.ok()?]);
            Some(())
        }),
    ),
    ("a scan always runs forwards", Site::Planner(Arch::Sm90, |m, op| drop_attr(m, op, AttrKey::Reverse))),
    (
        "the last barrier is missing",
        Site::Emitter(Arch::Sm80, |insts| {
            insts.iter().rposition(|inst| inst.op == thread::Op::BarSync).map(|last| insts.remove(last));
        }),
    ),
    (
        "cp.async does not fill with zeros past an edge",
        Site::Emitter(Arch::Sm80, |insts| {
            insts
                .iter_mut()
                .filter(|inst| matches!(inst.op, thread::Op::CpAsync { .. }))
                .for_each(|inst| inst.src.truncate(4))
        }),
    ),
    (
        "there is no fence before asynchronous reads of shared memory",
        Site::Emitter(Arch::Sm90, |insts| {
            insts.retain(|inst| inst.op != thread::Op::Fence(Fence::ProxyAsyncShared))
        }),
    ),
    (
        "ldmatrix never transposes",
        Site::Emitter(Arch::Sm80, |insts| {
            each(insts, |op| {
                if let thread::Op::Ldmatrix { trans } = op {
                    *trans = false
                }
            })
        }),
    ),
    (
        "a 64-bit shift right ignores the sign",
        Site::Emitter(Arch::Sm90, |insts| {
            each(insts, |op| {
                if let thread::Op::Int(IntOp::Shr, ty @ Ty::S64) = op {
                    *ty = Ty::U64
                }
            })
        }),
    ),
    (
        "a conversion towards zero rounds to nearest",
        Site::Emitter(Arch::Sm90, |insts| {
            each(insts, |op| {
                if let thread::Op::Cvt { mode, .. } = op
                    && mode.round == Round::Rz
                {
                    mode.round = Round::Rn
                }
            })
        }),
    ),
    (
        "subnormals are never flushed",
        Site::Emitter(Arch::Sm90, |insts| {
            each(insts, |op| {
                if let thread::Op::Float(_, _, mode) = op
                    && mode.round != Round::Approx
                {
                    mode.ftz = false
                }
            })
        }),
    ),
    (
        "an atomic minimum ignores the sign",
        Site::Emitter(Arch::Sm90, |insts| {
            each(insts, |op| {
                if let thread::Op::Atom { op: AtomOp::Min | AtomOp::Max, ty, access } = op
                    && access.space == Space::Global
                {
                    *ty = match *ty {
                        Ty::S32 => Ty::U32,
                        Ty::S64 => Ty::U64,
                        other => other,
                    }
                }
            })
        }),
    ),
    (
        "a reduction shuffles down, not across",
        Site::Emitter(Arch::Sm90, |insts| {
            each(insts, |op| {
                if let thread::Op::Shfl(kind @ Shuffle::Bfly) = op {
                    *kind = Shuffle::Down
                }
            })
        }),
    ),
];

fn is(m: &Module, op: Op, kinds: &[OpKind]) -> Option<()> {
    kinds.contains(&m.kind(op)).then_some(())
}

fn each(insts: &mut [Inst], change: fn(&mut thread::Op)) {
    insts.iter_mut().for_each(|inst| change(&mut inst.op));
}

fn drop_attr(m: &mut Module, op: Op, key: AttrKey) -> Option<()> {
    m.attr(op, key).map(drop).map(|()| m.remove_attr(op, key))
}

/// Puts an earlier op for `op` if only their attributes differ.
fn merge(m: &mut Module, op: Op) -> Option<()> {
    let key = |op: Op| (m.kind(op), m.operands(op), m.results(op).first().map(|&result| m.ty(result)));
    let mut earlier = std::iter::successors(m.previous_op(op), |&op| m.previous_op(op));
    let twin: Value =
        m.result(earlier.find(|&other| key(other) == key(op) && m.attrs(other) != m.attrs(op))?);
    m.replace(op, &[twin]);
    Some(())
}

/// The op that gives the first operand of `op`, if the two are of these kinds.
fn source(m: &Module, op: Op, outer: OpKind, inner: OpKind) -> Option<Op> {
    is(m, op, &[outer])?;
    m.def_op(m.operands(op)[0]).filter(|&source| m.kind(source) == inner)
}

fn cancel(m: &mut Module, op: Op, outer: OpKind, inner: OpKind) -> Option<()> {
    let x = m.operands(source(m, op, outer, inner)?)[0];
    (m.ty(x) == m.ty(m.result(op))).then(|| m.replace(op, &[x]))
}
