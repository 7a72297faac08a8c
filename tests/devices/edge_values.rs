//! Every elementwise op, with every attribute, on each type's edge values: alone, with a constant operand, and feeding
//! the ops that an assembler likes to fuse it with. Only a GPU shows what the assembler makes of them.

use tegula::ir::ScalarType::*;
use tegula::ir::scalar::Elementwise;
use tegula::ir::{
    Assumption, Attr, AttrKey, Builder, Comparison, Dense, Diagnostic, Element, Family, OpKind, Rounding,
    ScalarType, Signedness, Value,
};
use tegula::runtime::{Arch, Array, Device, Options, args};

use crate::support::this_test_again;

type Result<T = Value> = std::result::Result<T, Diagnostic>;

const TYPES: [ScalarType; 15] =
    [I1, I8, I16, I32, I64, F16, BF16, F32, TF32, F64, F8E4M3FN, F8E5M2, F8E8M0FNU, F8E5M3FNU, F4E2M1FN];
const EDGES: usize = 16;
/// Every pair of edge values.
const ELEMENTS: usize = EDGES * EDGES;
const ROW_BYTES: usize = 8 * ELEMENTS;

fn edges(ty: ScalarType) -> [u64; EDGES] {
    let Some(format) = ty.float() else {
        let (least, bits) = (1u64 << (ty.bits() - 1), u64::from(ty.bits()));
        let magnitudes = [0, 1, 2, 3, 7, bits - 1, bits, least - 1, least, least >> 1];
        let negatives = [1, 2, 3, least - 1, least >> 1, 0x5555_5555_5555_5555].map(u64::wrapping_neg);
        return std::array::from_fn(|at| [&magnitudes[..], &negatives].concat()[at] & ty.mask());
    };
    let tiny = if ty == TF32 { 1 << 13 } else { 1 };
    let numbers =
        [0.0, -0.0, 1.0, -1.0, 2.5, -0.75, 128.0, -2147483648.0].map(|number| format.from_f64(number));
    let ends = [format.largest(false), format.largest(true), format.infinity(false), format.infinity(true)];
    let others = [format.nan(), tiny, tiny | format.sign_bit(), tiny << format.fraction_bits()];
    std::array::from_fn(|at| [&numbers[..], &ends, &others].concat()[at] & ty.mask())
}

/// One op, with its types and attributes.
#[derive(Clone, Debug)]
struct Variant {
    kind: OpKind,
    operands: Vec<ScalarType>,
    result: ScalarType,
    attrs: Vec<Attr>,
}

impl Variant {
    fn apply(&self, b: &mut Builder, operands: &[Value]) -> Result {
        let (ty, groups) =
            (b.module_mut().tile_type(&[ELEMENTS], self.result), Vec::from_iter(operands.chunks(1)));
        b.build(self.kind, &groups, &self.attrs, &[ty], &[]).map(|op| b.module().result(op))
    }

    /// Its semantics, if the verifier takes it.
    fn semantics(&self) -> Option<Elementwise> {
        let (mut b, mut found) = (Builder::new(), None);
        b.kernel("probe", [], |b, []| {
            let zeros = self.operands.iter().map(|&ty| b.constant(&[ELEMENTS], Dense::new(ty, [0])));
            let zeros = zeros.collect::<Result<Vec<_>>>()?;
            let result = self.apply(b, &zeros)?;
            found = Elementwise::of(b.module(), b.module().def_op(result).unwrap());
            Ok(())
        })
        .ok()?;
        found
    }

    /// An approximate division is specified for divisors up to 2^126.
    fn covers(&self, [_, divisor, _]: [u64; 3]) -> bool {
        let is_approximate =
            self.kind == OpKind::DivF && self.attrs.contains(&Attr::Rounding(Rounding::Approx));
        !is_approximate || f32::from_bits(divisor as u32).abs() != f32::MAX
    }

    fn is_exact(&self) -> bool {
        use OpKind::*;
        let is_rough = |attr: &Attr| matches!(attr, Attr::Rounding(Rounding::Approx | Rounding::Full));
        !matches!(
            self.kind,
            Atan2 | Cos | CosH | Exp | Exp2 | FPowF | FPowI | Log | Log2 | Rsqrt | Sin | SinH | Tan | TanH
        ) && !self.attrs.iter().any(is_rough)
    }
}

