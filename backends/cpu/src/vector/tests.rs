//! Every loop against the exact arithmetic, for every type and attribute that the verifier takes.

use std::sync::LazyLock;

use proptest::prelude::*;
use tegula_ir::scalar::Elementwise;
use tegula_ir::{Comparison, Overflow, ScalarType};

use super::{Vectorised, convert, three_operands};
use crate::lanes::{Lanes, Packed};

struct Case {
    text: String,
    types: [ScalarType; 4],
    exact: Elementwise,
    vectorised: Vectorised,
}

/// `op` takes `%a`, `%b` and `%c`. `None` if it is not valid, or has no loop.
fn case([a, b]: [&str; 2], op: String) -> Option<Case> {
    let text = format!(
        "cuda_tile.module @m {{ entry @k(%a: tile<{a}>, %b: tile<{b}>, %c: tile<{b}>) {{ %r = {op}\n return }} }}"
    );
    let module = tegula_ir::parse(&text).ok()?.verify().ok()?;
    let op = module.ops(module.entries()[0].body).next()?;
    let ([a, b, c], exact) = (three_operands(&module, op), Elementwise::of(&module, op)?);
    let types = [a, b, c, module.result(op)].map(|value| module.element(value).storage());
    Some(Case { text, types, exact, vectorised: Vectorised::of(&module, op, exact)? })
}

fn spellings(ty: ScalarType) -> Vec<String> {
    let mut ops = Vec::new();
    let mut add = |names: &str, operands: &str, attributes: &[&str]| {
        for name in names.split(' ') {
            ops.extend(
                attributes.iter().map(|attribute| format!("{name} {operands} {attribute} : tile<{ty}>")),
            );
        }
    };
    let float = [
        "",
        "flush_to_zero",
        "propagate_nan",
        "flush_to_zero propagate_nan",
        "rounding<approx>",
        "rounding<zero>",
    ];
    add("absf negf sqrt rsqrt ceil floor exp exp2 log log2 sin cos tan sinh cosh tanh absi", "%a", &float);
    add("addf subf mulf divf maxf minf andi ori xori mulhii", "%a, %b", &float);
    add("fma", "%a, %b, %c", &float);
    for promise in Overflow::ALL.iter().map(|promise| format!("overflow<{promise}>")) {
        add("addi subi muli shli", "%a, %b", &[&promise]);
        add("negi", "%a", &[&promise]);
    }
    for sign in ["signed", "unsigned"] {
        let rounded = ["negative_inf", "positive_inf"].map(|mode| format!("{sign} rounding<{mode}>"));
        add("divi remi maxi mini shri", "%a, %b", &[sign, &rounded[0], &rounded[1]]);
    }
    for comparison in Comparison::ALL {
        let types = format!(": tile<{ty}> -> tile<i1>");
        ops.extend(["ordered", "unordered"].map(|nan| format!("cmpf {comparison} {nan} %a, %b {types}")));
        ops.extend(["signed", "unsigned"].map(|sign| format!("cmpi {comparison} %a, %b, {sign} {types}")));
    }
    for to in ScalarType::ALL {
        let signed = ["exti", "itof", "ftoi"]
            .map(|name| ["signed", "unsigned"].map(|sign| format!("{name} %a {sign}")));
        let others =
            ["ftof %a", "ftof %a rounding<zero>", "ftoi %a signed saturating", "trunci %a", "bitcast %a"];
        let conversions = signed.as_flattened().iter().map(String::as_str).chain(others);
        ops.extend(conversions.map(|op| format!("{op} : tile<{ty}> -> tile<{to}>")));
    }
    ops
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let mut cases = Vec::new();
    for &ty in ScalarType::ALL {
        let name = &ty.to_string();
        cases.extend(spellings(ty).into_iter().filter_map(|op| case([name, name], op)));
        cases.extend(case(["i1", name], format!("select %a, %b, %c : tile<i1>, tile<{ty}>")));
        for pointer in ["ptr<i1>", "ptr<f16>", "ptr<f64>"] {
            cases.extend(case(
                [pointer, name],
                format!("offset %a, %b : tile<{pointer}>, tile<{ty}> -> tile<{pointer}>"),
            ));
        }
    }
    cases
});

/// Values around every power of two, and around the ties of rounding to each narrower format.
fn edges(ty: ScalarType) -> Vec<u64> {
    let mut values: Vec<u64> = (0..ty.bits()).map(|bit| 1 << bit).chain([0]).collect();
    if let Some(format) = ty.float() {
        let ties =
            [3, 4, 8, 11, 24].into_iter().flat_map(|bits| [1.0 + 0.5f64.powi(bits), 2.0 - 0.5f64.powi(bits)]);
        let scaled = |x: f64| (-152..130).map(move |exponent| x * 2f64.powi(exponent));
        values.extend(ties.chain([1.0, 1.5, 464.0 / 256.0]).flat_map(scaled).map(|x| format.from_f64(x)));
        values.extend([format.infinity(false), format.nan(), format.largest(false)]);
    }
    let near = values.into_iter().flat_map(|bits| [bits.wrapping_sub(1), bits, bits.wrapping_add(1)]);
    let signed = near.flat_map(|bits| [bits, bits ^ 1 << (ty.bits() - 1), bits.wrapping_neg()]);
    signed.map(|bits| bits & ty.mask()).collect()
}

