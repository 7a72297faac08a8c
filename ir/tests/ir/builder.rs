//! The builder: what it makes, and how it reports misuse.

use tegula_ir::ScalarType::{F8E4M3FN, F16, F32, I1, I8, I32, I64};
use tegula_ir::{
    Attr, Builder, Comparison, Diagnostic, Element, MemoryOrder, MemoryScope, OpKind, Padding, Role,
    Rounding, Signedness, Size, Tiling, Value, Verified,
};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

fn matmul() -> Result<Verified> {
    let mut b = Builder::new();
    let [halves, floats, int] = [Element::pointer(F16), Element::pointer(F32), I32.into()];
    b.kernel("matmul", [halves, halves, floats, int, int, int], |b, [lhs, rhs, out, m, n, k]| {
        let mut tiles = |data, rows, columns, tile: [usize; 2]| {
            let tensor = b.make_tensor_view(data, [rows, columns], [Size::from(columns), 1.into()])?;
            b.make_partition_view(tensor, &tile)
        };
        let (lhs, rhs, out) =
            (tiles(lhs, m, k, [64, 32])?, tiles(rhs, k, n, [32, 64])?, tiles(out, m, n, [64, 64])?);
        let [i, j, _] = b.get_tile_block_id()?;
        let steps = b.get_index_space_shape(lhs, I32)?[1];
        let (zero, one, acc) = (b.scalar(0)?, b.scalar(1)?, b.splat(&[64, 64], 0f32)?);
        let [acc] = b.for_loop(zero, steps, one, [acc], |b, k, [acc]| {
            let (lhs, rhs) = (b.load_view(lhs, &[i, k])?, b.load_view(rhs, &[k, j])?);
            Ok([b.mmaf(lhs, rhs, acc)?])
        })?;
        b.store_view(acc, out, &[i, j]).map(drop)
    })?;
    b.finish()
}

#[test]
fn builds_a_matmul() {
    insta::assert_snapshot!(matmul().unwrap().to_string());
}

#[test]
fn threads_tokens_through_loops_and_branches() {
    let mut b = Builder::new();
    b.kernel("ordered", [Element::pointer(I32), I1.into()], |b, [cell, flag]| {
        let (first, second) = (b.load_ptr(cell)?, b.load_ptr(cell)?);
        b.store_ptr(cell, first)?;
        b.for_loop(first, second, first, [], |b, _, []| b.load_ptr(cell).map(|_| []))?;
        b.loop_([], |b, []| {
            b.if_then(flag, |b| b.break_(&[]))?;
            b.if_then(flag, |b| b.store_ptr(cell, second).map(drop)).map(|()| [])
        })?;
        b.load_ptr(cell).map(drop)
    })
    .unwrap();
    insta::assert_snapshot!(b.finish().unwrap().to_string());
}

/// For each access of the kernel that `body` builds, the positions of the accesses that it waits for.
fn waits(body: fn(&mut Builder, [Value; 2]) -> Result) -> Vec<Vec<usize>> {
    let mut b = Builder::new();
    b.kernel("k", [Element::pointer(I32); 2], body).unwrap();
    let m = b.finish().unwrap();
    let accesses: Vec<_> = m.walk_all().filter(|&op| m.kind(op).has_role(Role::Token)).collect();
    let earlier = |op| {
        let (mut open, mut found) = (vec![op], Vec::new());
        while let Some(op) = open.pop() {
            let sources = m.operands(op).iter().filter(|&&value| m.is_token(value));
            open.extend(sources.filter_map(|&token| m.def_op(token)).inspect(|&source| found.push(source)));
        }
        (0..accesses.len()).filter(|&position| found.contains(&accesses[position])).collect()
    };
    accesses.iter().map(|&op| earlier(op)).collect()
}

#[test]
fn accesses_happen_as_written_unless_threading_is_off() {
    fn store_then_load(b: &mut Builder, [p, q]: [Value; 2]) -> Result {
        let one = b.scalar(1)?;
        b.store_ptr(p, one).and_then(|_| b.load_ptr(q)).map(drop)
    }
    assert_eq!(waits(store_then_load), [vec![], vec![0]]);
    assert_eq!(waits(|b, pointers| store_then_load(b.thread_tokens(false), pointers)), [[], []]);
}

