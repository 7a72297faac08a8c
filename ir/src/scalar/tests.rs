use super::Float::*;
use super::Rounding::*;
use super::{Float, Int, Rounding};

/// Bit patterns of every kind; every other one is close to the one before it, so that sums cancel.
fn patterns(format: Float, count: usize) -> Vec<u64> {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut all = vec![0, 1, format.largest(false), format.infinity(true), format.nan(), format.zero(true)];
    for i in 0..count {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let fresh = state >> (64 - format.bits());
        all.push(if i % 2 == 0 {
            fresh
        } else {
            format.neg(all[all.len() - 1]) ^ (fresh >> (state % 61 + 3))
        });
    }
    all
}

#[test]
fn formats_have_their_published_ranges() {
    let ranges = [
        (F16, 65504.0, 2f64.powi(-24)),
        (E4M3, 448.0, 2f64.powi(-9)),
        (E5M2, 57344.0, 2f64.powi(-16)),
        (E5M3, 114688.0, 2f64.powi(-17)),
        (E8M0, 2f64.powi(127), 2f64.powi(-126)),
        (E2M1, 6.0, 0.5),
    ];
    for (format, largest, code_one) in ranges {
        assert_eq!((format.to_f64(format.largest(false)), format.to_f64(1)), (largest, code_one));
    }
    assert_eq!(E8M0.to_f64(0), 2f64.powi(-127));
    assert_eq!((F32.nan(), F16.nan(), TF32.nan(), E4M3.nan()), (0x7fff_ffff, 0x7fff, 0x7fff_e000, 0x7f));
}

#[test]
fn every_gap_of_a_narrow_format_rounds_as_each_mode_says() {
    for format in [F16, BF16, E4M3, E5M2, E5M3, E2M1] {
        for low in 0..format.largest(false) {
            let (a, b) = (format.to_f64(low), format.to_f64(low + 1));
            let middle = (a + b) / 2.0;
            let round = |x: f64, mode| format.convert(F64, x.to_bits(), mode);
            assert_eq!([NearestEven, Zero, Up].map(|mode| round(a, mode)), [low; 3]);
            assert_eq!(round(middle, NearestEven), low + (low & 1));
            assert_eq!(round(middle, NearestAway), low + 1);
            assert_eq!(round(middle.next_down(), NearestAway), low);
            assert_eq!(round(middle.next_up(), NearestEven), low + 1);
            assert_eq!((round(a.next_up(), Up), round(b.next_down(), Down)), (low + 1, low));
            if format.sign_bit() != 0 {
                assert_eq!(
                    (round(-middle, Up), round(-middle, Down)),
                    (format.neg(low), format.neg(low + 1))
                );
            }
        }
    }
}

#[test]
fn overflow_follows_the_mode_or_saturates() {
    let huge = 1e300f64.to_bits();
    assert_eq!(F16.convert(F64, huge, NearestEven), 0x7c00);
    assert_eq!(F16.convert(F64, huge, Zero), 0x7bff);
    assert_eq!(F16.convert(F64, F64.neg(huge), Up), 0xfbff);
    assert_eq!(E4M3.convert(F64, huge, NearestEven), E4M3.nan());
    assert_eq!(E4M3.convert_saturating(F32, F32.infinity(true), NearestEven), 0xfe);
    assert_eq!(E5M2.convert_saturating(F64, huge, NearestEven), 0x7b);
    assert_eq!(E5M2.convert_saturating(F32, F32.nan(), NearestEven), 0x7f);
    let scale = |x: f64, mode| E8M0.convert(F64, x.to_bits(), mode);
    assert_eq!([scale(3.0, Zero), scale(3.0, Up), scale(0.0, Up), scale(1e-50, Zero)], [128, 129, 0, 0]);
}

