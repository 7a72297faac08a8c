//! The fast ways to reduce, load and store, against the general ways or the host.

use std::sync::Arc;

use tegula_ir::{Diagnostic, OpKind, ScalarType, Verified};

use crate::vector::Selection;
use crate::{Buffer, Interpreter, Launch};

fn module(element: ScalarType, body: &str) -> Verified {
    let text = format!("entry @k(%in: tile<ptr<{element}>>, %out: tile<ptr<{element}>>) {{ {body} }}");
    tegula_ir::parse(&text).unwrap().verify().unwrap()
}

/// Gives what `%out` then points at, which is at first like `input`.
fn run(module: Verified, input: &[u8]) -> Result<Vec<u8>, Diagnostic> {
    let (mut input, mut output, addresses) = (input.to_vec(), input.to_vec(), [1 << 20, 1 << 30]);
    let launch = Launch { check: true, ..Launch::new([1, 1, 1], &addresses) };
    let buffers = [&mut input, &mut output]
        .into_iter()
        .zip(addresses)
        .map(|(bytes, address)| Buffer { address, bytes });
    Interpreter::new(Arc::new(module)).launch("k", launch, buffers.collect())?;
    Ok(output)
}

/// `%NAME` is a view of the pointer of that name.
fn view(
    name: &str,
    element: ScalarType,
    shape: [usize; 2],
    strides: [usize; 2],
    tile: [usize; 2],
) -> (String, String) {
    let tensor = format!("tensor_view<{}x{}x{element}, strides={strides:?}>", shape[0], shape[1]);
    let ty = format!("partition_view<tile=({}x{}), {tensor}>", tile[0], tile[1]);
    let text = format!(
        "%{name}_tensor = make_tensor_view %{name}, shape={shape:?}, strides={strides:?} : {tensor}
         %{name}_view = make_partition_view %{name}_tensor : {ty}\n"
    );
    (text, ty)
}

/// Stores the key and the tag that each line of 32 keeps. `choice` gives `%first` from `%a`, `%b`, `%i` and `%j`.
fn selecting(key: ScalarType, dim: usize, choice: &str) -> Verified {
    let ((source, source_type), (target, target_type)) =
        (view("in", key, [32, 32], [32, 1], [32, 32]), view("out", key, [32, 32], [32, 1], [1, 32]));
    let (zero, as_key) = match key {
        ScalarType::I32 => ("0", "bitcast %tags"),
        _ => ("0.0", "itof %tags signed"),
    };
    let body = format!(
        "{source}{target}
        %zero = constant <i32: 0> : tile<i32>
        %one = constant <i32: 1> : tile<i32>
        %x, %read = load_view_tko weak %in_view[%zero, %zero] : {source_type}, tile<i32> -> tile<32x32x{key}>, token
        %count = iota : tile<1024xi32>
        %square = reshape %count : tile<1024xi32> -> tile<32x32xi32>
        %seven = constant <i32: 7> : tile<32x32xi32>
        %three = constant <i32: 3> : tile<32x32xi32>
        %few = remi %square, %seven signed : tile<32x32xi32>
        %some = subi %few, %three : tile<32x32xi32>
        %keys, %tags = reduce %x, %some dim={dim} identities=[{zero} : {key}, 0 : i32]
            : tile<32x32x{key}>, tile<32x32xi32> -> tile<32x{key}>, tile<32xi32>
        (%a: tile<{key}>, %b: tile<{key}>, %i: tile<i32>, %j: tile<i32>) {{
          {choice}
          %key = select %first, %a, %b : tile<i1>, tile<{key}>
          %tag = select %first, %i, %j : tile<i1>, tile<i32>
          yield %key, %tag : tile<{key}>, tile<i32>
        }}
        %numbers = {as_key} : tile<32xi32> -> tile<32x{key}>
        %row0 = reshape %keys : tile<32x{key}> -> tile<1x32x{key}>
        %row1 = reshape %numbers : tile<32x{key}> -> tile<1x32x{key}>
        store_view_tko weak %row0, %out_view[%zero, %zero] : tile<1x32x{key}>, {target_type}, tile<i32> -> token
        store_view_tko weak %row1, %out_view[%one, %zero] : tile<1x32x{key}>, {target_type}, tile<i32> -> token"
    );
    module(key, &body)
}

fn has_selection(module: &Verified) -> bool {
    module.walk_all().any(|op| module.kind(op) == OpKind::Reduce && Selection::of(module, op).is_some())
}

