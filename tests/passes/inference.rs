//! Type inference, from text and from the builder.

use tegula::ir::ScalarType::{F16, F32, I8, I32};
use tegula::ir::{Builder, Element, Origin, Signedness};
use tegula::passes::infer_types;

use crate::run;

#[test]
fn solves_across_regions_and_broadcasts() {
    let text = "
    entry @k(%p: tile<ptr<f16>>, %n: tile<i64>, %flag: tile<i1>) {
      %zero = constant <i32: 0> : _
      %one = constant <i32: 1> : _
      %lanes = iota : tile<8xi32>
      %pointers = offset %p, %lanes : _, _ -> _
      %total = for %i in (%zero to %n, step %one) : _ iter_values(%sum = %zero) -> (_) {
        %x, %t = load_ptr_tko weak %pointers, %flag : _, _ -> _, token
        %term = if %flag -> (_) { yield %x : _ } else { yield %one : _ }
        %next = addf %sum, %term : _
        continue %next : _
      }
      %all = reduce %total dim=0 identities=[0] : _ -> _ (%a: _, %b: _) {
        %s = addf %a, %b : _
        yield %s : _
      }
      %done = store_ptr_tko weak %pointers, %all : _, _ -> token
    }";
    insta::assert_snapshot!(run("infer-types", text).unwrap().to_string());
}

/// The lines of an error and of its notes.
fn conflict(body: &str, message: &str) -> Vec<u32> {
    let error = run("infer-types", &format!("entry @k(%n: tile<i32>) {{\n{body}\n}}")).unwrap_err();
    assert!(error.message().contains(message), "{error}");
    let line = |origin| if let Origin::Text { line, .. } = origin { line } else { 0 };
    [&error].into_iter().chain(error.notes()).map(|part| line(part.place().origin)).collect()
}

#[test]
fn a_conflict_names_both_places() {
    let elements = "%a = constant <f32: 1.0> : tile<f32>
                    %b = constant <f16: 1.0> : tile<f16>
                    %c = negf %a : _
                    %d = addf %c, %b : _";
    assert_eq!(conflict(elements, "f32 and f16"), [5, 2, 3]);
    let shapes = "%a = iota : tile<4xi32>
                  %b = iota : tile<8xi32>
                  %r = for %i in (%n to %n, step %n) : _ iter_values(%x = %a) -> (_) {
                    continue %b : _
                  }";
    assert_eq!(conflict(shapes, "[4] and [8]"), [5, 2, 3]);
    let growing = "%a = iota : tile<1xi32>
                   %r = for %i in (%n to %n, step %n) : _ iter_values(%x = %a) -> (_) {
                     %y = cat %x, %x dim = 0 : _, _ -> _
                     continue %y : _
                   }";
    assert_eq!(conflict(growing, "[2] and [4]")[0], 5);
    assert_eq!(conflict("%h = constant <f64: 0.5> : _\n%x = addi %n, %h : _", "float literal"), [2]);
    assert_eq!(
        conflict("%h = constant <i64: 5000000000> : _\n%x = addi %n, %h : _", "does not fit in i32"),
        [2]
    );
}

#[test]
fn an_accumulator_takes_its_shape_from_the_product() {
    let mut b = Builder::new();
    b.defer_types(true);
    let mut sum = None;
    b.kernel("k", [Element::pointer(F16), I32.into()], |b, [data, steps]| {
        let tensor = b.make_tensor_view(data, [64, 64], [64, 1])?;
        let tiles = b.make_partition_view(tensor, &[16, 16])?;
        let (zero, one) = (b.literal(0)?, b.literal(1)?);
        let carried = b.for_loop(zero, steps, one, [zero], |b, k, [acc]| {
            let tile = b.load_view(tiles, &[zero, k])?;
            // The identity converts, though the tile has its type already.
            b.reduce(tile, 0, 0, |b, x, y| b.addf(x, y))?;
            Ok([b.mmaf(tile, tile, acc)?])
        })?;
        sum = Some(carried[0]);
        Ok(())
    })
    .unwrap();
    let mut module = b.into_module();
    infer_types(&mut module).unwrap();
    assert_eq!(module.verify().unwrap().type_of(sum.unwrap()).to_string(), "tile<16x16xf32>");
}

#[test]
fn open_values_can_be_broadcast_and_cast() {
    let (mut b, mut made) = (Builder::new(), Vec::new());
    b.defer_types(true)
        .kernel("k", [F32.into(), I32.into()], |b, [x, n]| {
            let (lanes, zero) = (b.splat(&[4], 1f32)?, b.literal(0)?);
            let [row] = b.for_loop(zero, n, n, [zero], |b, _, [sum]| Ok([b.fma(lanes, x, sum)?]))?;
            assert!(b.shape(row).unwrap_err().message().contains("its shape is open"));
            assert_eq!((b.shape(lanes)?, b.module().known_shape(row)), (&[4][..], None));
            let matrix = b.broadcast_to(row, &[8, 4])?;
            assert_eq!(b.shape(matrix)?, [8, 4]);
            for to in [F32, F16, I8] {
                let cast = b.cast(matrix, to, Signedness::Signed)?;
                made.push(b.reshape(cast, &[32])?);
            }
            Ok(())
        })
        .unwrap();
    let mut m = b.into_module();
    infer_types(&mut m).unwrap();
    let m = m.verify().unwrap();
    let source = |value| m.def_op(m.operands(m.def_op(value).unwrap())[0]).unwrap();
    let found: Vec<_> =
        made.iter().map(|&value| format!("{} {}", m.kind(source(value)), m.type_of(value))).collect();
    assert_eq!(found, ["broadcast tile<32xf32>", "ftof tile<32xf16>", "ftoi tile<32xi8>"]);
}
