//! Argmax, sorting, random numbers and `erf`.

use tegula::frontend::prelude::*;
use tegula::runtime::{DType, Device};

use crate::{assert_error, each_device, output};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

#[test]
fn argmax_and_argmin_take_the_first_of_equals_and_any_nan() {
    #[kernel]
    fn extremes(out: &mut Out<i32, S2<4, 2>>, values: [f32; 16]) {
        let x = Tile::<f32, _>::from_slice(S2::<4, 4>, &values);
        out.store(x.argmax::<1>().concat(x.transpose().argmin::<0>().transpose(), 1, S2));
    }
    let values = [1., 7., 7., 1., -INF, -INF, -INF, -INF, 9., NAN, NAN, -9., INF, INF, INF, 0.];
    assert_eq!(output(&[4, 2], 0, |out| extremes(partition(out, S2), values)), [1, 0, 0, 0, 1, 1, 0, 3]);
}

#[test]
fn sorting_is_stable_along_any_axis() {
    #[kernel]
    fn sorted(out: &mut Out<i32, S3<2, 32, 2>>, values: Vec<f32>, descending: bool) {
        let x = Tile::<f32, _>::from_slice(S3::<2, 32, 2>, &values);
        let (x, from) = if descending { x.sort_descending::<1>() } else { x.sort::<1>() };
        out.store(x.min(99).max(-99).cast::<i32>() * 100 + from);
    }
    let value =
        |at: usize| [NAN, INF, -INF].get(at * at % 23).copied().unwrap_or((at * 37 % 11) as f32 - 5.0);
    for descending in [false, true] {
        let found = output(&[2, 32, 2], 0, |out| {
            sorted(partition(out, S3), (0..128).map(value).collect(), descending)
        });
        for start in [0, 1, 64, 65] {
            let mut line: Vec<_> = (0..32).map(|at| (value(start + 2 * at), at as i32)).collect();
            line.sort_by(|a, b| if descending { b.0.total_cmp(&a.0) } else { a.0.total_cmp(&b.0) });
            let expected = line
                .iter()
                .map(|&(x, from)| if x.is_nan() { 99 } else { x.clamp(-99., 99.) as i32 } * 100 + from);
            assert!(found[start..].iter().step_by(2).take(32).copied().eq(expected), "{start}: {found:?}");
        }
    }
}

#[test]
fn top_k_is_the_start_of_the_descending_order() {
    #[kernel]
    fn greatest(out: &mut Out<u32, Dyn<2>>) {
        let (values, from) = (Tile::<u32, _>::iota(Dyn([2, 64])) * 37 % 29).top_k(1, out.shape());
        out.store(values * 100 + from.cast::<u32>());
    }
    for k in [1, 4, 64] {
        let found = output(&[2, k], 0u32, |out| greatest(partition(out, Dyn([2, k]))));
        for (row, found) in found.chunks(k).enumerate() {
            let mut line: Vec<_> = (0..64).map(|at| ((row as u32 * 64 + at) * 37 % 29, at)).collect();
            line.sort_by_key(|pair| std::cmp::Reverse(pair.0));
            assert!(line.iter().take(k).map(|(value, from)| value * 100 + from).eq(found.iter().copied()));
        }
    }
    let mut out = Device::cpu().zeros(DType::U32, &[2, 128]).unwrap();
    assert_error(greatest(partition(&mut out, Dyn([2, 128]))).trace(), "cannot be cut to [2, 128]", "top_k");
}

#[test]
fn philox_gives_its_published_first_block() {
    #[kernel]
    fn block(out: &mut Out<u32, S1<4>>, seed: Scalar<u64>) {
        let [a, b, c, d] = random::philox(seed, Tile::<i32, _>::iota(S1::<1>));
        out.store(a.concat(b, 0, S1::<2>).concat(c.concat(d, 0, S1), 0, S1));
    }
    assert_eq!(
        output(&[4], 0u32, |out| block(partition(out, S1), 0)),
        [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]
    );
}

