//! Validation, specialisation, grids, hints, bounds checks and the cache.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tegula::frontend::prelude::*;
use tegula::frontend::{Launch, cute};
use tegula::runtime::{Arch, DType, Device, Tensor as Buffer};

use crate::{assert_error, each_device, jit, output};

fn zeros(shape: &[usize]) -> Buffer {
    Device::cpu().zeros(DType::F32, shape).unwrap()
}

fn text(launch: Launch) -> String {
    launch.trace().unwrap().module.to_string()
}

/// What the entry may assume divides each of its parameters.
fn divisors(launch: Launch) -> Vec<u64> {
    let kernel = jit(&Device::cpu()).load(&launch.trace().unwrap().module).unwrap().only_kernel().unwrap();
    kernel.parameters().iter().map(|parameter| parameter.divisor()).collect()
}

#[kernel]
fn copy(out: &mut Out<f32, S2<4, 8>>, x: &Tensor<f32, 2>) {
    out.store(x.load_like(out));
}

#[kernel]
fn first(x: &Tensor<f32, 2, S2<64, ANY>>, n: Scalar<i32>) {
    printf("%f", x.tiles(S2::<1, 1>).load([n, Scalar::new(0)]));
}

#[test]
fn arguments_are_validated_at_the_call() {
    let device = Device::cpu();
    let (jit, bytes) = (jit(&device), device.zeros(DType::U8, &[4, 8]).unwrap());
    let (x, mut out) = (zeros(&[4, 8]), zeros(&[8, 8]));
    assert_error(
        copy(partition(&mut out, S2), &bytes).launch(&jit),
        "`x`: expected a tensor of f32",
        "&bytes",
    );
    assert_error(copy(partition(&mut out, S2), &zeros(&[32])).launch(&jit), "rank 2", "[32]");
    assert_error(first(&x, 0).trace(), "an extent of 64 on axis 0", "first(&x");
    assert_error(first(&zeros(&[64, 1]), u32::MAX).trace(), "does not fit", "u32::MAX");
    assert_error(first(&zeros(&[64, 1]), 0).launch(&jit), "call `grid`", "first(");
    assert_error(first(View::from(&x).slice(1, 4..9), 0).trace(), "lies outside", "4..9");
    assert_error(
        copy(partition(&mut out, S2), &x).grid([3, 1, 1]).trace(),
        "need the grid [2, 1, 1]",
        "grid(",
    );
    let mut elsewhere = Device::emu(Arch::Sm80).zeros(DType::F32, &[4, 8]).unwrap();
    assert_error(
        copy(partition(&mut elsewhere, S2), &x).launch(&jit),
        "argument `out`: it was not made on this device",
        "elsewhere",
    );
}

#[test]
fn divisors_land_on_their_own_axes_when_static_and_dynamic_extents_mix() {
    // The pointer, the second extent, the first stride and the scalar.
    assert_eq!(divisors(first(&zeros(&[64, 7]), 6)), [16, 1, 1, 2]);
    let wide = zeros(&[64, 96]);
    assert_eq!(divisors(first(View::from(&wide).slice(1, 2..14), 0)), [8, 4, 16, 16]);
    assert_eq!(divisors(first(&wide, 32).max_divisibility(4)), [4; 4]);
    assert!(text(first(&wide, 0)).contains("tensor_view<64x?xf32, strides=[?,1]>"));
}

#[test]
fn strided_and_ragged_views_are_copied() {
    each_device(|device, jit| {
        let x = device.tensor(&[11, 6], &(0..66).map(|n| n as f32).collect::<Vec<_>>()).unwrap();
        let mut out = device.zeros(DType::F32, &[5, 12]).unwrap();
        let columns = View::from(&x).permute(&[1, 0]).slice(0, 1..6);
        copy(partition(ViewMut::from(&mut out).slice(1, 1..12), S2), columns).launch(jit).unwrap();
        let expected =
            (0..60).map(|at| if at % 12 == 0 { 0 } else { (at % 12 - 1) * 6 + at / 12 + 1 } as f32);
        assert_eq!(out.to_vec::<f32>().unwrap(), expected.collect::<Vec<_>>());
        let (mut empty, nothing) =
            (device.zeros(DType::F32, &[0, 3]).unwrap(), device.zeros(DType::F32, &[0, 3]).unwrap());
        copy(partition(&mut empty, S2), &nothing).launch(jit).unwrap();
    });
}

