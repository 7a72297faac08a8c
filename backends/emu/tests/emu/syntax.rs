//! The printer: `ptxas` accepts each instruction at the version that the module claims.

use tegula_ir::SourcePosition;
use tegula_passes::target::Arch;
use tegula_ptx::thread::Ty::*;
use tegula_ptx::thread::*;
use tegula_ptx::{Options, compile};

use crate::support::*;

/// Emits some instructions from a global pointer, a shared address and the thread's index, and gives results to keep.
type Sample = fn(&mut Builder, Operand, Operand, Operand) -> Vec<Operand>;

fn mma(b: &mut Builder, m: u8, k: u8, [a_ty, b_ty, acc]: [MmaTy; 3]) -> Vec<Operand> {
    let shape = Mma { m, k, a: a_ty, b: b_ty, acc };
    let [x, y, z] = shape.register_counts().map(|count| vec![Operand::ZERO; count]);
    b.mma(shape, &x, &y, &z).to_vec()
}

const SAMPLES: &[(Arch, Sample)] = &[
    (Arch::Sm75, |b, global, shared, tid| {
        let guard = b.vote(Vote::Any, true);
        let mut kept = vec![b.vote(Vote::Ballot, guard), b.prmt(tid, 5, 0x4140), b.bfe(S32, tid, 1, 3)];
        for (access, address) in [(Access::GLOBAL, global), (Access::SHARED, shared)] {
            for (bits, count) in [(8, 1), (8, 4), (16, 2), (32, 4), (64, 2)] {
                let values = b.ld_if(guard, access, bits, address, &vec![Operand::Imm(u64::MAX); count]);
                b.st(guard, access, bits, address, &values);
            }
        }
        kept.extend(
            [Shuffle::Bfly, Shuffle::Up, Shuffle::Down, Shuffle::Idx].map(|mode| b.shfl(mode, global, 1)),
        );
        kept.extend(
            [Special::LaneId, Special::NCtaId(2), Special::SmId, Special::NSmId]
                .map(|register| b.special(register)),
        );
        let (before, strong) = (b.sub(U64, global, 8), Access::GLOBAL.ordered(Order::Acquire, Scope::Sys));
        kept.extend(b.ld(strong, 32, 2, before));
        kept.push(b.atom(
            guard,
            strong.ordered(Order::AcqRel, Scope::Cta),
            AtomOp::Cas,
            U16,
            global,
            &[1.into(), 2.into()],
        ));
        kept.push(b.atom(
            true,
            Access::SHARED.ordered(Order::Relaxed, Scope::Cta),
            AtomOp::Min,
            S32,
            shared,
            &[tid],
        ));
        b.fence(guard, Fence::Sc(Scope::Gpu));
        b.fence(true, Fence::AcqRel(Scope::Sys));
        b.bar_arrive(tid, 64);
        b.nanosleep(20);
        b.prefetch(guard, global);
        let spin = b.loop_(true);
        b.no_unroll();
        b.exit(guard);
        b.end_loop_while(spin, guard);
        b.vprintf(guard, b"%d %f\"\n", &[(Class::B32, tid), (Class::B64, 1.5.into())]);
        b.vprintf(true, b"", &[]);
        b.assert_fail(guard, "\"; trap; //", "a\nb", 3);
        b.trap(guard);
        kept
    }),
    (Arch::Sm75, |b, global, _, _| {
        let hinted =
            Access { read_only: true, l1: Evict::NoAllocate, prefetch: Prefetch::Bytes256, ..Access::GLOBAL };
        let values = b.ld(hinted, 32, 4, global);
        b.st(true, Access { l1: Evict::First, ..Access::GLOBAL }, 32, global, &values);
        vec![]
    }),
    (Arch::Sm75, |b, _, shared, _| {
        [b.ldmatrix(1, true, shared).to_vec(), mma(b, 16, 8, [MmaTy::F16; 3])].concat()
    }),
    (Arch::Sm80, |b, global, shared, tid| {
        use MmaTy::*;
        b.cp_async(true, 4, shared, global, Some(tid), Prefetch::None);
        b.cp_async_arrive(true, shared);
        let sums = [IntOp::Add, IntOp::Max, IntOp::Xor].map(|op| b.redux(op, Ty::S32, tid)).to_vec();
        let products = [
            (16, 8, [TF32, TF32, F32]),
            (16, 16, [BF16, BF16, F32]),
            (16, 32, [S8, U8, S32]),
            (8, 4, [F64; 3]),
            (16, 4, [TF32, TF32, F32]),
            (16, 8, [BF16, BF16, F32]),
            (16, 16, [U8, S8, S32]),
        ];
        products.into_iter().flat_map(|(m, k, types)| mma(b, m, k, types)).chain(sums).collect()
    }),
    (Arch::Sm80, |b, _, shared, _| {
        b.mbarrier_arrive(true, shared);
        b.mbarrier_wait(shared, 1);
        vec![]
    }),
    (Arch::Sm89, |b, _, _, _| mma(b, 16, 32, [MmaTy::E4m3, MmaTy::E5m2, MmaTy::F32])),
    (Arch::Sm89, |b, _, _, _| mma(b, 16, 32, [MmaTy::E4m3, MmaTy::E4m3, MmaTy::F16])),
    (Arch::Sm90, |b, _, _, _| [4, 8, 16].into_iter().flat_map(|k| mma(b, 16, k, [MmaTy::F64; 3])).collect()),
    (Arch::Sm90, |b, global, _, tid| {
        let (access, mut kept) = (Access::GLOBAL.ordered(Order::Relaxed, Scope::Gpu), vec![]);
        for (ty, count) in [(F32, 2), (F32, 4), (F16x2, 1), (F16x2, 4), (BF16x2, 2)] {
            b.atom_vector(Operand::TRUE, access, AtomOp::Add, ty, global, &[tid; 4][..count]);
            kept.extend(b.atom_vector(Operand::TRUE, access, AtomOp::Add, ty, global, &[tid; 4][..count]));
        }
        kept
    }),
    (Arch::Sm90, |b, _, shared, tid| {
        b.stmatrix(true, shared, &[tid]);
        b.launch_dependents();
        let remote = b.mapa(shared, 1);
        b.st_async(Class::B32, remote, tid, remote);
        b.wait_for_prerequisites();
        vec![b.special(Special::ClusterId(1)), b.special(Special::NClusterId(0))]
    }),
    (Arch::Sm90, |b, global, shared, tid| {
        b.tensor_load(true, shared, global, &[tid; 5], shared, None);
        b.tensor_store(true, Some(AtomOp::Min), shared, global, &[tid; 2]);
        b.fence(true, Fence::ProxyAsync);
        b.fence(true, Fence::ProxyAsyncGlobal);
        b.bulk_wait(true, 1, false);
        vec![]
    }),
    (Arch::Sm90, |b, global, _, tid| {
        use MmaTy::*;
        b.fence(true, Fence::TensorMapRelease);
        (b.kernel.max_registers, b.kernel.min_blocks_per_sm) = (Some(128), Some(1));
        b.setmaxnreg(false, 64);
        let keep = b.setp(Cmp::Eq, Ty::U64, global, 0);
        for [a_ty, b_ty, acc] in
            [[F16; 3], [BF16, BF16, F32], [TF32, TF32, F32], [E4m3, E5m2, F32], [S8, U8, S32]]
        {
            let vars: Vec<_> = (0..acc.bits() / 8).map(|_| b.var_with(Class::B32, 0)).collect();
            let shape = Wgmma { n: 8, a: a_ty, b: b_ty, acc, transpose_a: false, transpose_b: false };
            b.wgmma(shape, &vars, &[global], global, keep);
            b.wgmma(shape, &vars, &[tid; 4], global, true);
        }
        vec![]
    }),
];