#[test]
fn a_selection_keeps_what_its_body_would() {
    use ScalarType::*;
    for key in [F16, BF16, F32, F64, I32] {
        let numbers = [0.0, -0.0, 1.0, -1.0, 2.0, f64::NAN, f64::INFINITY];
        let bits = |i: usize| {
            let number = numbers[i * i * 31 / 7 % 11 % if i.is_multiple_of(5) { 7 } else { 5 }];
            key.float().map_or(number as i32 as u64, |format| format.from_f64(number))
        };
        let input: Vec<u8> =
            (0..1024).flat_map(|i| bits(i).to_le_bytes().into_iter().take(key.bytes())).collect();
        let compare = |how: &str, side: usize| match key {
            I32 => format!("cmpi {how} %a, %b, {} : tile<i32> -> tile<i1>", ["signed", "unsigned"][side]),
            _ => format!("cmpf {how} {} %a, %b : tile<{key}> -> tile<i1>", ["ordered", "unordered"][side]),
        };
        for variant in 0..16 {
            let [side, order, sign, dim] = [0, 1, 2, 3].map(|bit| variant >> bit & 1);
            let choice = format!(
                "%wins = {}\n %ties = {}
                 %lower = cmpi less_than %i, %j, {} : tile<i32> -> tile<i1>
                 %by_tag = andi %ties, %lower : tile<i1>
                 %first = ori %wins, %by_tag : tile<i1>",
                compare(["greater_than", "less_than"][order], side),
                compare("equal", 0),
                ["signed", "unsigned"][sign],
            );
            let fast = selecting(key, dim, &choice);
            let general = selecting(key, dim, &format!("%unused = addi %i, %j : tile<i32>\n{choice}"));
            assert!(has_selection(&fast) && !has_selection(&general));
            assert_eq!(run(fast, &input).unwrap(), run(general, &input).unwrap(), "{dim}: {choice}");
        }
    }
}

#[test]
fn a_body_that_looks_at_more_than_order_is_no_selection() {
    let against = |sides: &str, sign: &str| format!("cmpi less_than {sides}, {sign} : tile<i32> -> tile<i1>");
    for choice in [
        format!("%first = {}", against("%a, %i", "signed")),
        format!("%five = constant <i32: 5> : tile<i32>\n %first = {}", against("%a, %five", "signed")),
        format!(
            "%p = {}\n %q = {}\n %first = xori %p, %q : tile<i1>",
            against("%a, %b", "signed"),
            against("%a, %b", "unsigned")
        ),
    ] {
        assert!(!has_selection(&selecting(ScalarType::I32, 1, &choice)), "{choice}");
    }
}

#[test]
fn ragged_tiles_move_between_rows_and_columns() {
    let input: Vec<u16> = (0..27 * 21).collect();
    for (from, to) in [([1, 27], [21, 1]), ([21, 1], [1, 27])] {
        let ((source, source_type), (target, target_type)) = (
            view("in", ScalarType::I16, [27, 21], from, [32, 32]),
            view("out", ScalarType::I16, [27, 21], to, [32, 32]),
        );
        let body = format!(
            "{source}{target} %zero = constant <i32: 0> : tile<i32>
            %x, %read = load_view_tko weak %in_view[%zero, %zero] : {source_type}, tile<i32> -> tile<32x32xi16>, token
            store_view_tko weak %x, %out_view[%zero, %zero] : tile<32x32xi16>, {target_type}, tile<i32> -> token"
        );
        let output = run(module(ScalarType::I16, &body), bytemuck::cast_slice(&input)).unwrap();
        for (row, column) in (0..27).flat_map(|row| (0..21).map(move |column| (row, column))) {
            let at = |strides: [usize; 2]| row * strides[0] + column * strides[1];
            assert_eq!(output[2 * at(to)..][..2], input[at(from)].to_le_bytes());
        }
    }
}

/// Stores every `step`th byte of `%in`, or 255 from the twelfth on, to `target`.
fn gathering(step: i32, target: &str) -> Verified {
    let pointers = |name: &str, base: &str, offsets: &str| {
        format!(
            "%{name}1 = reshape {base} : tile<ptr<i8>> -> tile<1xptr<i8>>
             %{name}16 = broadcast %{name}1 : tile<1xptr<i8>> -> tile<16xptr<i8>>
             %{name} = offset %{name}16, {offsets} : tile<16xptr<i8>>, tile<16xi32> -> tile<16xptr<i8>>"
        )
    };
    let body = format!(
        "%lanes = iota : tile<16xi32>
        %step = constant <i32: {step}> : tile<16xi32>
        %spread = muli %lanes, %step : tile<16xi32>
        %twelve = constant <i32: 12> : tile<16xi32>
        %mask = cmpi less_than %lanes, %twelve, signed : tile<16xi32> -> tile<16xi1>
        %padding = constant <i8: -1> : tile<16xi8>
        {}\n{}
        %x, %read = load_ptr_tko weak %from, %mask, %padding
            : tile<16xptr<i8>>, tile<16xi1>, tile<16xi8> -> tile<16xi8>, token
        store_ptr_tko weak %to, %x : tile<16xptr<i8>>, tile<16xi8> -> token",
        pointers("from", "%in", "%spread"),
        pointers("to", target, "%lanes"),
    );
    module(ScalarType::I8, &body)
}

#[test]
fn a_gather_is_masked_bounded_and_checked_for_races() {
    let input: Vec<u8> = (0..60).collect();
    let output = run(gathering(5, "%out"), &input).unwrap();
    assert_eq!(output[..16], [0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 255, 255, 255, 255]);
    for (step, target, cause) in
        [(6, "%out", "out of bounds"), (-1, "%out", "out of bounds"), (5, "%in", "earlier read")]
    {
        let error = run(gathering(step, target), &input).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
