//! What makes a new variant of a kernel, compiling ahead of time, and tuning.

use std::time::Duration;

use tegula::frontend::prelude::*;
use tegula::runtime::{Autotuner, DType, Device, Error, Jit, Overrides, Tensor as Buffer, precompile};

use crate::{assert_error, each_device, jit};

#[device]
fn product<const M: usize>(c: &mut Out<f32, S2<M, 16>>, a: &Tensor<f32, 2>, b: &Tensor<f32, 2>) {
    let (a, b, [i, j]) = (a.tiles(S2::<M, 16>), b.tiles(S2::<16, 16>), c.index());
    let mut acc = Tile::<f32, _>::zeros();
    for k in 0..a.count(1) {
        acc = mma(a.load([i, k]), b.load([k, j]), acc);
    }
    c.store(acc);
}

#[kernel]
fn plain<const M: usize>(c: &mut Out<f32, S2<M, 16>>, a: &Tensor<f32, 2>, b: &Tensor<f32, 2>) {
    product(c, a, b);
}

#[kernel(shapes(c = [m, n], a = [m, k], b = [k, n]), dynamic(m))]
fn described(c: &mut Out<f32, S2<16, 16>>, a: &Tensor<f32, 2>, b: &Tensor<f32, 2>) {
    product(c, a, b);
}

/// `c`, `a` and `b`, the last two of ones.
fn operands(device: &Device, [m, n, k]: [usize; 3]) -> [Buffer; 3] {
    [([m, n], 0), ([m, k], 1), ([k, n], 1)]
        .map(|(shape, value)| device.full(DType::F32, &shape, value).unwrap())
}

fn assert_all(tensor: &Buffer, value: usize) {
    assert!(tensor.to_vec::<f32>().unwrap().iter().all(|&element| element == value as f32));
}

#[test]
fn extents_that_are_equal_by_chance_make_no_variant() {
    let jit = jit(&Device::cpu_checked());
    for sizes in [[32, 48, 64], [64, 48, 64], [48, 48, 48], [32, 64, 32]] {
        let [mut c, a, b] = operands(jit.device(), sizes);
        assert!(
            !plain::<16>(partition(&mut c, S2), &a, &b)
                .trace()
                .unwrap()
                .module
                .to_string()
                .contains("assert")
        );
        plain::<16>(partition(&mut c, S2), &a, &b).launch(&jit).unwrap();
        assert_all(&c, sizes[2]);
    }
    assert_eq!(jit.stats().compiles, 1);
}

#[test]
fn a_variant_without_checks_is_never_given_extents_that_need_them() {
    each_device(|device, jit| {
        let ([mut c, a, b], [_, _, short]) = (operands(device, [32, 32, 64]), operands(device, [32, 32, 32]));
        for _ in 0..2 {
            plain::<16>(partition(&mut c, S2), &a, &b).launch(jit).unwrap();
            let outside =
                device.capture_output(|| plain::<16>(partition(&mut c, S2), &a, &short).launch(jit)).0;
            assert_error(outside, "axis 0 is out of bounds", "b.load");
        }
    });
}

#[test]
fn a_dynamic_axis_makes_no_variant() {
    each_device(|device, jit| {
        for rows in [1, 7, 16, 32, 34] {
            let [mut c, a, b] = operands(device, [rows, 32, 32]);
            described(partition(&mut c, S2).grouped(2), &a, &b).launch(jit).unwrap();
            assert_all(&c, 32);
        }
        assert_eq!(jit.stats().compiles, 1);
    });
}

#[test]
fn nor_do_the_strides_and_addresses_that_follow_from_one_or_a_dynamic_scalar() {
    #[kernel(shapes(out = [_, length], x = [_, length]), dynamic(length, shift))]
    fn shifted(out: &mut Out<i32, S2<2, 4>>, x: &Tensor<i32, 2>, shift: Scalar<i32>) {
        out.store(x.load_like(out) + shift);
    }
    let jit = jit(&Device::cpu_checked());
    let x = jit.device().tensor(&[2, 32], &(0..64).collect::<Vec<i32>>()).unwrap();
    for length in 1..17 {
        let mut out = jit.device().zeros(DType::I32, &[2, length]).unwrap();
        shifted(partition(&mut out, S2), View::from(&x).slice(1, length..2 * length), length)
            .launch(&jit)
            .unwrap();
        assert_eq!(out.to_vec::<i32>().unwrap()[length], 32 + 2 * length as i32);
    }
    assert_eq!(jit.stats().compiles, 1);
}

