//! Each op has a builder method that makes it, with types that verify.

use std::collections::BTreeSet;

use tegula_ir::ScalarType::*;
use tegula_ir::Signedness::Signed;
use tegula_ir::{
    Assumption, AtomicMode, Builder, Comparison, Dense, Diagnostic, Element, Number, OpKind, PointerKind,
    PointerType, Reduction, Value,
};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Calls each method with the same arguments, and checks that it makes the op of its name.
macro_rules! each {
    ($b:ident $args:tt: $($method:ident)*) => {$(
        let result = $b.$method$args?;
        let kind = $b.module().kind($b.module().def_op(result).unwrap());
        assert_eq!(kind.mnemonic().trim_end_matches("_tko"), stringify!($method));
    )*};
}

fn arithmetic(b: &mut Builder) -> Result {
    let (x, i, flag) = (b.splat(&[8], 1f32)?, b.iota(8, I32)?, b.splat(&[8], true)?);
    each!(b(x): absf ceil cos cosh exp exp2 floor log log2 negf rsqrt sin sinh sqrt tan tanh pack);
    each!(b(x, x): addf atan2 divf fpowf maxf minf mulf remf subf);
    each!(b(i): absi negi);
    each!(b(i, i): addi andi mulhii muli ori shli subi xori);
    each!(b(i, i, Signed): divi maxi mini remi shri);
    each!(b(x, x, x): fma);
    each!(b(x, i): fpowi);
    each!(b(Comparison::Equal, x, x): cmpf);
    each!(b(Comparison::Equal, i, i, Signed): cmpi);
    each!(b(flag, x, x): select);
    each!(b(x, I32): bitcast);
    each!(b(x, BF16): ftof);
    each!(b(x, I8, Signed): ftoi);
    each!(b(i, F64, Signed): itof);
    each!(b(i, I64, Signed): exti);
    each!(b(i, I4): trunci);
    b.assert(flag, "true")
}

fn shapes(b: &mut Builder, index: Value) -> Result {
    let mut splat = |shape: &[usize], ty| b.splat(shape, Number::from_f64(ty, 1.0));
    let (x, bytes, sums, row) =
        (splat(&[32, 32], F32)?, splat(&[32, 32], I8)?, splat(&[32, 32], I32)?, splat(&[1, 32], F32)?);
    let (narrow, scales) =
        (splat(&[32, 32], F8E5M2)?, [splat(&[32, 1], F8E8M0FNU)?, splat(&[1, 32], F8E8M0FNU)?]);
    let flat = splat(&[64], I8)?;
    each!(b(row, &[4, 32]): broadcast);
    each!(b(row, &[32]): reshape);
    each!(b(row, &[1, 0]): permute);
    each!(b(row, row, 1): cat);
    each!(b(x, &[index, index], &[4, 8]): extract);
    each!(b(row, x, &[index, index]): insert);
    each!(b(flat, F4E2M1FN): unpack);
    each!(b(index, Assumption::div_by(1)): assume);
    each!(b(x, x, x): mmaf);
    each!(b(narrow, narrow, x, scales): mmaf_scaled);
    each!(b(bytes, bytes, sums, [Signed; 2]): mmai);
    each!(b(x, 0, 0f32, |b, x, y| b.addf(x, y)): reduce scan);
    Ok(())
}

fn memory(b: &mut Builder, data: Value, index: Value) -> Result {
    let (tile, address, token) = (b.iota(8, I32)?, b.ptr_to_int(data)?, b.make_token()?);
    let tensor = b.make_tensor_view(data, [64], [1])?;
    let view = b.make_partition_view(tensor, &[8])?;
    let everywhere =
        b.ptr_to_ptr(data, Element::Pointer(PointerType::new(I32, Some(PointerKind::Multicast))))?;
    let everywhere = b
        .make_tensor_view(everywhere, [index], [1])
        .and_then(|tensor| b.make_partition_view(tensor, &[8]))?;
    b.global("table", 4, Dense::splat(1))?.constant = true;
    b.get_tensor_shape(tensor, I64).and(b.get_index_space_shape(view, I32))?;
    b.get_tile_block_id().and(b.get_num_tile_blocks())?;
    each!(b(tensor, &[8], &[2]): make_strided_view);
    each!(b(tensor, &[8], 0): make_gather_scatter_view);
    each!(b(address, Element::pointer(F16)): int_to_ptr);
    each!(b(data): load_ptr);
    each!(b(data, index): offset store_ptr);
    each!(b(data, AtomicMode::Add, index): atomic_rmw);
    each!(b(data, index, index): atomic_cas);
    each!(b(view, &[index]): load_view);
    each!(b(tile, view, &[index]): store_view);
    each!(b(view, &[index], AtomicMode::Max, tile): atomic_red_view);
    each!(b(everywhere, &[index], Reduction::Or): multimem_load_reduce_view);
    each!(b(everywhere, &[index], Reduction::Or, tile): multimem_reduce_view);
    each!(b(tile, everywhere, &[index]): multimem_store_view);
    each!(b(F32, 16): alloca);
    each!(b("table"): get_global);
    each!(b(&[token, token]): join_tokens);
    each!(b(token): memory_fence_alias);
    each!(b(): gdc_wait gdc_launch_dependents);
    each!(b("%d", &[tile]): print);
    Ok(())
}

#[test]
fn the_builder_makes_every_op() {
    let mut b = Builder::new();
    let built = b.kernel("all", [Element::pointer(I32), I32.into(), I1.into()], |b, [data, index, flag]| {
        arithmetic(b).and(shapes(b, index)).and(memory(b, data, index))?;
        b.for_loop(index, index, index, [], |_, _, []| Ok([]))?;
        b.loop_([], |b, []| b.if_then(flag, |b| b.break_(&[])).map(|()| [])).map(drop)
    });
    let module = built.and_then(|()| b.finish()).unwrap();
    let made: BTreeSet<_> = module.walk_all().map(|op| module.kind(op)).collect();
    let missing: Vec<_> = OpKind::ALL.iter().filter(|kind| !made.contains(kind)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