#[test]
fn every_instruction_assembles_for_its_first_target() {
    for &(arch, sample) in SAMPLES {
        let (mut b, [global]) = kernel(arch, 128, 1024);
        let (shared, tid) = (b.shared_base(), b.tid());
        for value in sample(&mut b, global, shared, tid) {
            b.st(true, Access::GLOBAL, value.as_reg().unwrap().class().bits(), global, &[value]);
        }
        assemble(&b.finish());
    }
}

#[test]
fn any_name_is_harmless() {
    let names = [
        "_",
        "add",
        "entry",
        "9lives",
        "a b",
        "a$20b",
        "$shared",
        "vprintf",
        "x(){}\n",
        "%r1",
        "é",
        "WARP_SZ",
        "A7",
        "sm_80",
        "_Z3foo",
        "a$b",
        "$mine",
        "$L0",
        "$param0",
        "inlined_at",
        "__cuda_sm20_div_u64",
    ];
    let mut b = tegula_ir::Builder::new();
    for name in names {
        let (global, one) = (format!("{name}-"), tegula_ir::Dense::splat(1));
        b.set_position(Some(SourcePosition {
            file: format!("{name}\"\\").into(),
            line: u32::MAX,
            column: 0,
        }));
        b.global(&global, 1, one).unwrap();
        b.kernel(name, [], |b, []| {
            let (pointer, two) = (b.get_global(&global)?, b.scalar(2)?);
            b.store_ptr(pointer, two).map(drop)
        })
        .unwrap();
    }
    let program = compile(&b.finish().unwrap(), &Options::new(Arch::Sm80).with_lineinfo(true)).unwrap();
    assert_eq!(program.kernel("add").unwrap().symbol(), "add");
    assert_eq!(program.kernel("a$20b").unwrap().symbol(), "a$20b");
    assert_eq!(program.kernel("a b").unwrap().symbol(), "a$20b$");
    assemble(&program);
}
