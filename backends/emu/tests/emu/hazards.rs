//! Each kernel is right as written, and is caught once one safeguard is removed.

use tegula_ir::scalar::Float;
use tegula_passes::target::Arch;
use tegula_ptx::thread::Ty::*;
use tegula_ptx::thread::{Access, Cmp, Mma, MmaTy, Op, Prefetch, Program, Shuffle};

use crate::support::*;

/// The program without its `nth` instruction of a kind.
#[track_caller]
pub fn without(program: &Program, nth: usize, is: impl Fn(Op) -> bool) -> Program {
    let mut program = program.clone();
    let insts = &mut program.kernels[0].body.insts;
    let index = (0..insts.len()).filter(|&index| is(insts[index].op)).nth(nth).unwrap();
    insts.remove(index);
    program
}

/// Twice passes each thread's word to thread `tid ^ distance` through shared memory.
fn exchange(distance: u32) -> Program {
    let (mut b, [data]) = kernel(Arch::Sm75, 64, 256);
    let (tid, shared) = (b.tid(), b.shared_base());
    let (address, partner) = (element(&mut b, data, tid, 4), b.xor(U32, tid, distance));
    let (mine, theirs) = (b.mad(U32, tid, 4, shared), b.mad(U32, partner, 4, shared));
    let mut value = b.ld(Access::GLOBAL, 32, 1, address)[0];
    for round in 0..2 {
        b.set_location("exchange.rs", 10 + round, 1);
        b.st(true, Access::SHARED, 32, mine, &[value]);
        if distance < 32 {
            b.sync_warp()
        } else {
            b.sync_block()
        }
        b.set_location("exchange.rs", 20 + round, 1);
        let received = b.ld(Access::SHARED, 32, 1, theirs)[0];
        value = b.mad(U32, received, 100, tid);
        if distance < 32 { b.sync_warp() } else { b.sync_block() }
    }
    b.st(true, Access::GLOBAL, 32, address, &[value]);
    b.finish()
}

#[test]
fn a_missing_barrier_is_a_race() {
    for distance in [1, 32] {
        let (program, mut buffers) = (exchange(distance), [bytes_of(0..64)]);
        run(&program, 1, &mut buffers).unwrap();
        assert_eq!(buffers[0], bytes_of((0..64).map(|tid| (tid * 100 + (tid ^ distance)) * 100 + tid)));
        for nth in 0..3 {
            let broken = without(&program, nth, |op| matches!(op, Op::BarSync | Op::WarpSync));
            assert_reports(run(&broken, 1, &mut buffers), "data race");
        }
    }
}

#[test]
fn a_race_names_both_source_lines() {
    let broken = without(&exchange(1), 0, |op| op == Op::WarpSync);
    let report = run(&broken, 1, &mut [bytes_of(0..64)]).unwrap_err().to_string();
    assert!(
        report.starts_with(
            "exchange.rs:20:1: data race: thread 0 reads at shared offset 4 what thread 1 wrote"
        ),
        "{report}"
    );
    assert!(report.contains("exchange.rs:10:1: the earlier access is `st.shared.b32"), "{report}");
}

#[test]
fn unordered_global_accesses_within_a_block_race() {
    let (mut b, [data]) = kernel(Arch::Sm75, 64, 0);
    let tid = b.tid();
    let partner = b.xor(U32, tid, 63);
    let (mine, theirs) = (element(&mut b, data, tid, 4), element(&mut b, data, partner, 4));
    let value = b.ld(Access::GLOBAL, 32, 1, theirs);
    b.sync_block();
    b.st(true, Access::GLOBAL, 32, mine, &value);
    let (program, mut buffers) = (b.finish(), [bytes_of(0..64)]);
    run(&program, 1, &mut buffers).unwrap();
    assert_eq!(buffers[0], bytes_of((0..64).rev()));
    assert_reports(run(&without(&program, 0, |op| op == Op::BarSync), 1, &mut buffers), "data race");
}

#[test]
fn bad_addresses_are_reported() {
    for (shared, offset, expected) in [
        (false, 2, "misaligned"),
        (false, 64, "out of bounds"),
        (true, 6, "misaligned"),
        (true, -4, "out of bounds"),
    ] {
        let (mut b, [data]) = kernel(Arch::Sm75, 32, 64);
        let (access, ty, base) =
            if shared { (Access::SHARED, U32, b.shared_base()) } else { (Access::GLOBAL, U64, data) };
        let address = b.add(ty, base, offset);
        b.st(true, access, 32, address, &[1.into()]);
        assert_reports(run(&b.finish(), 1, &mut [vec![0; 64]]), expected);
    }
}

