//! Folding, value numbering and dead-code removal change no result.

use tegula_passes::target::Arch;
use tegula_ptx::thread::Ty::*;
use tegula_ptx::thread::{Access, AtomOp, Class, Cmp, IntOp, Operand, Order, Scope, eval};

use crate::support::*;

/// Random expressions, rich in what the identities look for, against direct evaluation.
#[test]
fn identities_keep_values() {
    use IntOp::*;
    let mut random = Random(1);
    let constants =
        [0, 1, 2, 3, 4, 8, 31, 32, 255, 1024, 4096, 1 << 31, u32::MAX.into(), u64::MAX - 3, u64::MAX];
    for _ in 0..300 {
        let (mut b, [out]) = kernel(Arch::Sm80, 32, 0);
        let tid = b.tid();
        let mut values: Vec<(Class, Operand, [u64; 32])> =
            vec![(Class::B32, tid, std::array::from_fn(|lane| lane as u64))];
        while values.len() < 40 {
            let (class, x, xs) = random.pick(&values[values.len().saturating_sub(5)..]);
            let ty = random.pick(&[class.signed(), class.unsigned()]);
            let op = random.pick(&[Add, Add, Add, Sub, Mul, MulWide, Div, Rem, Min, And, Or, Xor, Shl, Shr]);
            let wanted = if matches!(op, Shl | Shr) { Class::B32 } else { class };
            let constant = random.pick(&constants) & wanted.mask();
            let (_, y, ys) = Some(random.pick(&values))
                .filter(|y| y.0 == wanted && random.next().is_multiple_of(3))
                .unwrap_or((wanted, constant.into(), [constant; 32]));
            let each = |f: &dyn Fn(u64, u64) -> u64| std::array::from_fn(|lane| f(xs[lane], ys[lane]));
            values.push(match random.next() % 8 {
                0 => {
                    let to = random.pick(&[U8, S8, U16, S32, U32, U64]);
                    let from = if class == Class::B16 { random.pick(&[ty, U8, S8]) } else { ty };
                    (to.class(), b.cvt(to, from, x), each(&|x, _| eval::convert(to, from, x)))
                }
                1 if wanted == class => {
                    let cmp = random.pick(&[Cmp::Eq, Cmp::Ne, Cmp::Lt, Cmp::Le, Cmp::Gt, Cmp::Ge]);
                    let holds = b.setp(cmp, ty, x, y);
                    (
                        class,
                        b.selp(class, holds, x, 7),
                        each(&|x, y| if eval::compare(cmp, ty, x, y) { x } else { 7 }),
                    )
                }
                _ if (op == MulWide && class == Class::B64)
                    || (matches!(op, Div | Rem) && ys.contains(&0)) =>
                {
                    continue;
                }
                _ => (
                    eval::result_class(op, ty),
                    b.int(op, ty, x, y),
                    each(&|x, y| eval::int(op, ty, x, y, 0)),
                ),
            });
        }
        let mine = element(&mut b, out, tid, 8);
        for (index, &(class, value, _)) in values.iter().enumerate() {
            let address = b.add(U64, mine, 256 * index);
            b.st(true, Access::GLOBAL, class.bits(), address, &[value]);
        }
        let (program, mut buffers) = (b.finish(), [vec![0; 256 * values.len()]]);
        run(&program, 1, &mut buffers).unwrap();
        for (index, (value, stored)) in values.iter().zip(buffers[0].chunks(256)).enumerate() {
            assert!(
                stored == value.2.map(u64::to_le_bytes).as_flattened(),
                "value {index} of\n{}",
                program.ptx()
            );
        }
    }
}

#[test]
fn values_from_variables_are_not_reused_after_they_may_have_changed() {
    let (mut b, [out]) = kernel(Arch::Sm80, 32, 0);
    let tid = b.tid();
    let [x, y, sum] = [tid, 100.into(), 0.into()].map(|value| b.var_with(U32, value));
    let before = b.add(U32, x, 0);
    let tripled_before = b.mul(U32, x, 3);
    let swaps = b.loop_(false);
    let tripled = b.mul(U32, x, 3);
    let (total, next) = (b.add(U32, sum, tripled), b.add(U32, x, 40));
    b.assign_all(&[x, y, sum], &[y, next, total]);
    let more = b.setp(Cmp::Lt, U32, x, 150);
    b.end_loop_while(swaps, more);
    let (address, tripled_after) = (element(&mut b, out, tid, 16), b.mul(U32, x, 3));
    b.st(true, Access::GLOBAL, 32, address, &[before, tripled_before, sum, tripled_after]);
    let mut buffers = [vec![0; 512]];
    run(&b.finish(), 1, &mut buffers).unwrap();
    let expected = (0..32).flat_map(|tid| {
        let (mut x, mut y, mut sum) = (tid, 100, 0);
        while x < 150 {
            (x, y, sum) = (y, x + 40, sum + 3 * x);
        }
        [tid, 3 * tid, sum, 3 * x]
    });
    assert_eq!(buffers[0], bytes_of(expected));
}