#[test]
fn a_load_waits_for_one_that_acquires() {
    let order = waits(|b, [flag, data]| {
        b.with(MemoryOrder::Acquire).with(MemoryScope::Device).load_ptr(flag)?;
        b.load_ptr(data).map(drop)
    });
    assert_eq!(order, [vec![], vec![0]]);
}

#[test]
fn an_access_with_its_own_token_keeps_it_and_is_waited_for() {
    let order = waits(|b, [p, q]| {
        let (one, fresh) = (b.scalar(1)?, b.make_token()?);
        b.store_ptr(p, one)?;
        b.after(fresh).store_ptr(q, one)?;
        b.load_ptr(p)?;
        b.after(fresh).load_ptr(q)?;
        b.store_ptr(q, one).map(drop)
    });
    assert_eq!(order, [vec![], vec![], vec![0, 1], vec![], vec![0, 1, 2, 3]]);
}

#[test]
fn loads_of_read_only_memory_are_not_ordered() {
    let order = waits(|b, [input, out]| {
        b.read_only(input)?;
        let one = b.scalar(1)?;
        let next = b.offset(input, one)?;
        b.store_ptr(out, one)?;
        let x = b.load_ptr(next)?;
        assert!(b.store_ptr(next, x).unwrap_err().message().contains("declared `read_only`"));
        b.store_ptr(out, x).map(drop)
    });
    assert_eq!(order, [vec![], vec![], vec![0]]);
}

#[test]
fn a_cast_is_the_op_that_its_types_need() {
    let mut b = Builder::new();
    b.begin_kernel("k", &[]).unwrap();
    let (float, integer) = (b.splat(&[4], 2f32).unwrap(), b.splat(&[4], 2).unwrap());
    assert_eq!(b.cast(float, F32, Signedness::Signed).unwrap(), float);
    let casts = [
        (float, F16),
        (float, I32),
        (float, I1),
        (integer, F32),
        (integer, I64),
        (integer, I8),
        (integer, I1),
    ];
    let kinds = casts.map(|(source, to)| {
        let cast = b.cast(source, to, Signedness::Signed).unwrap();
        assert_eq!(b.module().scalar_type(cast), to);
        b.module().kind(b.module().def_op(cast).unwrap()).mnemonic()
    });
    assert_eq!(kinds, ["ftof", "ftoi", "cmpf", "itof", "exti", "trunci", "cmpi"]);
}

#[test]
fn closures_can_give_the_callers_own_error() {
    #[derive(Debug)]
    enum Mine {
        Builder(Diagnostic),
        Unsupported,
    }
    impl From<Diagnostic> for Mine {
        fn from(error: Diagnostic) -> Mine {
            Mine::Builder(error)
        }
    }
    let mut b = Builder::new();
    let own = b.try_kernel("k", [I32.into(), I1.into()], |b, [n, flag]| {
        b.try_for_loop(n, n, n, [], |b, _, []| b.try_if_then(flag, |_| Err(Mine::Unsupported)).map(|()| []))
            .map(drop)
    });
    assert!(matches!(own, Err(Mine::Unsupported)));
    let misuse = b.try_kernel("k", [I32.into()], |b, [n]| b.try_if_then(n, |_| Ok(())));
    assert!(matches!(misuse, Err(Mine::Builder(error)) if error.message().contains("i1")));
    assert!(b.finish().unwrap().entries().is_empty());
}

/// Checks that `body` fails with `message`, on the line of the macro's own call.
macro_rules! refused {
    ($message:literal, $body:expr) => {{
        let body: fn(&mut Builder, [Value; 3]) -> Result<Value> = $body;
        let mut b = Builder::new();
        let error = b.kernel("k", [], |b, []| {
            let values = [b.splat(&[8, 4], 1f32)?, b.splat(&[4, 2], 1f32)?, b.scalar(1)?];
            body(b, values).map(drop)
        });
        let error = error.expect_err($message);
        assert!(error.message().contains($message), "{error}");
        let place = error.place().source.as_ref().unwrap();
        assert!(*place.file == *file!() && (line!()..line!() + 6).contains(&place.line), "{error}");
        assert!(b.finish().unwrap().entries().is_empty());
    }};
}