/// The exact path must bracket the host's nearest-even result with neighbouring values.
#[test]
fn directed_modes_bracket_the_nearest_result() {
    type Operation = fn(Float, &[u64], Rounding) -> u64;
    let operations: [Operation; 5] = [
        |f, x, mode| f.add(x[0], x[1], mode),
        |f, x, mode| f.mul(x[0], x[1], mode),
        |f, x, mode| f.div(x[0], x[1], mode),
        |f, x, mode| f.sqrt(x[0], mode),
        |f, x, mode| f.fma(x[0], x[2], f.neg(f.mul(x[1], f.neg(x[2]), Zero)), mode),
    ];
    for format in [F64, F32, F16, BF16] {
        for x in patterns(format, 20_000).windows(3) {
            for operation in operations {
                let [nearest, away, down, up, zero] =
                    [NearestEven, NearestAway, Down, Up, Zero].map(|mode| operation(format, x, mode));
                assert!(nearest == down || nearest == up, "{format:?} {x:x?}");
                assert!(away == nearest || (nearest & 1 == 0 && away == nearest + 1), "{format:?} {x:x?}");
                assert!(format.abs(down).abs_diff(format.abs(up)) <= 1, "{format:?} {x:x?}");
                assert!(format.compare(down, up).is_none_or(|order| order.is_le()));
                assert_eq!(format.abs(zero), format.abs(down).min(format.abs(up)));
            }
        }
    }
}

#[test]
fn inexact_results_differ_by_direction() {
    let [one, two, three, tiny] = [1.0, 2.0, 3.0, 1e-300].map(f64::to_bits);
    assert_eq!((F64.add(one, tiny, Up), F64.sub(one, tiny, Zero)), (one + 1, one - 1));
    assert_eq!(F64.div(one, three, Up), F64.div(one, three, Down) + 1);
    assert_eq!(F64.sqrt(two, Down) + 1, std::f64::consts::SQRT_2.to_bits());
    assert_eq!((F64.mul(tiny, tiny, Up), F64.sub(one, one, Down)), (1, F64.zero(true)));
    // 2049 + 2^-24 is just above a tie in f16, which an f32 in between would lose.
    assert_eq!(F16.to_f64(F16.fma(F16.from_f64(683.0), F16.from_f64(3.0), 1, NearestEven)), 2050.0);
}

#[test]
fn conversions_with_integers_match_the_host() {
    for bits in patterns(F64, 5_000) {
        assert_eq!(F32.from_int(Int::I64, bits, true, NearestEven), (bits as i64 as f32).to_bits().into());
        assert_eq!(F64.from_int(Int::I64, bits, false, NearestEven), (bits as f64).to_bits());
    }
    for bits in patterns(F32, 20_000) {
        let x = f32::from_bits(bits as u32);
        assert_eq!(F32.to_int(bits, Int::I32, true, Zero), u64::from(x as i32 as u32));
        assert_eq!(F32.to_int(bits, Int::I64, false, NearestEven), x.round_ties_even() as u64);
        assert_eq!(F32.round_to_integer(bits, Down), F32.from_f64(x.floor().into()));
    }
}

#[test]
fn extremes_order_zeros_and_handle_nan() {
    let (zero, minus_zero, nan) = (F32.zero(false), F32.zero(true), 0xffc0_0001);
    assert_eq!((F32.min(zero, minus_zero, false), F32.max(minus_zero, zero, false)), (minus_zero, zero));
    assert_eq!((F32.max(nan, 5, false), F32.max(nan, 5, true)), (5, F32.nan()));
    assert_eq!((F32.flush(0x8000_0005), F32.flush(0x0080_0000)), (minus_zero, 0x0080_0000));
}

#[test]
fn integers_wrap_and_round_by_width() {
    let minus_seven = Int::I8.neg(7);
    let quotients =
        [Zero, Down, Up].map(|mode| Int::I8.div(minus_seven, 2, true, mode).map(|q| Int::I8.signed(q)));
    assert_eq!(quotients, [Some(-3), Some(-4), Some(-3)]);
    assert_eq!((Int::I8.rem(minus_seven, 3, true), Int::I8.rem(1, 0, true)), (Some(0xff), None));
    assert_eq!(Int::I64.mul_high(u64::MAX, u64::MAX, false), u64::MAX - 1);
    assert_eq!(Int::I64.mul_high(u64::MAX, 5, true), u64::MAX);
    assert_eq!(
        (Int::I16.shr(0x8000, 99, true), Int::I16.shr(0x8000, 15, false), Int::I16.shl(1, 16)),
        (0xffff, 1, 0)
    );
    assert_eq!((Int::I1.signed(1), Int::I8.abs(0x80)), (-1, 0x80));
}