fn attribute_sets(kind: OpKind) -> Vec<Vec<Attr>> {
    // An overflow flag is a promise, which edge values break.
    let keys = kind.info().attrs.iter().map(|spec| spec.key).filter(|&key| key != AttrKey::Overflow);
    keys.fold(vec![vec![]], |sets, key| {
        let choices: Vec<Option<Attr>> = match key.flag() {
            Some(flag) => vec![None, Some(flag)],
            None => (0..key.keywords().len() as u8).map(|code| key.with_code(code)).collect(),
        };
        let extended = |set: &Vec<Attr>, choice: &Option<Attr>| set.iter().chain(choice).cloned().collect();
        sets.iter().flat_map(|set| choices.iter().map(move |choice| extended(set, choice))).collect()
    })
}

fn variants() -> Vec<(Variant, Elementwise)> {
    let is_numeric = |kind: &&OpKind| {
        kind.is_elementwise() && matches!(kind.family(), Family::Integer | Family::Float | Family::Conversion)
    };
    let mut found = Vec::new();
    for (&kind, ty) in OpKind::ALL.iter().filter(is_numeric).flat_map(|kind| TYPES.map(|ty| (kind, ty))) {
        let operands =
            if kind == OpKind::FPowI { vec![ty, I32] } else { vec![ty; kind.info().operands.len()] };
        for (result, attrs) in
            attribute_sets(kind).into_iter().flat_map(|attrs| TYPES.map(|to| (to, attrs.clone())))
        {
            let variant = Variant { kind, operands: operands.clone(), result, attrs };
            found.extend(variant.semantics().map(|semantics| (variant, semantics)));
        }
    }
    found
}

/// A kernel that reads and writes rows of one buffer.
struct Sheet {
    buffer: Value,
    bytes: Vec<u8>,
    /// The row, type and description of each result.
    results: Vec<(usize, ScalarType, String)>,
}

impl Sheet {
    fn new_row(&mut self, b: &mut Builder, ty: ScalarType) -> Result {
        let offset = b.scalar(self.bytes.len() as i32)?;
        self.bytes.extend([0; ROW_BYTES]);
        let row = b.offset(self.buffer, offset)?;
        let row = b.ptr_to_ptr(row, Element::pointer(ty))?;
        let tensor = b.make_tensor_view(row, [ELEMENTS as i64], [1])?;
        b.make_partition_view(tensor, &[ELEMENTS])
    }

    /// Each load has a row of its own, so that no two uses of an op are merged.
    fn load(&mut self, b: &mut Builder, ty: ScalarType, element: impl Fn(usize) -> u64) -> Result {
        let (start, view, zero) = (self.bytes.len(), self.new_row(b, ty)?, b.scalar(0)?);
        for at in 0..ELEMENTS {
            match ty.bits() {
                4 => self.bytes[start + at / 2] |= (element(at) as u8) << (at % 2 * 4),
                _ => self.bytes[start + at * ty.bytes()..][..ty.bytes()]
                    .copy_from_slice(&element(at).to_le_bytes()[..ty.bytes()]),
            }
        }
        b.load_view(view, &[zero])
    }

    fn store(&mut self, b: &mut Builder, tile: Value, description: String) -> Result<()> {
        let ty = b.module().scalar_type(tile);
        self.results.push((self.bytes.len() / ROW_BYTES, ty, description));
        let (view, zero) = (self.new_row(b, ty)?, b.scalar(0)?);
        b.store_view(tile, view, &[zero]).map(drop)
    }

    /// The op on all pairs of edge values for which it is defined, or with this constant as its last operand.
    fn result(
        &mut self,
        b: &mut Builder,
        (variant, semantics): &(Variant, Elementwise),
        constant: Option<u64>,
    ) -> Result {
        let (edges, count) =
            (Vec::from_iter(variant.operands.iter().map(|&ty| edges(ty))), variant.operands.len());
        let tuple = |at: usize| {
            let picks = [at % EDGES, at / EDGES, (at + at / EDGES) % EDGES];
            let mut tuple: [u64; 3] =
                std::array::from_fn(|which| edges.get(which).map_or(0, |edges| edges[picks[which]]));
            tuple[count - 1] = constant.unwrap_or(tuple[count - 1]);
            tuple
        };
        let defined: Vec<[u64; 3]> = (0..ELEMENTS)
            .map(tuple)
            .filter(|&tuple| semantics.undefined(tuple).is_none() && variant.covers(tuple))
            .collect();
        if defined.is_empty() {
            return b.constant(&[ELEMENTS], Dense::new(variant.result, [0]));
        }
        let operand = |(which, &ty): (usize, &ScalarType)| match constant.filter(|_| which == count - 1) {
            Some(bits) => b.constant(&[ELEMENTS], Dense::new(ty, [bits])),
            None => self.load(b, ty, |at| defined[at % defined.len()][which]),
        };
        let operands = variant.operands.iter().enumerate().map(operand).collect::<Result<Vec<_>>>()?;
        variant.apply(b, &operands)
    }
}

