//! Whether a device's result is wrong, for any kernel.

use std::fmt;

use super::{Case, Outputs};
use crate::ir::{
    AtomicMode, Builder, Comparison, Diagnostic, Module, Number, Op, OpKind, Role, Rounding, ScalarType,
    Value,
};
use crate::runtime::{Array, Device, Error, ErrorKind, Options};

/// What a device got wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub String);

impl Failure {
    /// The start of the message without its places and numbers, which failures with one cause have in common.
    pub fn kind(&self) -> String {
        if self.0.contains(WRONG_ELEMENTS) {
            return "a wrong result".into();
        }
        let cause = self.0.split(['\n', '"']).next().unwrap_or_default();
        let words = cause.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit() || c == '/'));
        words.take(12).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

const WRONG_ELEMENTS: &str = " wrong elements; ";

/// Runs `case` on the interpreter `reference` and then with `run`, and says what `run` got wrong, if anything.
///
/// Tensors must have the same bits, NaNs aside, unless the format leaves their last bits open, as it does after `exp` or
/// a sum that rounds. Those must agree within a thirty-second of their largest element. An assert that fails on the
/// interpreter must fail with `run`. Any other error on the interpreter, such as undefined behaviour, is this
/// function's error: the case then proves nothing.
pub fn judge(
    case: &Case,
    reference: &Device,
    run: impl FnOnce(&Case) -> Result<Outputs, Error>,
) -> Result<Option<Failure>, Error> {
    let options = Options::new(reference.arch());
    let expected = match case.run(reference, &options) {
        Err(error) if !fails_assert(&case.module, &error) => return Err(error),
        expected => expected,
    };
    let (expected, got) = match both_outputs(&case.module, expected.ok(), run(case)) {
        Ok(outputs) => outputs,
        Err(verdict) => return Ok(verdict),
    };
    let inexact: Vec<_> = case.module.walk_all().filter_map(|op| inexact_value(&case.module, op)).collect();
    let mut nudged = None;
    for (name, expected) in &expected.tensors {
        let Some(got) = got.tensors.get(name).filter(|got| got.bytes().len() == expected.bytes().len())
        else {
            return Ok(Some(Failure(format!("the tensor {name} is missing, or has another size"))));
        };
        let mut wrong = unequal(got, expected, true);
        if !wrong.is_empty() && !inexact.is_empty() {
            let other = nudged.get_or_insert_with(|| {
                nudge(case, &inexact).and_then(|case| Ok(case.run_trusted(&Device::cpu(), &options)?))
            });
            let stays = |zeros_differ| {
                other
                    .as_ref()
                    .is_ok_and(|other| unequal(&other.tensors[name], expected, zeros_differ).is_empty())
            };
            if !stays(true) {
                wrong = unequal(got, expected, false);
            }
            if !stays(false) {
                wrong = far_apart(got, expected, wrong);
            }
        }
        if let Some(&index) = wrong.first() {
            let [got, expected] = [got, expected].map(|array| shown(array, index));
            let count = wrong.len();
            return Ok(Some(Failure(format!(
                "{name} has {count}{WRONG_ELEMENTS}element {index} is {got}, not {expected}"
            ))));
        }
    }
    Ok(printed_difference(&got, &expected).filter(|_| inexact.is_empty()).map(Failure))
}

/// Both results, or else the verdict. `expected` is `None` if an assert must fail.
pub(super) fn both_outputs<T>(
    module: &Module,
    expected: Option<T>,
    got: Result<Outputs, Error>,
) -> Result<(T, Outputs), Option<Failure>> {
    match (expected, got) {
        (Some(expected), Ok(got)) => Ok((expected, got)),
        (None, Ok(_)) => Err(Some(Failure("an assert that must fail did not".into()))),
        // A GPU prints the message itself.
        (None, Err(error)) if fails_assert(module, &error) || error.kind() == ErrorKind::ContextLost => {
            Err(None)
        }
        (_, Err(error)) => Err(Some(Failure(error.diagnostic().message().into()))),
    }
}

pub(super) fn fails_assert(m: &Module, error: &Error) -> bool {
    let message = error.diagnostic().message();
    error.kind() == ErrorKind::Fault
        && message.contains("assert")
        && m.walk_all()
            .any(|op| m.kind(op) == OpKind::Assert && message.contains(&format!("failed: {}", m.text(op))))
}

/// Blocks print in any order.
pub(super) fn printed_difference(got: &Outputs, expected: &Outputs) -> Option<String> {
    let [got, expected] = [got.printed.as_ref()?, expected.printed.as_ref()?].map(|text| {
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort_unstable();
        lines.join("\n")
    });
    (got != expected)
        .then(|| format!("it prints {:?}, not {:?}", format!("{got:.60}"), format!("{expected:.60}")))
}

