//! TMA, mbarriers, `wgmma` and clusters, right and then with one safeguard removed.

use tegula_passes::target::Arch;
use tegula_ptx::launch::MapDataType;
use tegula_ptx::thread::Ty::*;
use tegula_ptx::thread::{Access, Builder, Cmp, Fence, Global, MapField, MmaTy, Op, Operand};
use tegula_ptx::thread::{Program, Special, Wgmma};

use crate::hazards::{halves, without};
use crate::support::*;

/// Builds, in warp 0, the map of a row-major matrix. Extents and sides are innermost first.
fn tensor_map(
    b: &mut Builder,
    staging: Operand,
    base: Operand,
    (ty, size): (MapDataType, u32),
    extents: [u32; 2],
    sides: [u32; 2],
    swizzle: u32,
) -> Operand {
    let scratch = b.program.add_global(Global { visible_as: None, size: 256, align: 128, init: vec![] });
    let (scratch, tid, rank) = (b.global_address(scratch), b.tid(), b.special(Special::ClusterCtaRank));
    let (map, first_warp) = (element(b, scratch, rank, 128), b.setp(Cmp::Lt, U32, tid, 32));
    b.if_(first_warp, true);
    let (word, leader) = (b.mad(U32, tid, 4, staging), b.elect());
    b.st(true, Access::SHARED, 32, word, &[Operand::ZERO]);
    b.sync_warp();
    b.tensor_map_replace(leader, staging, MapField::GlobalAddress, base);
    let mut fields =
        vec![(MapField::Rank, 1), (MapField::ElementType, ty.ptx_number()), (MapField::Swizzle, swizzle)];
    fields.extend([
        (MapField::GlobalStride(0), extents[0] * size),
        (MapField::Fill, 0),
        (MapField::Interleave, 0),
    ]);
    for (d, (extent, side)) in (0..).zip(extents.into_iter().zip(sides)) {
        fields.extend([
            (MapField::GlobalDim(d), extent),
            (MapField::BoxDim(d), side),
            (MapField::ElementStride(d), 1),
        ]);
    }
    fields.into_iter().for_each(|(field, value)| b.tensor_map_replace(leader, staging, field, value));
    b.sync_warp();
    b.tensor_map_publish(Operand::TRUE, map, staging);
    b.tensor_map_acquire(leader, map);
    b.end_if();
    map
}

const ROWS: usize = 60;

/// `a` is 60×K and `b` K×N, both row-major, with K and N both `span` bytes long. So A is K-major and
/// partly out of bounds, and B is N-major.
fn product(span: u32) -> Program {
    let (mut b, [left, right, out]) = kernel(Arch::Sm90, 128, 33 << 10);
    let (side, swizzle) = (span / 2, span.ilog2() - 4);
    let (tid, shared) = (b.tid(), b.shared_base());
    let [right_tile, out_tile, staging, full] =
        [8 << 10, 16 << 10, 32 << 10, (32 << 10) + 128].map(|offset| b.add(U32, shared, offset));
    let half = (MapDataType::F16, 2);
    let left_map = tensor_map(&mut b, staging, left, half, [side, ROWS as u32], [side, 64], swizzle);
    let right_map = tensor_map(&mut b, staging, right, half, [side, side], [side, side], swizzle);
    let out_map = tensor_map(&mut b, staging, out, (MapDataType::F32, 4), [side, ROWS as u32], [side, 64], 0);
    let (leader, origin) = (b.setp(Cmp::Eq, U32, tid, 0), [Operand::ZERO; 2]);
    b.mbarrier_init(leader, full, 1);
    b.sync_block();
    b.mbarrier_arrive_expect_tx(leader, full, (64 + side) * span);
    b.tensor_load(leader, shared, left_map, &origin, full, None);
    b.tensor_load(leader, right_tile, right_map, &origin, full, None);
    b.mbarrier_wait(full, 0);

    let acc: Vec<_> = (0..side / 2).map(|_| b.var(F32)).collect();
    let shape = Wgmma {
        n: side as u16,
        a: MmaTy::F16,
        b: MmaTy::F16,
        acc: MmaTy::F32,
        transpose_a: false,
        transpose_b: true,
    };
    b.wgmma_fence();
    for step in 0..span / 32 {
        let [a_descriptor, b_descriptor] = [(shared, 32), (right_tile, 16 * span)].map(|(tile, advance)| {
            let start = b.add(U32, tile, step * advance);
            let start = b.bfe(U32, start, 4, 14);
            b.join(U64.class(), start, (span / 2) | (4 - swizzle) << 30)
        });
        b.wgmma(shape, &acc, &[a_descriptor], b_descriptor, step > 0);
    }
    b.wgmma_commit();
    b.wgmma_wait(0);

    let (warp, group, pair) = (b.div(U32, tid, 32), b.bfe(U32, tid, 2, 3), b.rem(U32, tid, 4));
    let row = b.mad(U32, warp, 16, group);
    let row_start = b.mad(U32, row, 4 * side, out_tile);
    let first = b.mad(U32, pair, 8, row_start);
    for (index, values) in (0..).zip(acc.chunks(2)) {
        let address = b.add(U32, first, index % 2 * 32 * side + index / 2 * 32);
        b.st(true, Access::SHARED, 32, address, values);
    }
    b.fence(true, Fence::ProxyAsyncShared);
    b.sync_block();
    b.tensor_store(leader, None, out_tile, out_map, &origin);
    b.bulk_commit(leader);
    b.bulk_wait(leader, 0, true);
    b.finish()
}