/// A user of an op's result, with a name. Its other operand is loaded, and is neither zero nor -1.
type User = (&'static str, fn(&mut Builder, Value, Value) -> Result);

fn like(b: &mut Builder, tile: Value, bits: u64) -> Result {
    let ty = b.module().scalar_type(tile);
    b.constant(&[ELEMENTS], Dense::new(ty, [bits & ty.mask()]))
}

const INTEGER_USERS: [User; 12] = [
    ("sign-extended to i32", |b, x, _| b.exti(x, I32, Signedness::Signed)),
    ("sign-extended to i64", |b, x, _| b.exti(x, I64, Signedness::Signed)),
    ("zero-extended to i64", |b, x, _| b.exti(x, I64, Signedness::Unsigned)),
    ("as f64", |b, x, _| b.itof(x, F64, Signedness::Signed)),
    ("below zero", |b, x, _| {
        like(b, x, 0).and_then(|zero| b.cmpi(Comparison::LessThan, x, zero, Signedness::Signed))
    }),
    ("below another", |b, x, y| b.cmpi(Comparison::LessThan, x, y, Signedness::Signed)),
    ("or zero if less", |b, x, _| like(b, x, 0).and_then(|zero| b.mini(x, zero, Signedness::Signed))),
    ("in an unsigned minimum", |b, x, y| b.mini(x, y, Signedness::Unsigned)),
    ("in two minima", |b, x, y| {
        let (least, five) = (b.mini(x, y, Signedness::Signed)?, like(b, x, 5)?);
        b.mini(least, five, Signedness::Signed)
    }),
    ("over 4", |b, x, _| like(b, x, 4).and_then(|four| b.divi(x, four, Signedness::Signed))),
    ("over 7", |b, x, _| like(b, x, 7).and_then(|seven| b.divi(x, seven, Signedness::Signed))),
    ("over another", |b, x, y| b.divi(x, y, Signedness::Signed)),
];

const FLOAT_USERS: [User; 5] = [
    ("as f64", |b, x, _| b.ftof(x, F64)),
    ("below zero", |b, x, _| like(b, x, 0).and_then(|zero| b.cmpf(Comparison::LessThan, x, zero))),
    ("in a minimum", |b, x, y| b.minf(x, y)),
    ("over another", |b, x, y| b.divf(x, y)),
    ("under another", |b, x, y| b.divf(y, x)),
];

fn fill(sheet: &mut Sheet, b: &mut Builder, case: &(Variant, Elementwise)) -> Result<()> {
    let (variant, ty) = (&case.0, case.0.result);
    let alone = sheet.result(b, case, None)?;
    sheet.store(b, alone, "alone".into())?;
    if !variant.is_exact() {
        return Ok(());
    }
    let users: &[User] = match ty {
        I1 => &INTEGER_USERS[..8],
        _ if ty.is_integer() => &INTEGER_USERS,
        _ => &FLOAT_USERS,
    };
    let others: Vec<u64> =
        edges(ty).into_iter().filter(|&bits| ty == I1 || bits != 0 && bits != ty.mask()).collect();
    for (name, user) in users {
        let (result, other) =
            (sheet.result(b, case, None)?, sheet.load(b, ty, |at| others[at * 7 % others.len()])?);
        // Not every type can have every user.
        user(b, result, other).map_or(Ok(()), |used| sheet.store(b, used, (*name).into()))?;
    }
    if let [_, .., last] = variant.operands[..] {
        for bits in edges(last) {
            let result = sheet.result(b, case, Some(bits))?;
            let result =
                if ty.is_integer() { users[1].1(b, result, result).unwrap_or(result) } else { result };
            sheet.store(b, result, format!("with the constant {bits:#x}"))?;
        }
    }
    Ok(())
}

fn agree(variant: &Variant, ty: ScalarType, got: u64, want: u64) -> bool {
    let Some(format) = ty.float() else { return got == want };
    let (x, y) = (format.to_f64(got), format.to_f64(want));
    let is_approximate = variant.attrs.contains(&Attr::Rounding(Rounding::Approx));
    // The error bounds of docs/math.md, or PTX's for the approximate instructions.
    let is_close = x.is_sign_negative() == y.is_sign_negative() && got.abs_diff(want) <= 4
        || is_approximate && (x - y).abs() <= y.abs() / 1024.0;
    got == want || x.is_nan() && y.is_nan() || !variant.is_exact() && is_close
}

/// What `device` computes differently from the interpreter.
fn differences(device: &Device, arch: Arch, case: &(Variant, Elementwise)) -> Vec<String> {
    let (mut b, mut filled) = (Builder::new(), None);
    b.thread_tokens(false);
    b.kernel("edges", [Element::pointer(I8)], |b, [buffer]| {
        let buffer = b.assume(buffer, Assumption::div_by(16))?;
        fill(filled.insert(Sheet { buffer, bytes: Vec::new(), results: Vec::new() }), b, case)
    })
    .unwrap();
    let (sheet, module) = (filled.unwrap(), b.finish().unwrap());
    let [want, got] = [&Device::cpu(), device].map(|device| {
        let kernel = device.load(&module, &Options::new(arch)).unwrap().only_kernel().unwrap();
        let tensor = device.upload(&Array::from_slice(&[sheet.bytes.len()], &sheet.bytes).unwrap()).unwrap();
        unsafe { kernel.launch([1, 1, 1], &args![&tensor]) }.unwrap();
        tensor.to_vec::<u8>().unwrap()
    });
    let first_difference = |(row, ty, description): &(usize, ScalarType, String)| {
        let element = |bytes: &[u8], at: usize| {
            let own = &bytes[row * ROW_BYTES + at * ty.bytes()..][..ty.bytes()];
            own.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
        };
        let mut pairs = (0..ELEMENTS).map(|at| (at, element(&got, at), element(&want, at)));
        let (at, got, want) = pairs
            .find(|&(_, got, want)| got != want && (ty.bits() == 4 || !agree(&case.0, *ty, got, want)))?;
        Some(format!("{:?} on {arch}, {description}: element {at} is {got:#x}, not {want:#x}", case.0))
    };
    sheet.results.iter().filter_map(first_difference).collect()
}

/// Runs every `stride`th variant from the `first`.
fn check(device: &Device, arch: Arch, first: usize, stride: usize) {
    let variants = variants();
    assert!(variants.len() > 700, "only {} variants verify", variants.len());
    let share = variants.iter().skip(first).step_by(stride);
    let failures: Vec<String> = share.flat_map(|case| differences(device, arch, case)).collect();
    assert!(failures.is_empty(), "{} differences:\n{}", failures.len(), failures.join("\n"));
}

/// The driver compiles one module at a time in a process, so each core gets a process.
fn check_on_the_gpu(arch: Option<Arch>) {
    const SHARE: &str = "TEGULA_TEST_SHARE";
    let shares = std::thread::available_parallelism().map_or(1, usize::from);
    if let Ok(share) = std::env::var(SHARE) {
        let device = Device::cuda(0).unwrap();
        return check(&device, arch.unwrap_or(device.arch()), share.parse().unwrap(), shares);
    }
    let start = |share: usize| this_test_again("").env(SHARE, share.to_string()).spawn().unwrap();
    let passed = Vec::from_iter((0..shares).map(start))
        .iter_mut()
        .map(|child| child.wait().unwrap().success())
        .collect::<Vec<_>>();
    assert_eq!(passed, vec![true; shares]);
}

#[test]
fn edge_values_agree_on_the_emulator() {
    check(&Device::emu(Arch::Sm90), Arch::Sm90, 0, 1);
    check(&Device::emu(Arch::Sm75), Arch::Sm75, 0, 3);
}

#[test]
#[ignore = "needs a GPU"]
fn edge_values_agree_on_the_gpu() {
    check_on_the_gpu(None);
}

#[test]
#[ignore = "needs a GPU"]
fn edge_values_in_code_for_the_oldest_target_agree_on_the_gpu() {
    check_on_the_gpu(Some(Arch::Sm75));
}