#[test]
fn each_tile_goes_to_exactly_one_block() {
    #[kernel]
    fn number(out: &mut Out<i32, S3<1, 1, 1>>) {
        out.store(out.load() + block_id()[0]);
    }
    for (shape, rows) in [([2, 5, 3], 1), ([2, 5, 3], 2), ([1, 7, 2], 3), ([3, 1, 2], 8), ([2, 3, 1], 2)] {
        let mut blocks = output(&shape, 0, |out| number(partition(out, S3).grouped(rows)));
        assert!(rows != 3 || blocks[..6] == [0, 3, 1, 4, 2, 5]);
        blocks.sort_unstable();
        assert!(blocks.iter().copied().eq(0..blocks.len() as i32), "{shape:?} by {rows}");
    }
}

#[test]
fn checks_stay_unless_ranges_prove_them() {
    #[kernel]
    fn walk(x: &Tensor<f32, 1>, y: &Tensor<f32, 1>, shift: i32) {
        let (xs, ys) = (x.tiles(S1::<8>), y.tiles(S1::<4>));
        for k in 0..xs.count(0) {
            printf("%f", ys.load([if shift == 0 { k } else { k + shift }]));
        }
    }
    #[kernel]
    fn by_block(x: &Tensor<f32, 1, S1<64>>, offset: i32) {
        printf("%f", x.tiles(S1::<16>).load([block_id()[0] + offset]));
    }
    #[kernel(unchecked_accesses)]
    unsafe fn trusting(x: &Tensor<f32, 1>, n: Scalar<i32>) {
        printf("%f", x.tiles(S1::<8>).load([n]));
    }
    let checks = |launch: Launch| text(launch).matches("assert ").count();
    let (x, shorter) = (zeros(&[64]), zeros(&[20]));
    assert_eq!([checks(walk(&x, &x, 0)), checks(walk(&x, &shorter, 0)), checks(walk(&x, &x, 1))], [0, 1, 1]);
    assert_eq!([4, 5].map(|blocks| checks(by_block(&x, 0).grid([blocks, 1, 1]).const_grid())), [0, 1]);
    assert_eq!([checks(by_block(&x, 0).grid([4, 1, 1])), checks(unsafe { trusting(&x, 1) })], [1, 0]);
    assert_error(by_block(&x, 4).grid([2, 1, 1]).const_grid().trace(), "always out of bounds", "+ offset");
    each_device(|device, jit| {
        let [x, shorter] = [64, 20].map(|length| device.zeros(DType::F32, &[length]).unwrap());
        let result = device.capture_output(|| walk(&x, &shorter, 0).grid([1; 3]).launch(jit)).0;
        assert_error(result, "the tile index on axis 0 is out of bounds", "ys.load");
    });
}

#[test]
fn launch_options_override_the_entry_s_hints_field_by_field() {
    #[kernel(hints(default(occupancy = 2), sm_90(occupancy = 4, num_cta_in_cga = 2)), max_divisibility = 2)]
    fn hinted(_: Scalar<i32>) {}
    let hints = |launch: Launch| {
        let module = launch.trace().unwrap().module;
        let wanted = [
            ("sm_80", "occupancy"),
            ("sm_90", "occupancy"),
            ("sm_90", "num_cta_in_cga"),
            ("sm_80", "num_cta_in_cga"),
        ];
        wanted.map(|(arch, name)| module.entries()[0].hints.get(arch, name))
    };
    assert_eq!(hints(hinted(8)), [Some(2), Some(4), Some(2), None]);
    assert_eq!(hints(hinted(8).occupancy(1).print_ir()), [Some(1), Some(1), Some(2), None]);
    assert_eq!(divisors(hinted(8)), [2]);
}