/// A few values, whose every triple is tried.
fn extremes(ty: ScalarType) -> Vec<u64> {
    let top = 1 << (ty.bits() - 1);
    let mut values = vec![0, 1, 2, u64::from(ty.bits()), top - 1, ty.mask() >> (ty.bits() / 2)];
    values
        .extend(ty.float().into_iter().flat_map(|f| [f.infinity(false), f.largest(false), f.from_f64(1.0)]));
    values.into_iter().flat_map(|bits| [bits & ty.mask(), (bits | top) & ty.mask()]).collect()
}

#[track_caller]
fn assert_exact(case: &Case, count: usize, mut operand: impl FnMut(usize, usize) -> u64) {
    let widths = case.types.map(ScalarType::bytes);
    let lanes = [0, 1, 2]
        .map(|side| Lanes::from_fn(widths[side], count, |i| operand(side, i) & case.types[side].mask()));
    let results = case.vectorised.apply.map(lanes.each_ref(), widths, count);
    let doubts = case
        .vectorised
        .doubt
        .as_ref()
        .map(|doubt| doubt.map(lanes.each_ref(), [widths[0], widths[1], widths[2], 1], count));
    for i in 0..count {
        let bits = lanes.each_ref().map(|operand| operand.get(i));
        assert_eq!(results.get(i), case.exact.apply(bits), "{bits:x?} in {}", case.text);
        let is_doubted = doubts.as_ref().is_some_and(|doubts| doubts.get(i) != 0);
        assert!(
            is_doubted || case.exact.undefined(bits).is_none(),
            "{bits:x?} is undefined in {}",
            case.text
        );
    }
}

#[test]
fn the_common_ops_have_loops() {
    let wanted = [
        "fma %a, %b, %c  : tile<bf16>",
        "exp2 %a flush_to_zero",
        "cmpf",
        "cmpi",
        "select",
        "offset",
        "divi",
        "ftoi",
    ];
    for op in
        wanted.into_iter().chain(["tile<f32> -> tile<f8E4M3FN>", "itof %a signed : tile<i8> -> tile<f16>"])
    {
        assert!(CASES.iter().any(|case| case.text.contains(op)), "{op}");
    }
}

#[test]
fn loops_are_exact_at_the_edges() {
    for case in &*CASES {
        let few = [0, 1, 2].map(|side| extremes(case.types[side]));
        let count = few.iter().map(Vec::len).product();
        assert_exact(case, count, |side, i| {
            few[side][i / few[..side].iter().map(Vec::len).product::<usize>() % few[side].len()]
        });
        let many: Vec<_> = if case.types[0].bits() <= 16 {
            (0..=case.types[0].mask()).collect()
        } else {
            edges(case.types[0])
        };
        assert_exact(case, many.len(), |side, i| many[i * [1, 7919, 104_729][side] % many.len()]);
    }
}

#[test]
fn a_narrow_fma_rounds_once() {
    // 1.5 times an odd significand is a tie, which the tiny addend breaks.
    let case = CASES.iter().find(|case| case.text.contains("fma %a, %b, %c  : tile<bf16>")).unwrap();
    assert_exact(case, 512, |side, i| [0x3fc0, 0x3f80 + i as u64 / 2, 0x0080 | (i as u64) << 15][side]);
}

#[test]
fn products_read_every_type_exactly() {
    for &ty in ScalarType::ALL.iter().filter(|ty| ty.is_float() || ty.bits() <= 32) {
        let values = edges(ty);
        let lanes = Lanes::from_fn(ty.bytes(), values.len(), |i| values[i]);
        for signed in [false, true] {
            let numbers: Packed = convert::to_f64(ty, signed).map(
                [&lanes; 3],
                [ty.bytes(), ty.bytes(), ty.bytes(), 8],
                values.len(),
            );
            for (i, &bits) in values.iter().enumerate() {
                let exact =
                    ty.float().map_or(ty.int().value(bits, signed) as f64, |format| format.to_f64(bits));
                assert!(
                    numbers.get(i) == exact.to_bits()
                        || exact.is_nan() && f64::from_bits(numbers.get(i)).is_nan()
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    #[test]
    fn loops_are_exact_on_random_operands(bits in prop::collection::vec(any::<[u64; 3]>(), 2048)) {
        for case in &*CASES {
            assert_exact(case, bits.len(), |side, i| bits[i][side]);
            // Random bits are mostly of extreme size, and these are moderate.
            assert_exact(case, bits.len(), |side, i| match case.types[side].float() {
                Some(format) => format.from_f64(bits[i][side] as i32 as f64 / f64::from(1 << (i % 8 + 23))),
                None => (bits[i][side] as i64 >> (i % 64)) as u64,
            });
        }
    }
}

/// `TEGULA_STRIDE=1` tries every `f32`.
#[test]
fn functions_are_exact_across_f32() {
    let stride: u64 = std::env::var("TEGULA_STRIDE").map_or(8191, |stride| stride.parse().unwrap());
    for name in ["exp", "exp2", "log", "log2", "sin", "cos", "tanh"] {
        let case = case(["f32"; 2], format!("{name} %a : tile<f32>")).unwrap();
        for start in (0..1 << 32).step_by(stride as usize * 4096) {
            assert_exact(&case, 4096, |_, i| start + i as u64 * stride);
        }
    }
}
