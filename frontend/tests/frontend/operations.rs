//! Operations on tiles and on memory.

use tegula::frontend::prelude::*;
use tegula::frontend::{
    Ptr, f4e2m1, f8e8m0, launch_dependents, mma_scaled, scratch, table, wait_for_prerequisites,
};
use tegula::runtime::{DType, Device};

use crate::{assert_error, each_device, jit, output};

#[kernel]
fn fill<E: Elem, S: Shape>(out: &mut Out<E, S>, make: impl Fn() -> Tile<E, S>) {
    out.store(make());
}

/// The elements of a tile that is made from nothing.
#[track_caller]
fn elements<E, S: Shape + Default>(make: impl Fn() -> Tile<E, S> + Copy + 'static) -> Vec<E>
where
    E: Elem + tegula::runtime::HostElement + PartialEq + std::fmt::Debug,
{
    output(S::default().as_slice(), E::from_raw(0), |out| fill(partition(out, S::default()), make))
}

#[test]
fn arithmetic_follows_the_element_type() {
    assert_eq!(elements(|| (Tile::<i32, _>::iota(S1::<4>) - 2) >> 1), [-1, -1, 0, 0]);
    assert_eq!(elements(|| (Tile::<u8, _>::iota(S1::<4>) - 2) >> 1), [127, 127, 0, 0]);
    assert_eq!(
        elements(|| (7 - Tile::<i64, _>::iota(S1::<4>)).div_ceil(3) ^ !Scalar::new(0)),
        [-4, -3, -3, -3]
    );
    assert_eq!(
        elements(|| Tile::<u32, _>::iota(S1::<2>).max(1).mul_high(u32::MAX).cast::<bool>()),
        [false; 2]
    );
    assert_eq!(
        elements(|| 0.1 * Tile::<f64, _>::from_slice(S1::<2>, &[1, -3]).abs().powi(2)),
        [0.1, 0.1 * 9.0]
    );
    assert_eq!(
        elements(|| Tile::<f32, _>::full(S1::<1>, 1e10).cast::<i16>().with(Attr::Saturating)),
        [i16::MAX]
    );
    assert_eq!(
        elements(|| (Tile::<f32, _>::full(S1::<1>, 1) + 1e-9).with(Rounding::PositiveInf).bitcast::<u32>()),
        [0x3f80_0001]
    );
    assert_eq!(
        elements(|| Tile::<i32, _>::iota(S1::<4>).lt(2).select::<f32>(1.5, Scalar::new(-1))),
        [1.5, 1.5, -1.0, -1.0]
    );
}

#[test]
fn elements_move() {
    let matrix = || Tile::<i32, _>::iota(S2::<2, 4>);
    assert_eq!(elements(move || matrix().transpose()), [0, 4, 1, 5, 2, 6, 3, 7]);
    assert_eq!(elements(move || matrix().extract(S2::<2, 2>, [0, 1])), [2, 3, 6, 7]);
    assert_eq!(
        elements(move || matrix().insert(Tile::<_, S2<1, 2>>::zeros(), [1, 1])),
        [0, 1, 2, 3, 4, 5, 0, 0]
    );
    assert_eq!(
        elements(move || matrix().sum::<1>().concat(matrix().maximum::<1>(), 1, S2::<2, 2>)),
        [6, 3, 22, 7]
    );
    assert_eq!(
        elements(|| Tile::<u16, _>::full(S1::<1>, 0x7321)
            .pack(S1::<2>)
            .unpack::<f4e2m1, _>(S1::<4>)
            .cast::<f32>()),
        [0.5, 1.0, 1.5, 6.0]
    );
}

#[test]
fn closures_are_the_bodies_of_reductions_and_scans() {
    #[device]
    fn argmax() -> Tile<i32, S1<1>> {
        let values = Tile::<f32, _>::from_slice(S1::<4>, &[1.0, 7.0, 7.0, -2.0]);
        let better = |(x, i): (Scalar<f32>, Scalar<i32>), (y, j): (Scalar<f32>, Scalar<i32>)| {
            if x > y || (x == y && i < j) { (x, i) } else { (y, j) }
        };
        values.reduce_with::<0, _, _, _>(Tile::iota(S1), (f32::NEG_INFINITY, i32::MAX), better).1
    }
    assert_eq!(elements(argmax), [1]);
    let numbers = || Tile::<i32, _>::iota(S1::<4>) + 1;
    assert_eq!(elements(move || numbers().reduce::<0, _>(0, |x, y| x | y)), [7]);
    assert_eq!(elements(move || numbers().scan_reverse::<0, _>(0, |sum, x| sum + x)), [10, 9, 7, 4]);
    let recurrence =
        move || numbers().scan_with::<0, _, _, _>(numbers(), (1, 0), |(a, x), (b, y)| (a * b, x * b + y)).1;
    assert_eq!(elements(recurrence), [1, 4, 15, 64]);
}

#[test]
fn a_product_scan_has_the_identity_one() {
    let products = || (Tile::<i32, _>::iota(S1::<4>) + 1).cumprod::<0>();
    let custom = || Tile::<i32, _>::full(S1::<4>, 2).scan::<0, _>(1, |product, x| product * x);
    assert_eq!((elements(products), elements(custom)), (vec![1, 2, 6, 24], vec![2, 4, 8, 16]));
    let mut out = Device::cpu().zeros(DType::I32, &[4]).unwrap();
    assert!(
        fill(partition(&mut out, S1), products)
            .trace()
            .unwrap()
            .module
            .to_string()
            .contains("identities=[1 : i32]")
    );
    assert!(
        fill(partition(&mut out, S1), custom)
            .trace()
            .unwrap()
            .module
            .to_string()
            .contains("identities=[1 : i32]")
    );
}

#[test]
fn products_take_mixed_signs_and_scales() {
    assert_eq!(
        elements(|| mma(
            Tile::<u8, _>::full(S2::<1, 4>, 200),
            Tile::<i8, _>::full(S2::<4, 2>, -1),
            Tile::<i32, _>::zeros()
        )),
        [-800; 2]
    );
    let scaled = || {
        let left = (Tile::<f8e4m3, _>::full(S2::<1, 32>, 1.5), Tile::<f8e8m0, _>::full(S2::<1, 1>, 4));
        mma_scaled(left, (Tile::full(S2::<32, 1>, 2), Tile::full(S2::<1, 1>, 0.5)), Tile::zeros())
    };
    let device = Device::cpu_checked();
    let mut out = device.zeros(DType::F32, &[1, 1]).unwrap();
    fill(partition(&mut out, S2), scaled).launch(&jit(&device)).unwrap();
    assert_eq!(out.to_vec::<f32>().unwrap(), [192.0]);
}

#[test]
fn views_pad_transpose_overlap_and_gather() {
    #[kernel]
    fn read(out: &mut Out<f32, S2<2, 2>>, x: &Tensor<f32, 2>, how: &str) {
        let (tiles, pair) =
            (x.tiles(out.shape()), |a: i32, b: i32| Tile::<i32, _>::from_slice(S1::<2>, &[a, b]));
        out.store(match how {
            "padded" => tiles.padded(Padding::PosInf).latency(3).allow_tma(false).load([1, 1]),
            "transposed" => tiles.dim_map([1, 0]).load([0, 1]),
            "overlapping" => tiles.stepped([1, 1]).load([1, 1]),
            "rows" => tiles.gather(0, pair(2, 0), [0, 1]),
            _ => x.gather([pair(2, -1).column().broadcast(S2), pair(0, 2).broadcast(S2)], -5),
        });
    }
    each_device(|device, jit| {
        let x = device.tensor(&[3, 3], &[1f32, 2., 3., 4., 5., 6., 7., 8., 9.]).unwrap();
        let (mut out, infinity) = (device.zeros(DType::F32, &[2, 2]).unwrap(), f32::INFINITY);
        for (how, expected) in [
            ("padded", [9., infinity, infinity, infinity]),
            ("transposed", [7., 0., 8., 0.]),
            ("overlapping", [5., 6., 8., 9.]),
            ("rows", [8., 9., 2., 3.]),
            ("elements", [7., 9., -5., -5.]),
        ] {
            read(partition(&mut out, S2), &x, how).launch(jit).unwrap();
            assert_eq!(out.to_vec::<f32>().unwrap(), expected, "{how}");
        }
    });
}

#[test]
fn atomics_are_safe_from_every_block() {
    #[kernel]
    fn histogram(bins: &mut TensorMut<u32, 1>) {
        let values = (Tile::<i32, _>::iota(S1::<8>) + block_id()[0]) % 5;
        bins.at([values]).masked(values != 1).combine(AtomicMode::Add, 1);
        bins.tiles_mut(S1::<1>).combine(
            AtomicMode::Max,
            [1],
            Tile::full(S1, u32::MAX - 5) + block_count()[0].cast(),
        );
    }
    assert_eq!(output(&[4], 0u32, |bins| histogram(bins).grid([5, 1, 1])), [8, u32::MAX, 8, 8]);
}

#[test]
fn a_lock_orders_plain_stores() {
    #[kernel]
    fn count(lock: &mut TensorMut<i32, 1>, total: &mut TensorMut<i32, 1>) {
        let (word, tiles) = (lock.at([Scalar::<i32>::new(0)]), total.tiles_mut(S1::<64>));
        while word.ordered(MemoryOrder::Acquire, MemoryScope::Device).compare_exchange(0, 1) != 0 {}
        unsafe { tiles.store([0], tiles.load([0]) + Tile::iota(S1)) };
        word.ordered(MemoryOrder::Release, MemoryScope::Device).store(0);
    }
    each_device(|device, jit| {
        let (mut lock, mut total) =
            (device.zeros(DType::I32, &[1]).unwrap(), device.zeros(DType::I32, &[3]).unwrap());
        count(&mut lock, &mut total).grid([2, 3, 1]).launch(jit).unwrap();
        assert_eq!(total.to_vec::<i32>().unwrap(), [0, 6, 12]);
    });
}

#[test]
fn pointers_tables_and_the_builder_are_in_reach() {
    let reversed = || {
        wait_for_prerequisites();
        let positions = Tile::<i32, _>::iota(S1::<4>);
        let memory = Tile::<Ptr<i32>, _>::from_address(scratch::<i32>(4).broadcast(S1::<4>).address());
        unsafe { memory.offset(positions).places().scatter(table(&[10, 20, 30]).gather([positions], -1)) };
        launch_dependents();
        let loaded = unsafe { memory.offset(3 - positions).places() }.load(0);
        unsafe {
            Tile::<i32, _>::from_builder(S1::<4>, (loaded, positions), |b, values| {
                b.addi(values[0], values[1])
            })
        }
    };
    assert_eq!(elements(reversed), [-1, 31, 22, 13]);
}

#[test]
fn kernels_print_and_assert() {
    #[kernel]
    fn report(n: Scalar<i32>) {
        printf("%d: %.1f\n", (n, Tile::<i32, _>::iota(S2::<2, 2>).cast::<f16>() / 2));
        assert(n < 3, "too many");
    }
    each_device(|device, jit| {
        let (result, text) = device.capture_output(|| report(-2).grid([1; 3]).launch(jit));
        assert_eq!((result, text.as_str()), (Ok(()), "-2: [[0.0, 0.5], [1.0, 1.5]]\n"));
        assert_error(
            device.capture_output(|| report(3).grid([1; 3]).launch(jit)).0,
            "too many",
            "assert(n < 3",
        );
    });
}

#[test]
fn shapes_chosen_late_are_checked_at_their_line() {
    let mut out = Device::cpu().zeros(DType::F32, &[4]).unwrap();
    let mut traced = |make: fn() -> Tile<f32, Dyn<1>>| fill(partition(&mut out, Dyn([4])), make).trace();
    assert_error(traced(|| Tile::full(Dyn([4]), 1) + Tile::full(Dyn([8]), 2)), "addf", "Dyn([8])");
    assert_error(traced(|| Tile::full(Dyn([3]), 1)), "power", "Dyn([3])");
    assert_error(traced(|| Tile::full(Dyn([4]), 1).sin().with(Attr::FastAcc)), "does not take", "FastAcc");
    assert_error(traced(|| Tile::full(Dyn([4]), 1).pin(&"(8,1)".parse().unwrap())), "8 threads", "pin(");
}