#[test]
fn lanes_or_warps_that_never_meet_deadlock() {
    for boundary in [16, 32] {
        let (mut b, [data]) = kernel(Arch::Sm75, 64, 0);
        let tid = b.tid();
        let low = b.setp(Cmp::Lt, U32, tid, boundary);
        b.if_(low, false);
        let value = b.shfl(Shuffle::Idx, tid, 0);
        b.st(true, Access::GLOBAL, 32, data, &[value]);
        b.bar_sync(1, 64);
        b.else_();
        b.bar_sync(2, 64);
        b.end_if();
        assert_reports(run(&b.finish(), 1, &mut [vec![0; 4]]), "deadlock");
    }
}

#[test]
fn a_branch_marked_uniform_must_be() {
    let (mut b, []) = kernel(Arch::Sm75, 32, 0);
    let tid = b.tid();
    let low = b.setp(Cmp::Lt, U32, tid, 3);
    b.if_(low, true);
    b.trap(true);
    b.end_if();
    assert_reports(run(&b.finish(), 1, &mut []), "marked uniform");
}

pub fn halves(count: usize, seed: u64) -> (Vec<f64>, Vec<u8>) {
    let mut random = Random(seed);
    let values: Vec<f64> = (0..count).map(|_| (random.next() % 9) as f64 - 4.0).collect();
    let bytes = values.iter().flat_map(|&value| (Float::F16.from_f64(value) as u16).to_le_bytes()).collect();
    (values, bytes)
}

/// A row-major 16×16 by 16×8 product, through `cp.async`, `ldmatrix` and `mma.sync`.
#[test]
fn copies_need_their_wait_and_barrier() {
    let (mut b, [left, right, out]) = kernel(Arch::Sm80, 32, 768);
    let (tid, shared) = (b.tid(), b.shared_base());
    let (slot, first_half) = (b.mad(U32, tid, 16, shared), b.setp(Cmp::Lt, U32, tid, 16));
    let (right_slot, sources) =
        (b.add(U32, slot, 512), [left, right].map(|base| element(&mut b, base, tid, 16)));
    b.cp_async(true, 16, slot, sources[0], None, Prefetch::None);
    b.cp_async(first_half, 16, right_slot, sources[1], None, Prefetch::Bytes128);
    b.cp_async_commit();
    b.cp_async_wait(0);
    b.sync_warp();
    let (row, half) = (b.rem(U32, tid, 16), b.div(U32, tid, 16));
    let row_start = b.mad(U32, row, 32, shared);
    let left_rows = b.mad(U32, half, 16, row_start);
    let (a_fragments, b_fragments) = (b.ldmatrix(4, false, left_rows), b.ldmatrix(2, true, right_slot));
    let shape = Mma { m: 16, k: 16, a: MmaTy::F16, b: MmaTy::F16, acc: MmaTy::F32 };
    let product = b.mma(shape, &a_fragments, &b_fragments, &[1f32.into(); 4]);
    let top = element(&mut b, out, tid, 8);
    let bottom = b.add(U64, top, 256);
    b.st(true, Access::GLOBAL, 32, top, &product[..2]);
    b.st(true, Access::GLOBAL, 32, bottom, &product[2..]);
    let program = b.finish();
    assemble(&program);

    let ((x, x_bytes), (y, y_bytes)) = (halves(256, 1), halves(128, 2));
    let mut buffers = [x_bytes, y_bytes, vec![0; 512]];
    run(&program, 1, &mut buffers).unwrap();
    let expected =
        (0..128).map(|at| 1.0 + (0..16).map(|k| x[at / 8 * 16 + k] * y[k * 8 + at % 8]).sum::<f64>());
    assert_eq!(words(&buffers[2]), expected.map(|value| (value as f32).to_bits()).collect::<Vec<_>>());
    for removed in [Op::CpAsyncCommit, Op::CpAsyncWait(0), Op::WarpSync] {
        assert_reports(
            run(&without(&program, 0, |op| op == removed), 1, &mut buffers),
            "missing wait or barrier",
        );
    }
}
