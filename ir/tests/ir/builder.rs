//! The builder: what it makes, and how it reports misuse.

use tegula_ir::ScalarType::{F16, F32, I1, I32};
use tegula_ir::{
    Attr, Builder, Comparison, Diagnostic, Element, OpKind, Rounding, Signedness, Size, Value, Verified,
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
    b.thread_tokens(true);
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
