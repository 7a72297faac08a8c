//! The verifier's rules on control flow, types and views, and how it reports.

use tegula::bytecode;
use tegula::ir::{Origin, Version};

use crate::{fixture, verified};

const PARAMETERS: &str = "%c: tile<i1>, %i: tile<i32>, %f: tile<f32>, %v: tile<8xf32>, %p: tile<ptr<f32>>, \
    %t: tensor_view<8x8xf32, strides=[8,1]>, %w: partition_view<tile=(4), tensor_view<8xf32, strides=[1]>>, \
    %m: partition_view<tile=(8), tensor_view<8xf32, strides=[1], #cuda_tile.ptr_attr<multicast>>>";

/// Each line is ops, then `=>` and a part of the error that they must give.
fn assert_refused(table: &str) {
    for (ops, message) in table.trim().lines().map(|line| line.split_once(" => ").unwrap()) {
        let ops = ops.replace("FOR", "for %k in (%i to %i, step %i) : tile<i32>");
        let ops = ops.replace(
            "REDUCE",
            "%r = reduce %v dim=0 identities=[0.0 : f32] : _ -> tile<f32> (%a: tile<f32>, %b: tile<f32>)",
        );
        let error = verified(format!("testing$func @f({PARAMETERS}) {{\n{ops}\n}}")).expect_err(&ops);
        assert!(
            error.message().contains(message) && matches!(error.place().origin, Origin::Text { line: 2, .. }),
            "{ops}: {error}"
        );
    }
}