#[test]
fn a_raw_identifier_names_a_kernel_without_its_prefix() {
    #[kernel]
    fn r#where() {}
    assert_eq!(&*r#where().trace().unwrap().module.entries()[0].name, "where");
}

#[test]
fn a_warm_launch_traces_only_for_a_closure_that_cannot_be_compared() {
    static TRACES: AtomicU32 = AtomicU32::new(0);
    #[kernel]
    fn map<const N: usize>(
        out: &mut Out<f32, S1<N>>,
        a: Scalar<f32>,
        b: f32,
        f: impl Fn(Scalar<f32>) -> Scalar<f32>,
    ) {
        TRACES.fetch_add(1, Relaxed);
        out.store(Tile::full(out.shape(), f(a) + b));
    }
    let device = Device::cpu();
    let (jit, mut out) = (jit(&device), device.zeros(DType::F32, &[4]).unwrap());
    let mut step = |launch: &dyn Fn(&mut Buffer) -> Launch| {
        launch(&mut out).launch(&jit).unwrap();
        (out.to_vec::<f32>().unwrap()[3], TRACES.swap(0, Relaxed), jit.stats().compiles)
    };
    let (double, square) = (|x: Scalar<f32>| x * 2, |x: Scalar<f32>| x * x);
    assert_eq!(step(&|out| map(partition(out, S1::<4>), 3, 0.5, double)), (6.5, 1, 1));
    assert_eq!(step(&|out| map(partition(out, S1::<4>), 4, 0.5, double)), (8.5, 0, 1));
    assert_eq!(step(&|out| map(partition(out, S1::<4>), 4, 1.0, double)), (9.0, 1, 2));
    assert_eq!(step(&|out| map(partition(out, S1::<4>), 4, 1.0, square)), (17.0, 1, 3));
    assert_eq!(step(&|out| map(partition(out, S1::<2>), 4, 1.0, square)), (17.0, 1, 4));
    for (factor, traces, compiles) in [(3f32, 1, 5), (5.0, 1, 6), (3.0, 0, 6)] {
        let owning = move |x| x * factor;
        assert_eq!(step(&|out| map(partition(out, S1::<4>), 1, 0.0, owning)), (factor, traces, compiles));
    }
    // A closure that borrows looks the same whatever it refers to.
    let factor = &*Box::leak(Box::new(std::cell::Cell::new(0f32)));
    let borrowing = move |x| x * factor.get();
    for (value, compiles) in [(7.0, 7), (8.0, 8), (7.0, 8)] {
        factor.set(value);
        assert_eq!(step(&|out| map(partition(out, S1::<4>), 1, 0.0, borrowing)), (value, 1, compiles));
    }
    for (value, traces) in [(7.0, 1), (8.0, 1), (7.0, 0)] {
        factor.set(value);
        assert_eq!(
            step(&|out| map(partition(out, S1::<4>), 1, 0.0, borrowing).keyed(value)),
            (value, traces, 8)
        );
    }
}

#[test]
fn a_small_enum_is_compared_by_its_value() {
    #[derive(Clone, Copy)]
    enum Step {
        Add(u8),
        Double,
    }
    #[kernel]
    fn apply(out: &mut Out<i32, S1<1>>, step: Step) {
        out.store(match step {
            Step::Add(amount) => out.load() + amount,
            Step::Double => out.load() * 2,
        });
    }
    each_device(|device, jit| {
        let mut out = device.zeros(DType::I32, &[1]).unwrap();
        for step in [Step::Add(1), Step::Double, Step::Add(5), Step::Double, Step::Add(1)] {
            apply(partition(&mut out, S1), step).launch(jit).unwrap();
        }
        assert_eq!((out.to_vec::<i32>().unwrap()[0], jit.stats().compiles), (15, 3));
    });
}

#[test]
fn a_tensor_may_be_optional() {
    #[kernel]
    fn linear(out: &mut Out<f32, S1<2>>, bias: Option<&Tensor<f32, 1>>, x: &Tensor<f32, 1>) {
        out.store(bias.map_or(x.load_like(out), |bias| x.load_like(out) + bias.load_like(out)));
    }
    each_device(|device, jit| {
        let [mut out, x, bias] =
            [[0f32, 0.], [1., 2.], [10., 20.]].map(|values| device.tensor(&[2], &values).unwrap());
        linear(partition(&mut out, S1), None, &x).launch(jit).unwrap();
        assert_eq!(out.to_vec::<f32>().unwrap(), [1., 2.]);
        linear(partition(&mut out, S1), Some(&bias), &x).launch(jit).unwrap();
        assert_eq!(out.to_vec::<f32>().unwrap(), [11., 22.]);
        linear(partition(&mut out, S1), View::from(&bias).slice(0, 1..2), &x).launch(jit).unwrap();
        assert_eq!(out.to_vec::<f32>().unwrap(), [21., 2.]);
    });
}

#[test]
fn prepared_launches_chain_and_keep_their_tensors() {
    each_device(|device, jit| {
        let x = device.tensor(&[1, 2], &[1f32, 2.]).unwrap();
        let [mut middle, mut out] = [(); 2].map(|()| device.zeros(DType::F32, &[1, 2]).unwrap());
        let first = copy(partition(&mut middle, S2), &x).prepare(jit).unwrap();
        let second = copy(partition(&mut out, S2), &middle).prepare(jit).unwrap();
        drop(middle);
        for values in [[3f32, 4.], [5., 6.]] {
            x.write(0, &values).unwrap();
            first.launch().and_then(|()| second.launch()).unwrap();
            assert_eq!(out.to_vec::<f32>().unwrap(), values);
        }
    });
}

#[test]
fn a_view_takes_any_strides_that_stay_inside() {
    each_device(|device, jit| {
        let x = device.tensor(&[6], &[0f32, 1., 2., 3., 4., 5.]).unwrap();
        let mut out = device.zeros(DType::F32, &[2, 3]).unwrap();
        copy(partition(&mut out, S2), View::from(&x).strided(1, &[2, 3], &[0, 2])).launch(jit).unwrap();
        assert_eq!(out.to_vec::<f32>().unwrap(), [1., 3., 5., 1., 3., 5.]);
        let raw = unsafe { View::from_raw_parts(x.address(), DType::F32, &[2, 3], &[1, 2]) };
        copy(partition(&mut out, S2), raw).launch(jit).unwrap();
        assert_eq!(out.to_vec::<f32>().unwrap(), [0., 2., 4., 1., 3., 5.]);

        let outside = View::from(&x).strided(2, &[2, 3], &[0, 2]);
        assert_error(copy(partition(&mut out, S2), outside).launch(jit), "is no part of", "outside");
        let huge = View::from(&x).strided(0, &[3, 2], &[usize::MAX / 2 + 1, 1]);
        assert_error(copy(partition(&mut out, S2), huge).launch(jit), "is no part of", "huge");
        let repeats = ViewMut::from(&mut out).strided(0, &[2, 3], &[1, 1]);
        assert_error(copy(partition(repeats, S2), &zeros(&[2, 3])).trace(), "may overlap", "repeats");
        let odd = unsafe { View::from_raw_parts(x.address() + 2, DType::F32, &[1, 1], &[1, 1]) };
        assert_error(copy(partition(&mut out, S2), odd).launch(jit), "not aligned", "odd");
    });
}

#[test]
fn a_pinned_layout_sets_the_threads_with_no_gpu() {
    #[kernel]
    fn pinned(out: &mut Out<f32, S1<512>>, layout: &cute::Layout) {
        out.store((out.load() + 1).pin(layout));
    }
    for (layout, threads) in [("(32,16):(16,1)", ".reqntid 32\n"), ("(256,2):(1,256)", ".reqntid 256\n")] {
        let compiled =
            pinned(partition(&mut zeros(&[512]), S1), &layout.parse().unwrap()).compile(Arch::Sm80).unwrap();
        assert!(compiled.ptx().contains(threads), "{}", compiled.ptx());
    }
}

#[test]
fn a_product_that_waits_for_the_kernel_before_it_keeps_its_pipeline() {
    #[kernel]
    fn product(c: &mut Out<f32, S2<64, 64>>, a: &Tensor<bf16, 2>) {
        tegula::frontend::wait_for_prerequisites();
        tegula::frontend::launch_dependents();
        let (a, [i, j], mut acc) = (a.tiles(S2::<64, 64>), c.index(), Tile::<f32, _>::zeros());
        for k in 0..a.count(1) {
            acc = mma(a.load([i, k]), a.load([k, j]), acc);
        }
        c.store(acc);
    }
    let a = Device::cpu().zeros(DType::BF16, &[256, 256]).unwrap();
    let compiled = product(partition(&mut zeros(&[256, 256]), S2), &a).compile(Arch::Sm90).unwrap();
    let at = |instruction| compiled.ptx().find(instruction).expect(instruction);
    assert!(
        at("griddepcontrol.wait") < at("cp.async.bulk.tensor.2d.shared") && at("griddepcontrol.launch") > 0
    );
}
