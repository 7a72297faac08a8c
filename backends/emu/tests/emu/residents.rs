//! Blocks that wait for each other, on a card that holds several at once.

use tegula_emu::{Globals, Launch, Start};
use tegula_ir::ScalarType::{F16, F32, I32};
use tegula_ir::{
    Assumption, AtomicMode, Builder, Comparison, Diagnostic, Element, Hints, MemoryOrder, Signedness, Value,
};
use tegula_ptx::{Arch, Options, Program, compile};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

const STEP_LIMIT: u64 = 1 << 22;

/// A kernel of a counter and a 128x128 matrix, which does `work` and then waits until the counter reaches what `goal`
/// gives, before or after it adds one.
fn waiting_kernel(
    arch: Arch,
    occupancy: Option<i64>,
    work: fn(&mut Builder, Value) -> Result,
    is_barrier: bool,
) -> Program {
    let mut b = Builder::new();
    b.thread_tokens(true);
    b.kernel("k", [Element::pointer(I32), Element::pointer(F16)], |b, [counter, data]| {
        work(b, data)?;
        let (zero, one) = (b.scalar(0)?, b.scalar(1)?);
        let goal = if is_barrier { b.get_num_tile_blocks()?[0] } else { b.get_tile_block_id()?[0] };
        let arrive = |b: &mut Builder| {
            b.with(MemoryOrder::Release).atomic_rmw(counter, AtomicMode::Add, one).map(drop)
        };
        if is_barrier {
            arrive(b)?;
        }
        b.loop_([], |b, []| {
            let count = b.with(MemoryOrder::Acquire).atomic_rmw(counter, AtomicMode::Add, zero)?;
            let is_reached = b.cmpi(Comparison::GreaterThanOrEqual, count, goal, Signedness::Signed)?;
            b.if_then(is_reached, |b| b.break_(&[]))?;
            Ok([])
        })?;
        if is_barrier { Ok(()) } else { arrive(b) }
    })
    .unwrap();
    let mut module = b.into_module();
    if let Some(blocks) = occupancy {
        module.entries_mut()[0].hints = Hints::default().with(&arch.to_string(), "occupancy", blocks);
    }
    compile(&module.verify().unwrap(), &Options::new(arch)).unwrap()
}

/// The counter after a launch.
fn count(program: &Program, blocks: u32, multiprocessors: u32, start: Start) -> Result<u32> {
    let (mut counter, mut data, args) = ([0; 4], vec![0; 1 << 17], [1 << 40, 2 << 40]);
    let launch =
        Launch { multiprocessors, start, step_limit: STEP_LIMIT, ..Launch::new([blocks, 1, 1], &args) };
    let mut memory = [(args[0], &mut counter[..]), (args[1], &mut data[..])];
    tegula_emu::launch(
        program,
        &program.kernels[0],
        &mut Globals::new(program),
        launch,
        &mut memory,
        &mut vec![],
    )?;
    Ok(u32::from_le_bytes(counter))
}

fn product(b: &mut Builder, data: Value, side: usize) -> Result {
    let data = b.assume(data, Assumption::div_by(16))?;
    let tensor = b.make_tensor_view(data, [256, 256], [256, 1])?;
    let view = b.make_partition_view(tensor, &[side, side])?;
    let (zero, one, two, acc) = (b.scalar(0)?, b.scalar(1)?, b.scalar(2)?, b.splat(&[side, side], 0f32)?);
    let [acc] = b.for_loop(zero, two, one, [acc], |b, k, [acc]| {
        let (lhs, rhs) = (b.load_view(view, &[zero, k])?, b.load_view(view, &[k, zero])?);
        Ok([b.mmaf(lhs, rhs, acc)?])
    })?;
    let halves = b.ftof(acc, F16)?;
    b.store_view(halves, view, &[one, one]).map(drop)
}

fn scratch(b: &mut Builder, elements: u64) -> Result {
    let (own, one) = (b.alloca(F32, elements)?, b.scalar(1f32)?);
    b.store_ptr(own, one).map(drop)
}

#[test]
fn a_wait_for_a_block_that_cannot_start_is_reported() {
    let program = waiting_kernel(Arch::Sm80, None, |_, _| Ok(()), true);
    assert_eq!(count(&program, 64, 2, Start::InOrder), Ok(64));
    let error = count(&program, 65, 2, Start::InOrder).unwrap_err().to_string();
    assert!(error.contains("a wait for a block that cannot start"), "{error}");
}

#[test]
fn blocks_that_wait_get_their_occupancy() {
    let works: [fn(&mut Builder, Value) -> Result; 3] =
        [|b, data| product(b, data, 128), |b, data| product(b, data, 64), |b, _| scratch(b, 1 << 14)];
    for (arch, work) in [Arch::Sm90, Arch::Sm86].into_iter().flat_map(|arch| works.map(|work| (arch, work))) {
        for occupancy in [2, 3, 8] {
            let program = waiting_kernel(arch, Some(occupancy.into()), work, true);
            let kernel = &program.kernels[0];
            assert!(kernel.max_registers.is_some() || kernel.min_blocks_per_sm == Some(occupancy));
            assert_eq!(
                count(&program, occupancy, 1, Start::InOrder),
                Ok(occupancy),
                "{arch}, occupancy {occupancy}"
            );
        }
    }
}

#[test]
fn no_block_waits_for_global_scratch() {
    let works: [fn(&mut Builder, Value) -> Result; 2] =
        [|b, _| scratch(b, 1 << 13), |b, _| scratch(b, 1 << 18)];
    for work in works {
        let program = waiting_kernel(Arch::Sm90, None, work, false);
        assert_eq!(count(&program, 600, 132, Start::LastFirst), Ok(600));
    }
}

#[test]
fn pools_have_a_slot_for_each_block_that_fits() {
    let works: [fn(&mut Builder, Value) -> Result; 3] =
        [|b, data| product(b, data, 32), |b, _| scratch(b, 16), |b, _| scratch(b, 2048)];
    for work in works {
        let program = waiting_kernel(Arch::Sm90, None, work, false);
        let each = program.target.multiprocessors;
        let [flags, slots] = [0, 1].map(|at| program.globals[at].size);
        assert!(
            flags / 32 >= u64::from(each.most * each.blocks_with(program.kernels[0].launch.shared_bytes))
        );
        assert!(slots <= 16 << 20, "{slots} bytes");
    }
}
