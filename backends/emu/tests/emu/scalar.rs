//! Every elementwise op that verifies, in every type and mode, against the interpreter's arithmetic.

use tegula_ir::scalar::Elementwise;
use tegula_ir::{Attr, AttrKey, Builder, Family, Module, Op, OpKind, Rounding, ScalarType};
use tegula_passes::target::Arch;
use tegula_ptx::scalar;
use tegula_ptx::thread::Ty::{U32, U64};
use tegula_ptx::thread::{self, Access, Operand, Program, Special};

use crate::support::*;

/// One for each set of instructions that the lowering can choose from.
const TARGETS: [Arch; 4] = [Arch::Sm75, Arch::Sm80, Arch::Sm89, Arch::Sm90];

/// Each choice of the attributes that change results.
fn attribute_sets(kind: OpKind) -> Vec<Vec<Attr>> {
    let keys = kind.info().attrs.iter().map(|spec| spec.key).filter(|&key| key != AttrKey::Overflow);
    keys.fold(vec![vec![]], |sets, key| {
        let choices: Vec<_> = match key.flag() {
            Some(flag) => vec![None, Some(flag)],
            None => (0..).map_while(|code| key.with_code(code)).map(Some).collect(),
        };
        let extended = |set: Vec<Attr>| {
            choices.clone().into_iter().map(move |choice| [&set[..], choice.as_slice()].concat())
        };
        sets.into_iter().flat_map(extended).collect()
    })
}

/// A module with each form of `kind` that the verifier accepts.
fn forms(kind: OpKind) -> (Module, Vec<Op>) {
    let (mut b, mut ops) = (Builder::new(), vec![]);
    b.begin_kernel("forms", &[]).unwrap();
    let bytes = b.splat(&[1], 0i8).unwrap();
    let value = |&ty: &ScalarType| match ty {
        ScalarType::I4 => b.unpack(bytes, ty).unwrap(),
        _ => b.splat(&[2], tegula_ir::Number::from_bits(ty, 0)).unwrap(),
    };
    let values: Vec<_> = ScalarType::ALL.iter().map(value).collect();
    for (&first, &other) in values.iter().flat_map(|first| values.iter().map(move |other| (first, other))) {
        let (operands, result) =
            if kind == OpKind::FPowI { ([first, other, other], first) } else { ([first; 3], other) };
        let groups: Vec<_> = operands.chunks(1).take(kind.info().operands.len()).collect();
        let result = b.module().ty(result);
        ops.extend(
            attribute_sets(kind)
                .iter()
                .filter_map(|attributes| b.build(kind, &groups, attributes, &[result], &[]).ok()),
        );
    }
    (b.into_module(), ops)
}

/// Edges, ties of narrower types, ordinary magnitudes and arbitrary bits.
fn sample(random: &mut Random, ty: ScalarType) -> u64 {
    let (bits, sign) = (random.next(), random.pick(&[1.0, -1.0]));
    let shift = random.next() % u64::from(ty.bits());
    let value = match (ty.float(), random.next() % 8) {
        (_, 0) => bits,
        (_, 1) => (bits | 1) << shift,
        (_, 2) => (bits & ty.mask()) >> shift,
        (None, 3) => random.pick(&[0, 1, 2, u64::MAX, ty.mask() >> 1, !(ty.mask() >> 1)]),
        (None, 4) => ((bits as i8 as u64 | 1) << shift).wrapping_add(random.next() % 2),
        (None, _) => (bits as i8 / 4) as u64,
        (Some(format), 3) => {
            format.from_f64(sign * random.pick(&[0.0, 0.5, 1.0, 2.0, 3.0, f64::INFINITY, f64::NAN]))
        }
        (Some(format), 4) => {
            let exponent =
                random.pick(&[-145, -134, -128, -25, -18, -10, 0, 8, 15, 31, 63, 126]) + (bits % 4) as i32;
            let tie = 1.0 + (random.next() % 4096) as f64 / 4096.0 + random.pick(&[0.0, 2f64.powi(-24)]);
            format.from_f64(sign * tie * 2f64.powi(exponent)).wrapping_add(bits >> 63)
        }
        (Some(format), _) => {
            format.from_f64(sign * (bits >> 11) as f64 * 2f64.powi((random.next() % 14) as i32 - 59))
        }
    };
    value & ty.mask() & if ty == ScalarType::TF32 { !0x1fff } else { !0 }
}