#[test]
fn where_terminators_may_stand() {
    assert_refused(
        "
        break => must stand in a `loop`
        if %c { break } => must stand in a `loop`
        FOR { break } => must stand in a `loop`
        loop { FOR { if %c { break } } } => must stand in a `loop`
        loop { REDUCE { if %c { break } yield %a : _ } } => must stand in a `loop`
        continue => must stand in a `for` or `loop`
        if %c { continue } => must stand in a `for` or `loop`
        FOR { REDUCE { if %c { continue } yield %a : _ } } => must stand in a `for` or `loop`
        FOR { if %c { return } } => cannot leave a `for`
        FOR { loop { return } } => cannot leave a `for`
        REDUCE { FOR {} yield %a : _ } => cannot stand in the body
        REDUCE { %x = assume div_by<2>, %i : tile<i32> yield %a : _ } => cannot stand in the body
        REDUCE { return } => cannot leave a `reduce`
        loop { yield } => must stand directly in an `if`
        yield => must stand directly in an `if`
        loop { break continue } => must be the last op
        REDUCE { assert %c, \"\" : _ yield %a : _ } => only pure ops
        ",
    );
    let allowed = "entry @k(%c: tile<i1>) { loop { if %c { if %c { break } else { continue } } else { loop { return } } } }";
    verified(allowed).unwrap();
}

#[test]
fn what_loops_and_branches_carry() {
    assert_refused(
        "
        FOR { continue %i : _ } => expected the carried values, (), found (tile<i32>)
        %r = FOR iter_values(%x = %i) -> (tile<f32>) { continue %x : _ } => type of carried value[0]
        %r = FOR iter_values(%x = %i) -> (tile<i32>) { continue %f : _ } => expected the carried values
        %r = FOR {} => names are given for 1
        for %k in (%f to %f, step %f) : tile<f32> {} => lower to be a scalar of i1
        for %k in (%i to %i, step %i) : tile<i64> {} => the counter
        for %k in (%i to %c, step %i) : tile<i32> {} => upper to have the type of lower
        loop { break %i : _ } => expected the results of the `loop`
        %r = loop : tile<f32> { break %i : _ } => expected the results of the `loop`
        loop iter_values(%x = %i) : tile<i32> { continue } => expected the carried values
        loop iter_values(%x = %i) : tile<i32>, tile<i32> {} => a type for each of 1 iter_values
        loop iter_values(%x = %t) : tensor_view<8x8xf32, strides=[8,1]> { break } => a tile or token
        %r = loop : partition_view<tile=(4), tensor_view<8xf32, strides=[1]>> { break %w : _ } => a tile or token
        if %i {} => condition to be a scalar of i1
        %r = if %c -> (tile<i32>) { yield %i : _ } => needs an `else`
        %r = if %c -> (tile<i32>) { yield %i : _ } else {} => `else` region's yield to have 1 values
        %r = if %c -> (tile<i32>) { yield %f : _ } else { yield %i : _ } => `then` region's yield[0]
        if %c { yield %i : _ } => to have 0 values
        %r = if %c -> (tensor_view<8x8xf32, strides=[8,1]>) { yield %t : _ } else { yield %t : _ } => a tile or token
        if %c { %x = negi %i : tile<i32> } %y = negi %x : tile<i32> => `%x` is not defined here
        %i = negi %i : tile<i32> => `%i` is defined twice
        ",
    );
}

#[test]
fn types_by_themselves() {
    let table = "
        tile<5x4xf32> => powers of two, found 5
        tile<0xf32> => powers of two, found 0
        tile<?xf32> => must be static
        tile<4096x8192xi1> => over the limit
        tile<f4E2M1FN> => an even number of elements
        tile<4xtile<f32>> => a number or pointer type
        tile<ptr<i4>> => cannot have i4 elements
        tile<ptr<ptr<f32>>> => expected a number type
        tensor_view<0xf32, strides=[1]> => extents must be positive
        tensor_view<8xf32, strides=[-5]> => strides must be positive
        tensor_view<8x8xf32, strides=[1]> => expected 2 strides
        tensor_view<8xf32> => expected `,`
        tensor_view<8xf32, strides=[x]> => a stride or `?`
        tensor_view<f32, strides=[]> => rank 0 has no strides
        partition_view<tile=(), tensor_view<f32>> => at least one dimension
        partition_view<tile=(4), TENSOR> => the tensor's rank 2
        partition_view<tile=(4x6), TENSOR> => powers of two, found 6
        partition_view<tile=(1099511627776x1), TENSOR> => over the limit
        partition_view<tile=(4x4), tile<f32>> => expected a tensor view type
        partition_view<tile=(4x4), TENSOR, dim_map=[0]> => each of the 2 dimensions once
        partition_view<tile=(4x4), TENSOR, dim_map=[0, 0]> => each of the 2 dimensions once
        partition_view<tile=(4x4), TENSOR, dim_map=[0, 2]> => each of the 2 dimensions once
        partition_view<tile=(4x4), TENSOR, dim_map=[-1, 0]> => out of range
        partition_view<tile=(4x4), padding_value = nan, TENSOR> => needs floating-point elements
        strided_view<tile=(4x4), traversal_strides=[1], TENSOR> => expected 2 traversal strides
        strided_view<tile=(4x4), traversal_strides=[1, 0], TENSOR> => must be positive
        gather_scatter_view<tile=(4x4), TENSOR, sparse_dim=2> => sparse_dim below the rank";
    let lines = table.trim().lines().map(|line| {
        format!("%x = iota : {}\n", line.replace("TENSOR", "tensor_view<8x8xi32, strides=[8,1]>"))
    });
    assert_refused(&lines.collect::<String>());
}

#[test]
fn single_ops() {
    assert_refused(
        "
        %x = iota : tile<512xi8> => cannot count 512
        %x = iota : tile<i64> => of rank 1
        %x = negi %i overflow<no_unsigned_wrap> : tile<i32> => cannot promise
        %x = addf %f, %f rounding<approx> : tile<f32> => expected the rounding mode nearest_even
        %x = ftof %f : _ -> tile<f8E8M0FNU> => zero or positive_inf
        %x = ftof %f rounding<negative_inf> : _ -> tile<f16> => nearest_even or zero
        %x = ftof %f : _ -> tile<f32> => two different types
        %x = itof %i signed : _ -> tile<f8E8M0FNU> => another float type
        %x = bitcast %f : _ -> tile<tf32> => of one width
        %x = exti %i signed : _ -> tile<i32> => wider than i32
        %x = reshape %v : _ -> tile<4xf32> => a result of 8 elements
        %x = reshape %v : _ -> tile<8xi32> => the element type of source
        %x = pack %f : _ -> tile<4xi8> => of rank 1
        %x = pack %v : _ -> tile<16xi8> => expected one size
        %x = insert %v, %v[%c] : _, tile<8xf32> => a scalar of i32
        %x = fpowi %f, %f : tile<f32>, _ => a tile of i1, i8, i16 or i32
        print \"%d\" => the format takes 1 values, found 0
        %x = make_partition_view %t : tensor_view<8x8xf32, strides=[8,1]> => a partition_view of
        %x = make_tensor_view %p, shape = [], strides = [] : tensor_view<f32, #cuda_tile.ptr_attr<none>> => pointer kind
        %x, %y = load_view_tko weak %w[%i] inbounds = [true, true] : _, _ -> tile<4xf32>, token => 1 values for inbounds
        %x, %y = load_view_tko weak %m[%i] : _, _ -> tile<8xf32>, token => only the multimem ops
        %x, %y = multimem_load_reduce_view_tko weak %w[%i] : _, _ -> tile<4xf32>, token => a view of multicast memory
        %x = multimem_reduce_view_tko acquire sys %m, %v[%i] : _, _, _ -> token => relaxed or release
        %x = multimem_reduce_view_tko relaxed sys %m, %v[%i] {reduction = 2} : _, _, _ -> token => i32 or i64 for max
        %x = negf %f {flush_to_zero} : tile<f32> => has no attribute `flush_to_zero`
        ",
    );
}

#[test]
fn debug_scopes_belong_to_their_entry() {
    let text = String::from_utf8(fixture(Version::V13_1, "mlir")).unwrap();
    for (from, to, message) in [
        ("loc(#call)\n", "loc(#inside)\n", "must lie in the subprogram of its entry"),
        ("} loc(#top)", "}", "must lie in the subprogram of its entry"),
        ("linkageName = \"scale\"", "linkageName = \"other\"", "linkage name"),
        ("compileUnit = #unit", "compileUnit = #file", "of the wrong kind"),
        ("@\"a name with spaces\"", "@scale", "defined twice"),
    ] {
        let error = verified(text.replace(from, to)).unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }
}

#[test]
fn several_errors_come_at_once_with_excerpts() {
    let text =
        "entry @k(%i: tile<i32>) {\n\t%x = addf %i, %i : tile<i32>\n  %ok = negi %i : tile<i32>\n  break\n}";
    let errors = tegula::load("two.mlir", text.as_bytes()).unwrap().verify().unwrap_err();
    insta::assert_snapshot!(errors.iter().map(|error| error.render(Some(text))).collect::<String>());
}

#[test]
fn an_error_in_bytecode_has_its_offset_and_source_line() {
    let mut bytes = fixture(Version::V13_1, "tilebc");
    let module = bytecode::read(&bytes).unwrap();
    let product = module.walk_all().find(|&op| module.kind(op).mnemonic() == "mulf").unwrap();
    let Origin::Byte(offset) = module.origin(product) else { panic!("it was read from bytecode") };
    // After the opcode, the type and the flags.
    bytes[offset as usize + 3] = tegula::ir::Rounding::Approx as u8;
    let error = verified(bytes).unwrap_err().to_string();
    assert!(
        error.starts_with(&format!(
            "test.mlir: byte {offset} (from kernel.py:21:11): `mulf`: expected the rounding"
        )),
        "{error}"
    );
}