/// The positions of the elements that differ. All NaNs count as equal.
fn unequal(got: &Array, expected: &Array, zeros_differ: bool) -> Vec<usize> {
    if got.bytes() == expected.bytes() {
        return Vec::new();
    }
    let (size, numbers) =
        (expected.dtype().size(), expected.dtype().is_float().then(|| [got.to_f64(), expected.to_f64()]));
    let are_alike = |index: usize| {
        let Some([x, y]) = numbers.as_ref().map(|[got, expected]| [got[index], expected[index]]) else {
            return false;
        };
        x.is_nan() && y.is_nan() || !zeros_differ && x == y
    };
    let pairs = got.bytes().chunks(size).zip(expected.bytes().chunks(size)).enumerate();
    pairs
        .filter(|(index, (got, expected))| got != expected && !are_alike(*index))
        .map(|(index, _)| index)
        .collect()
}

/// Those of the `unequal` elements that rounding cannot explain.
fn far_apart(got: &Array, expected: &Array, mut unequal: Vec<usize>) -> Vec<usize> {
    let (dtype, got, expected) = (expected.dtype(), got.to_f64(), expected.to_f64());
    if !dtype.is_float() {
        // A comparison or a conversion makes a last bit into any difference at all, but only here and there.
        return if unequal.len() > 1 + expected.len() / 4 { unequal } else { Vec::new() };
    }
    let largest = expected.iter().filter(|x| x.is_finite()).fold(0f64, |largest, x| largest.max(x.abs()));
    let bound = largest / if dtype.size() == 1 { 4.0 } else { 32.0 };
    unequal.retain(|&i| expected[i].is_finite() && (got[i].is_nan() || (got[i] - expected[i]).abs() > bound));
    unequal
}

fn shown(array: &Array, index: usize) -> String {
    let size = array.dtype().size();
    match array.bytes()[index * size..][..size].try_into() {
        Ok(bytes) if !array.dtype().is_float() => i64::from_le_bytes(bytes).to_string(),
        _ if !array.dtype().is_float() => array.to_f64()[index].to_string(),
        _ => format!("{:?}", array.to_f64()[index]),
    }
}

/// The value of `op` whose last bits, or whose sum's, the format leaves open.
fn inexact_value(m: &Module, op: Op) -> Option<Value> {
    use OpKind::*;
    let is_inexact = match m.kind(op) {
        Atan2 | Cos | CosH | Exp | Exp2 | FPowF | FPowI | Log | Log2 | Rsqrt | Sin | SinH | Tan | TanH => {
            true
        }
        MmaF | MmaFScaled => true,
        DivF | Sqrt => matches!(m.rounding(op), Rounding::Approx | Rounding::Full),
        AddF | SubF | MulF | Fma => m.ancestors(op).any(|around| matches!(m.kind(around), Reduce | Scan)),
        AtomicRmw | AtomicRedView if m.atomic_mode(op) == AtomicMode::AddF => {
            return m.optional(op, Role::Value);
        }
        _ => false,
    };
    is_inexact.then(|| m.result(op))
}

/// `case`, with a small change to each element of `values` that looks rounded: one with any of its lowest bits set.
/// Zeros change their sign, which for a sum depends on the order of its terms. A tensor that stays the same depends on
/// neither.
fn nudge(case: &Case, values: &[Value]) -> Result<Case, Diagnostic> {
    let mut m = Module::clone(&case.module);
    for &value in values {
        let (ty, shape) = (m.scalar_type(value), m.shape(value).to_vec());
        let (bits, lowest) = match ty.bits() {
            16 => (ScalarType::I16, 0x3),
            32 => (ScalarType::I32, 0xff),
            _ => (ScalarType::I64, 0xff),
        };
        let nudged = |b: &mut Builder| {
            let (whole, mask) = (b.bitcast(value, bits)?, b.splat(&shape, Number::from_bits(bits, lowest))?);
            // The change must outlast a conversion to a 16-bit float.
            let up =
                b.splat(&shape, Number::from_bits(bits, (ty.bits() as u64).saturating_sub(22).max(1)))?;
            let change = b.andi(whole, mask).and_then(|low| b.shli(low, up))?;
            let changed = b.xori(whole, change).and_then(|changed| b.bitcast(changed, ty))?;
            let negated = b.negf(value)?;
            let is_zero = b.cmpf(Comparison::Equal, value, negated)?;
            b.select(is_zero, negated, changed)
        };
        for usage in m.uses(value).collect::<Vec<_>>() {
            let changed = m.build_before(usage.op, nudged)?;
            m.set_operand(usage.op, usage.index, changed);
        }
    }
    Ok(Case { module: m.verify()?, launch: case.launch.clone() })
}