#[test]
fn random_numbers_have_their_moments_and_depend_on_all_of_the_seed() {
    #[kernel]
    fn draw(out: &mut Out<f32, S1<512>>, seed: Scalar<u64>, normal: bool) {
        let counters = Tile::<i32, _>::iota(S1::<512>) + out.index::<1>()[0] * 512;
        out.store(if normal { random::normal(seed, counters) } else { random::uniform(seed, counters) });
    }
    each_device(|device, jit| {
        let mut out = device.zeros(DType::F32, &[4096]).unwrap();
        let mut sample = |seed: u64, normal| {
            draw(partition(&mut out, S1), seed, normal).launch(jit).unwrap();
            out.download().unwrap().to_f64()
        };
        let moment = |sample: &[f64], power| sample.iter().map(|x| x.powi(power)).sum::<f64>() / 4096.0;
        let (uniform, normal) = (sample(1, false), sample(1, true));
        assert!(uniform.iter().all(|&x| x > 0.0 && x < 1.0));
        // Each bound is about four standard errors.
        assert!((moment(&uniform, 1) - 0.5).abs() < 0.02 && (moment(&uniform, 2) - 1.0 / 3.0).abs() < 0.02);
        assert!(moment(&normal, 1).abs() < 0.07 && (moment(&normal, 2) - 1.0).abs() < 0.09);
        assert!(sample(1, false) == uniform && sample(1 + (1 << 32), false) != uniform);
    });
}

#[test]
fn erf_is_within_two_units_in_the_last_place() {
    #[kernel]
    fn erf<E: Float>(out: &mut Out<E, S1<256>>) {
        out.store(out.load().erf());
    }
    let specials = [0.0, 1e-30, -1e-300, 1.0, 4.0, 6.0, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let doubles: Vec<_> = (0..2000).map(|at| f64::from(at) / 157.0 - 6.3).chain(specials).collect();
    let singles: Vec<_> = doubles.iter().map(|&x| x as f32).collect();
    each_device(|device, jit| {
        let (mut wide, mut narrow) =
            (device.tensor(&[2010], &doubles).unwrap(), device.tensor(&[2010], &singles).unwrap());
        erf::<f64>(partition(&mut wide, S1)).launch(jit).unwrap();
        erf::<f32>(partition(&mut narrow, S1)).launch(jit).unwrap();
        for (&x, found) in doubles.iter().zip(wide.to_vec::<f64>().unwrap()) {
            let is_close = found.to_bits().abs_diff(libm::erf(x).to_bits()) <= 2;
            assert!(if x.is_nan() { found.is_nan() } else { is_close }, "erf({x}) is not {found}");
        }
        for (&x, found) in singles.iter().zip(narrow.to_vec::<f32>().unwrap()) {
            let is_close = found.to_bits().abs_diff((libm::erf(x.into()) as f32).to_bits()) <= 1;
            assert!(if x.is_nan() { found.is_nan() } else { is_close }, "erf({x}) is not {found}");
        }
    });
}

#[test]
fn host_numbers_become_what_a_cast_gives() {
    #[kernel]
    fn three_ways(out: &mut Out<f8e4m3, S1<4>>, passed: Scalar<f8e4m3>, value: f32) {
        let way = Tile::<i32, _>::iota(S1::<4>);
        let cast = Tile::<f32, _>::full(S1::<4>, value).cast::<f8e4m3>();
        out.store(way.eq(0).select(passed, way.eq(1).select::<f8e4m3>(value, cast)));
    }
    each_device(|device, jit| {
        let mut out = device.zeros(DType::F8E4M3, &[4]).unwrap();
        for (value, expected) in [(1000.0, 448.0), (-INF, -448.0), (0.3, 0.3125)] {
            three_ways(partition(&mut out, S1), value, value).launch(jit).unwrap();
            assert_eq!(out.download().unwrap().to_f64(), [expected; 4]);
        }
    });
}

#[test]
fn half_s_types_are_the_kernel_s_own() {
    #[kernel]
    fn scale(out: &mut Out<bf16, S1<2>>, factor: Scalar<bf16>) {
        out.store(out.load() * factor + bf16::ONE);
    }
    let three = tegula::runtime::half::bf16::from_f32(3.0);
    assert_eq!(output(&[2], three, |out| scale(partition(out, S1), three)), [bf16::from_f32(10.0); 2]);
}