#[test]
fn extents_with_one_name_must_be_equal() {
    let device = Device::cpu();
    let ([mut c, a, _], [_, _, short]) = (operands(&device, [16, 16, 32]), operands(&device, [16, 16, 30]));
    let problem = "argument `b`: its axis 0 is `k`, which is 32 in `a`, but has the extent 30";
    assert_error(described(partition(&mut c, S2), &a, &short).launch(&jit(&device)), problem, "described(");

    #[kernel(shapes(x = [n]))]
    fn wrong_rank(x: &Tensor<f32, 2>) {
        printf("%f", x.get([0, 0]));
    }
    assert_error(wrong_rank(&a).trace(), "`shapes` gives it 1 axes", "wrong_rank(");
}

fn launch_with_rows(rows: usize, [c, a, b]: &mut [Buffer; 3], jit: &Jit) -> Result<(), Error> {
    match rows {
        1 => plain::<1>(partition(c, S2), &*a, &*b).launch(jit),
        64 => plain::<64>(partition(c, S2), &*a, &*b).launch(jit),
        _ => plain::<2>(partition(c, S2), &*a, &*b).max_divisibility(3).launch(jit),
    }
}

#[test]
fn precompiling_runs_nothing_and_leaves_nothing_to_compile() {
    each_device(|device, jit| {
        let mut tensors = operands(device, [2, 16, 16]);
        let mut all = || {
            device.fill(&tensors[1], 2)?;
            [1, 64, 1].iter().try_for_each(|&rows| launch_with_rows(rows, &mut tensors, jit))
        };
        precompile(&mut all).unwrap();
        assert_eq!(jit.stats().compiles, 2);
        all().unwrap();
        assert_eq!(jit.stats().compiles, 2);
        assert_all(&tensors[0], 32);

        device
            .fill(&tensors[0], 0)
            .and_then(|()| precompile(|| launch_with_rows(1, &mut tensors, jit)))
            .unwrap();
        assert_all(&tensors[0], 0);
        let mut graphs = vec![];
        precompile(|| {
            device.capture(|| launch_with_rows(1, &mut tensors, jit)).map(|graph| graphs.push(graph))
        })
        .unwrap();
        assert!(graphs[0].launch().unwrap_err().to_string().contains("capture it again"));
        let error = precompile(|| tensors[0].download().map(drop)).unwrap_err();
        assert!(
            error.to_string().contains("reading a tensor is not possible inside `precompile`"),
            "{error}"
        );
    });
}

#[test]
fn a_kernel_is_tuned_through_its_ordinary_launcher() {
    let jit = jit(&Device::cpu());
    let mut tensors = operands(jit.device(), [64, 16, 16]);
    let mut search = || {
        let mut tuner = Autotuner::new(&jit).with_budget(Duration::from_millis(1)).on_progress(|_| ());
        // The first candidate is slow because it launches many times, and the second is refused.
        let launch =
            |&(rows, times): &_| (0..times).try_for_each(|_| launch_with_rows(rows, &mut tensors, &jit));
        tuner.tune_launch("product", &[(1, 100), (2, 1), (64, 1)], launch).unwrap()
    };
    let (first, again) = (search(), search());
    assert_eq!((first.index, first.trials.len(), again.index, again.trials.len()), (2, 3, 2, 0));
    assert!(first.trials[1].to_string().contains("must be a power of two"));
    assert_eq!(jit.stats().compiles, 2);
    assert_all(&tensors[0], 16);
}

#[test]
fn overrides_make_variants() {
    let jit = jit(&Device::emu(tegula::runtime::Arch::Sm90));
    let [c, a, b] = &mut operands(jit.device(), [16, 16, 16]);
    for warps in [1, 2, 1, 2] {
        let overrides = Overrides::default().with_warps(warps);
        plain(partition(&mut *c, S2::<16, 16>), &*a, &*b).overrides(overrides).launch(&jit).unwrap();
        let compiled = plain(partition(&mut *c, S2::<16, 16>), &*a, &*b)
            .overrides(overrides)
            .compile(tegula::runtime::Arch::Sm75)
            .unwrap();
        assert_eq!(compiled.kernels()[0].threads, 32 * warps);
    }
    assert_eq!(jit.stats().compiles, 2);
    assert_all(c, 16);
}