/// Each thread applies `ops` to two elements, which pass through `pack` and `unpack` on both sides. The last
/// operand may be a constant.
fn lower(program: Program, module: &Module, ops: &[Op], constant: Option<u64>) -> Program {
    let mut b = thread::Builder::new(program, module.kind(ops[0]).mnemonic());
    let data = b.add_param(8);
    let (tid, block) = (b.tid(), b.special(Special::CtaId(0)));
    let thread = b.mad(U32, block, 32, tid);
    let record = element(&mut b, data, thread, 64);
    for &op in ops {
        let mut operands = vec![];
        for (index, &operand) in module.operands(op).iter().enumerate() {
            let (ty, address) = (module.scalar_type(operand), b.add(U64, record, 16 * index));
            let words = b.ld(Access::GLOBAL, 32, 4, address);
            let loaded = scalar::unpack(&mut b, ty, &words);
            let fixed = constant.filter(|_| index + 1 == module.operands(op).len());
            operands.push(fixed.map_or(loaded, |bits| vec![scalar::constant(ty, bits); 2]));
        }
        let results = [0, 1].map(|at| {
            let operands: Vec<_> = operands.iter().map(|pair| pair[at]).collect();
            scalar::elementwise(&mut b, module, op, &operands).unwrap()
        });
        let mut words = scalar::pack(&mut b, module.scalar_type(module.result(op)), &results);
        words.resize(4, Operand::ZERO);
        let address = b.add(U64, record, 48);
        b.st(true, Access::GLOBAL, 32, address, &words);
    }
    b.finish()
}

/// How many representable values apart the result may be from the host's.
fn tolerance(module: &Module, op: Op) -> u64 {
    use OpKind::*;
    let narrow = module.scalar_type(module.result(op)).bits() < 32;
    match module.kind(op) {
        Exp | Exp2 | Log | Log2 | Sin | Cos | Tan | SinH | CosH | TanH | Atan2 | FPowF | FPowI | Rsqrt
            if narrow =>
        {
            1
        }
        Tan => 3,
        Exp | Exp2 | Log | Log2 | Sin | Cos | SinH | CosH | TanH | Atan2 | FPowF | FPowI | Rsqrt => 2,
        _ => 0,
    }
}

fn compare(arch: Arch, module: &Module, op: Op, constant: Option<u64>, random: &mut Random, blocks: u32) {
    let types: Vec<_> = module.operands(op).iter().map(|&operand| module.scalar_type(operand)).collect();
    let (exact, result) = (Elementwise::of(module, op).unwrap(), module.scalar_type(module.result(op)));
    let width = |ty: ScalarType| if ty == ScalarType::I1 { 8 } else { ty.bits() };
    let (mut inputs, mut data) = (vec![], vec![]);
    for _ in 0..32 * blocks {
        let mut pair = [[0; 3]; 2];
        for (index, &ty) in types.iter().enumerate() {
            let fixed = constant.filter(|_| index + 1 == types.len()).map(|bits| bits & ty.mask());
            pair.iter_mut()
                .for_each(|operands| operands[index] = fixed.unwrap_or_else(|| sample(random, ty)));
            data.extend((u128::from(pair[0][index]) | u128::from(pair[1][index]) << width(ty)).to_le_bytes());
        }
        data.resize(data.len().next_multiple_of(64), 0);
        inputs.push(pair);
    }
    let mut buffers = [data];
    run(
        &lower(Program::new(tegula_ptx::target::Target::new(arch, None)), module, &[op], constant),
        blocks,
        &mut buffers,
    )
    .unwrap();
    for (pair, record) in inputs.iter().zip(buffers[0].chunks(64)) {
        let both = u128::from_le_bytes(record[48..].try_into().unwrap());
        for (&operands, found) in pair.iter().zip([both, both >> width(result)]) {
            let (found, expected) = (found as u64 & u64::MAX >> (64 - width(result)), exact.apply(operands));
            let close = |format: tegula_ir::scalar::Float| match format.is_nan(expected) {
                true => format.is_nan(found),
                false => !format.is_nan(found) && found.abs_diff(expected) <= tolerance(module, op),
            };
            let agrees =
                found == expected || result.float().is_some_and(close) || exact.undefined(operands).is_some();
            let (kind, attributes) = (module.kind(op), module.attrs(op));
            assert!(
                agrees,
                "{arch} {kind} {attributes:?} {types:?} to {result} of {operands:x?}: {found:x}, not {expected:x}"
            );
        }
    }
}