#[test]
fn offsets_fold_and_dead_code_goes() {
    let (mut b, [pointer]) = kernel(Arch::Sm80, 32, 0);
    let (tid, unused) = (b.tid(), b.var_with(U32, 0));
    let odd = b.setp(Cmp::Gt, U32, tid, 5);
    b.if_(odd, false);
    let loaded = b.ld(Access::GLOBAL, 32, 1, pointer)[0];
    let sum = b.add(U32, unused, loaded);
    b.assign(unused, sum);
    b.end_if();
    for row in 0..2 {
        let index = b.or(U32, tid, 1024 * row);
        let address = element(&mut b, pointer, index, 4);
        b.atom(true, Access::GLOBAL.ordered(Order::Relaxed, Scope::Gpu), AtomOp::Add, U32, address, &[tid]);
    }
    let ptx = b.finish().ptx();
    let body: Vec<_> = ptx.lines().skip_while(|line| !line.contains("ld.param")).map(str::trim).collect();
    let expected = [
        "ld.param.u64 %d0, [$param0];",
        "mov.u32 %r0, %tid.x;",
        "mul.wide.u32 %d1, %r0, 4;",
        "add.u64 %d2, %d0, %d1;",
        "red.relaxed.gpu.global.add.u32 [%d2], %r0;",
        "red.relaxed.gpu.global.add.u32 [%d2+4096], %r0;",
        "ret;",
        "}",
    ];
    assert_eq!(body, expected);
}

#[test]
fn division_by_any_constant_is_exact_and_no_division() {
    let mut random = Random(3);
    for round in 0..3000 {
        let ty = random.pick(&[U16, S16, U32, S32, U64, S64]);
        let small = random.next() >> (random.next() % 64);
        let divisor = (random.pick(&[
            small,
            small.wrapping_neg(),
            round % 40,
            (1u64 << (round % 64)).wrapping_add(round % 3),
        ]) & ty.mask())
        .max(1);
        let last = ty.mask() / divisor * divisor;
        let edges =
            [0, divisor - 1, divisor, last - 1, last, ty.mask(), ty.mask() >> 1, (ty.mask() >> 1) + 1];
        let known = random.pick(&[ty.mask(), ty.mask() >> 1, ty.mask() >> 5]);
        let values: [u64; 32] =
            std::array::from_fn(|lane| edges.get(lane).copied().unwrap_or_else(|| random.next()) & known);
        let (mut b, [data]) = kernel(Arch::Sm80, 32, 0);
        let tid = b.tid();
        let address = element(&mut b, data, tid, 16);
        let loaded = b.ld(Access::GLOBAL, ty.bits(), 1, address)[0];
        let x = b.and(ty, loaded, known);
        let results = [b.div(ty, x, divisor), b.rem(ty, x, divisor)]
            .map(|result| b.cvt(U64, ty.class().unsigned(), result));
        b.st(true, Access::GLOBAL, 64, address, &results);
        let (program, mut buffers) = (b.finish(), [values.map(|x| u128::from(x).to_le_bytes()).concat()]);
        run(&program, 1, &mut buffers).unwrap();
        let expected =
            values.map(|x| [IntOp::Div, IntOp::Rem].map(|op| eval::int(op, ty, x, divisor, 0).to_le_bytes()));
        assert!(buffers[0] == expected.as_flattened().as_flattened(), "{ty:?} by {divisor}");
        assert!(!program.ptx().contains("div.") && !program.ptx().contains("rem."));
    }
}

#[test]
fn prmt_picks_bytes_and_signs_whether_folded_or_not() {
    let (mut b, [out]) = kernel(Arch::Sm80, 32, 0);
    let tid = b.tid();
    let (low, address) = (b.add(U32, tid, 0x3322_1100), element(&mut b, out, tid, 4));
    assert_eq!(b.prmt(0x3322_1100, 0xf766_5544u32, 0xf841), Operand::Imm(0xff00_4411));
    let picked = b.prmt(low, 0xf766_5544u32, 0xf940);
    b.st(true, Access::GLOBAL, 32, address, &[picked]);
    let mut buffers = [vec![0; 128]];
    run(&b.finish(), 1, &mut buffers).unwrap();
    assert_eq!(buffers[0], bytes_of((0..32).map(|tid| 0xff00_4400 | tid)));
}