#[test]
fn misuse_is_an_error_at_the_call() {
    refused!("f8E4M3FN has no infinity", |b, _| {
        let tensor = b.alloca(F8E4M3FN, 8).and_then(|data| b.make_tensor_view(data, [6], [1]))?;
        b.make_tiled_view(tensor, &[8], Tiling::Partition, Some(Padding::NegInf), None)
    });
    refused!("expected rhs to have the type of lhs", |b, [x, y, _]| b.addf(x, y));
    refused!("a tile of f16, bf16, f32 or f64", |b, [.., i]| b.addf(i, i));
    refused!("to follow lhs", |b, [x, y, _]| b.splat(&[8, 2], 0f32).and_then(|acc| b.mmaf(y, x, acc)));
    refused!("powers of two, found 100", |b, _| b.splat(&[100], 0f32));
    refused!("powers of two, found 12", |b, [x, y, _]| b.cat(x, y, 0));
    refused!("takes no attribute Rounding", |b, [x, ..]| b.with(Rounding::Zero).negf(x));
    refused!("takes no mask", |b, [x, ..]| b.masked(x).negf(x));
    refused!("each of the 2 dimensions", |b, [x, ..]| b.permute(x, &[0, 5]));
    refused!("identity of type f32", |b, [x, ..]| b.reduce(x, 0, 0, |b, x, y| b.addf(x, y)));
    refused!("only pure ops", |b, [x, ..]| b.reduce(x, 0, 0f32, |b, x, _| b.print("", &[]).map(|_| x)));
    refused!("the carried values", |b, [x, y, i]| Ok(b.for_loop(i, i, i, [x], |_, _, _| Ok([y]))?[0]));
    refused!("in a `loop`", |b, [x, _, i]| Ok(
        b.for_loop(i, i, i, [x], |b, _, x| b.break_(&[]).map(|()| x))?[0]
    ));
    refused!("in a `loop`", |b, [x, ..]| b.break_(&[]).map(|()| x));
    refused!("no op can follow", |b, [x, ..]| b.return_().and_then(|()| b.negf(x)));
    refused!("must end with a terminator", |b, [x, ..]| b
        .begin_region(&[])
        .and_then(|_| b.end_region())
        .map(|_| x));
    refused!("powers of two, found 3", |b, [x, ..]| {
        let odd = b.module_mut().tile_type(&[3], I32);
        b.begin_region(&[odd]).map(|_| x)
    });
    refused!("cannot have 0 rhs", |b, [x, ..]| b.infer(OpKind::AddF, &[&[x]], &[]).map(|_| x));
    refused!("outside the region", |b, [.., i]| {
        let mut escaped = i;
        b.for_loop(i, i, i, [], |_, counter, []| Ok([]).inspect(|_| escaped = counter))?;
        b.negi(escaped)
    });
}

#[test]
fn a_refused_op_leaves_no_trace() {
    let mut b = Builder::new();
    b.kernel("k", [I32.into()], |b, [n]| {
        assert!(b.with(Attr::FlushToZero).addf(n, n).is_err());
        assert!(
            b.for_loop(n, n, n, [n], |b, i, _| b
                .cmpi(Comparison::Equal, i, n, Signedness::Signed)
                .map(|x| [x]))
                .is_err()
        );
        assert!(!b.module().is_used(n));
        b.negi(n).map(drop)
    })
    .unwrap();
    let module = b.finish().unwrap();
    assert_eq!(
        module.walk_all().map(|op| module.kind(op)).collect::<Vec<_>>(),
        [OpKind::NegI, OpKind::Return]
    );
}

#[test]
fn attributes_go_to_the_op_that_holds_a_region() {
    let mut b = Builder::new();
    b.kernel("k", [], |b, []| {
        let x = b.iota(8, I32)?;
        b.with(Attr::Reverse).scan(x, 0, 0, |b, x, y| b.addi(x, y)).map(drop)
    })
    .unwrap();
    assert!(b.finish().unwrap().to_string().contains("reverse=true"));
}

#[test]
fn open_types_do_not_verify() {
    let mut b = Builder::new();
    b.kernel("k", [], |b, []| b.literal(2.0).and_then(|two| b.ftof(two, F16)).map(drop)).unwrap();
    assert!(b.module().to_string().contains("ftof %0 : _ -> tile<*xf16>"));
    assert!(b.finish().unwrap_err().message().contains("infer-types"));
}