fn kinds() -> impl Iterator<Item = OpKind> {
    let wanted =
        |kind: &OpKind| matches!(kind.info().family, Family::Float | Family::Integer | Family::Conversion);
    OpKind::ALL.iter().copied().filter(wanted).filter(|kind| !kind.mnemonic().contains("ptr"))
}

#[test]
fn every_form_gives_the_interpreter_s_bits() {
    let mut random = Random(7);
    for kind in kinds() {
        let (module, ops) = forms(kind);
        assert!(!ops.is_empty(), "{kind}");
        // The approximate forms have no one answer; the conformance cases hold them to the hardware's.
        for op in ops.into_iter().filter(|&op| module.rounding(op) != Rounding::Approx) {
            TARGETS.into_iter().for_each(|arch| compare(arch, &module, op, None, &mut random, 8));
            if let [_, .., last] = *module.operands(op) {
                let ty = module.scalar_type(last);
                let special =
                    [1.0, 2.0, 3.0, 8.0, -1.0].map(|value| tegula_ir::Number::from_f64(ty, value).bits);
                special
                    .into_iter()
                    .for_each(|constant| compare(Arch::Sm90, &module, op, Some(constant), &mut random, 1));
            }
        }
    }
}

#[test]
fn every_form_assembles() {
    let all: Vec<_> = kinds().map(forms).collect();
    for arch in TARGETS {
        let mut program = Program::new(tegula_ptx::target::Target::new(arch, None));
        for (module, ops) in &all {
            program = lower(program, module, ops, None);
        }
        assemble(&program);
    }
}

#[test]
fn pairs_become_one_instruction() {
    let count = |kind: OpKind, from: ScalarType, to: ScalarType, word: &str| {
        let (module, ops) = forms(kind);
        let types = |op| [module.operands(op)[0], module.result(op)].map(|value| module.scalar_type(value));
        let op = ops.iter().find(|&&op| types(op) == [from, to]).unwrap();
        let ptx =
            lower(Program::new(tegula_ptx::target::Target::new(Arch::Sm90, None)), &module, &[*op], None)
                .ptx();
        (ptx.matches(&word[..4]).count(), ptx.matches(word).count())
    };
    use ScalarType::*;
    assert_eq!(count(OpKind::FToF, F32, BF16, "cvt.rn.bf16x2.f32"), (1, 1));
    assert_eq!(count(OpKind::FToF, F8E4M3FN, F16, "cvt.rn.f16x2.e4m3x2"), (1, 1));
    assert_eq!(count(OpKind::FToF, F32, F8E5M2, "cvt.rn.satfinite.e5m2x2.f32"), (1, 1));
    assert_eq!(count(OpKind::Fma, F16, F16, "fma.rn.f16x2"), (1, 1));
}