fn product_buffers(side: usize) -> [Vec<u8>; 3] {
    [halves(ROWS * side, 1).1, halves(side * side, 2).1, vec![0; ROWS * side * 4]]
}

#[test]
fn tma_feeds_wgmma_in_every_swizzle() {
    for side in [16, 32, 64] {
        let (program, mut buffers) = (product(2 * side as u32), product_buffers(side));
        assemble(&program);
        run(&program, 1, &mut buffers).unwrap();
        let (x, y) = (halves(ROWS * side, 1).0, halves(side * side, 2).0);
        let expected = (0..ROWS * side)
            .map(|at| (0..side).fold(0.0, |sum, k| sum + x[at / side * side + k] * y[k * side + at % side]));
        assert_eq!(buffers[2], bytes_of(expected.map(|value| (value as f32).to_bits())));
    }
}

#[test]
fn every_wait_and_fence_of_the_product_is_needed() {
    let program = product(64);
    for (removed, nth, expected) in [
        (Op::WarpSync, 0, "data race"),
        (Op::WarpSync, 1, "data race"),
        (Op::TensorMapAcquire, 0, "missing tensor map fence"),
        (Op::MbarrierInit, 0, "no initialised mbarrier"),
        (Op::BarSync, 0, "data race"),
        (Op::MbarrierArriveExpectTx, 0, "deadlock"),
        (Op::WgmmaFence, 0, "missing `wgmma.fence`"),
        (Op::WgmmaCommit, 0, "`wgmma` in flight"),
        (Op::WgmmaWait(0), 0, "`wgmma` in flight"),
        (Op::Fence(Fence::ProxyAsyncShared), 0, "missing proxy fence"),
        (Op::BarSync, 1, "data race"),
        (Op::BulkCommit, 0, "a block exits while"),
        (Op::BulkWait { pending: 0, read: true }, 0, "a block exits while"),
    ] {
        assert_reports(
            run(&without(&program, nth, |op| op == removed), 1, &mut product_buffers(32)),
            expected,
        );
    }
    let no_spin = without(&program, 3, |op| matches!(op, Op::Bra { .. }));
    let no_wait = without(&no_spin, 0, |op| op == Op::MbarrierTryWait);
    assert_reports(run(&no_wait, 1, &mut product_buffers(32)), "missing wait or barrier");
}

/// Each of two blocks multicasts one row to both, then tells the other that it has read them.
#[test]
fn a_cluster_multicasts_and_drains() {
    let (mut b, [data, out]) = kernel(Arch::Sm90, 32, 1024);
    b.kernel.launch.cluster = 2;
    let (tid, shared, rank) = (b.tid(), b.shared_base(), b.special(Special::ClusterCtaRank));
    let [staging, full, empty] = [256, 512, 520].map(|offset| b.add(U32, shared, offset));
    let map = tensor_map(&mut b, staging, data, (MapDataType::U32, 4), [32, 2], [32, 1], 0);
    let leader = b.elect();
    b.mbarrier_init(leader, full, 1);
    b.mbarrier_init(leader, empty, 32);
    b.fence(leader, Fence::MbarrierInit);
    b.cluster_arrive(true);
    b.cluster_wait();
    b.mbarrier_arrive_expect_tx(leader, full, 256);
    let row = b.mad(U32, rank, 128, shared);
    b.tensor_load(leader, row, map, &[Operand::ZERO, rank], full, Some(3.into()));
    b.mbarrier_wait(full, 0);
    let (pair, peer) = (b.mad(U32, tid, 8, shared), b.xor(U32, rank, 1));
    let (values, peer_empty) = (b.ld(Access::SHARED, 32, 2, pair), b.mapa(empty, peer));
    b.mbarrier_arrive_remote(true, peer_empty);
    let block = b.special(Special::CtaId(0));
    let index = b.mad(U32, block, 32, tid);
    let address = element(&mut b, out, index, 8);
    b.st(true, Access::GLOBAL, 32, address, &values);
    b.mbarrier_wait(empty, 0);
    let program = b.finish();
    assemble(&program);

    let mut buffers = [bytes_of(0..64), vec![0; 1024]];
    run(&program, 2, &mut buffers).unwrap();
    assert_eq!(buffers[1], bytes_of(0..64).repeat(4));
    assert_reports(
        run(&without(&program, 0, |op| op == Op::ClusterWait), 1, &mut buffers),
        "no initialised mbarrier",
    );
    assert_reports(
        run(&without(&program, 0, |op| op == Op::Fence(Fence::MbarrierInit)), 1, &mut buffers),
        "data race",
    );
    let undrained =
        without(&without(&program, 2, |op| matches!(op, Op::Bra { .. })), 1, |op| op == Op::MbarrierTryWait);
    assert_reports(run(&undrained, 1, &mut buffers), "exit");
}

#[test]
fn setmaxnreg_cannot_take_more_than_was_given_up() {
    for (wanted, fits) in [(216, true), (224, false)] {
        let (mut b, []) = kernel(Arch::Sm90, 256, 0);
        b.kernel.max_registers = Some(128);
        let tid = b.tid();
        let consumer = b.setp(Cmp::Lt, U32, tid, 128);
        b.if_(consumer, true);
        b.setmaxnreg(true, wanted);
        b.else_();
        b.setmaxnreg(false, 40);
        b.end_if();
        assert_eq!(run(&b.finish(), 1, &mut []).is_ok(), fits);
    }
}
