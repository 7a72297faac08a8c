//! Type inference. Element types and shapes are solved apart: the first by unification, the second by flowing
//! forward and broadcasting where they meet.

mod elements;
mod shapes;

use tegula_ir::scalar::Rounding::NearestEven;
use tegula_ir::{
    Attr, Def, Dense, Diagnostic, Element, Module, Number, Op, OpKind, ScalarType, TypeData, Value, ValueMap,
};

use self::elements::Known;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Gives every open value a type, and broadcasts operands to the shapes that their ops need.
///
/// - Element types never convert: the operands and results that an op ties together get one type, across loops
///   and branches. Only a literal takes whichever type its use has. With nothing to go by, a value is `f32` if
///   a float op or literal touches it, and otherwise `i32`.
/// - An `itof` or `exti` of a value whose element type is open stands for any conversion, or for none.
/// - Shapes combine as in NumPy. A carried value or branch result gets the shape that holds all that flows into it.
///
/// A conflict is an error at the op that meets it, with a note at each of the two places that disagree.
///
/// ```
/// use tegula_ir::{Builder, ScalarType::F16};
///
/// let mut b = Builder::new();
/// b.defer_types(true).kernel("scale", [F16.into()], |b, [factor]| {
///     let (ramp, half) = (b.iota(8, tegula_ir::ScalarType::I32)?, b.literal(0.5)?);
///     let tile = b.itof(ramp, F16, tegula_ir::Signedness::Signed)?;
///     b.fma(tile, factor, half).map(drop)
/// })?;
/// let mut module = b.into_module();
/// tegula_passes::infer_types(&mut module)?;
/// assert!(module.verify()?.to_string().contains("constant <f16: 5.000000e-01> : tile<8xf16>"));
/// # Ok::<(), tegula_ir::Diagnostic>(())
/// ```
pub fn infer_types(module: &mut Module) -> Result {
    let m = module;
    m.check_structure()?;
    separate_literals(m);
    let ops: Vec<_> = m.walk_all().collect();
    let is_cast = |&op: &Op| {
        matches!(m.kind(op), OpKind::IToF | OpKind::ExtI) && m.type_of(m.operands(op)[0]).element().is_none()
    };
    let casts: Vec<_> = ops.iter().copied().filter(is_cast).collect();
    let mut elements = elements::solve(m, &ops)?;
    let shapes = shapes::solve(m, &ops)?;

    let parameters = m.entries().iter().flat_map(|entry| m.args(entry.body));
    let defined = ops
        .iter()
        .flat_map(|&op| m.results(op).iter().chain(m.regions(op).iter().flat_map(|&region| m.args(region))));
    let open: Vec<_> = parameters.chain(defined).copied().filter(|&value| m.is_open(value)).collect();
    let mut literals = vec![false; m.value_count()];
    for value in open {
        let data = match elements.get(value) {
            Known::Other(ty) => m.type_data(ty).clone(),
            Known::Element(element) => TypeData::tile(shapes.get(value), element),
        };
        data.check().map_err(|problem| note(m, value, problem))?;
        let ty = m.intern(data);
        m.set_type(value, ty);
        literals[value.index()] = m.constant(value).is_some();
    }
    for &op in &ops {
        convert_numbers(m, op).map_err(|problem| m.error(op, problem))?;
    }
    ops.into_iter().try_for_each(|op| shapes::broadcast_operands(m, op, &literals))?;
    casts.into_iter().try_for_each(|op| settle_cast(m, op))
}

/// Replaces what `Builder::cast` made of an open value by the conversion that its type needs, if any.
fn settle_cast(m: &mut Module, op: Op) -> Result {
    let Some(to) = m.type_of(m.result(op)).element().and_then(Element::scalar) else { return Ok(()) };
    let (source, signedness) = (m.operands(op)[0], m.signedness(op));
    let from = m.type_of(source).element().and_then(Element::scalar);
    let widens = |from: ScalarType| match m.kind(op) {
        OpKind::IToF => to.is_float(),
        _ => to.is_integer() && from.bits() < to.bits(),
    };
    let is_right = from.is_some_and(|from| from.is_integer() && widens(from));
    if !is_right {
        let cast = m.build_before(op, |b| b.cast(source, to, signedness))?;
        m.replace(op, &[cast]);
    }
    Ok(())
}

/// Gives each use of an open literal a copy of its own, so that one `1` can serve two types.
fn separate_literals(m: &mut Module) {
    for op in m
        .walk_all()
        .filter(|&op| m.dense(op).is_some_and(Dense::is_splat) && m.is_open(m.result(op)))
        .collect::<Vec<_>>()
    {
        for other in m.uses(m.result(op)).skip(1).collect::<Vec<_>>() {
            let copy = m.clone_op(op, &mut ValueMap::default());
            m.insert_after(op, copy);
            m.set_operand(other.op, other.index, m.result(copy));
        }
    }
}

/// Converts a literal, or the identities of a reduction or scan, to the types that its results now have.
fn convert_numbers(m: &mut Module, op: Op) -> std::result::Result<(), String> {
    let converted =
        |number: Number, result: Value| match m.type_of(result).element().and_then(Element::scalar) {
            Some(to) => convert(number, to),
            None => Ok(number),
        };
    if let Some(dense) =
        m.dense(op).filter(|dense| m.type_of(m.result(op)).element() != Some(dense.element().into()))
    {
        let numbers =
            dense.stored().map(|bits| converted(Number { ty: dense.element(), bits }, m.result(op)));
        let numbers = numbers.collect::<std::result::Result<Vec<_>, _>>()?;
        m.set_attr(op, Attr::Value(Dense::new(numbers[0].ty, numbers.iter().map(|number| number.bits))));
    } else if !m.identities(op).is_empty() {
        let identities = m
            .identities(op)
            .iter()
            .zip(m.results(op))
            .map(|(&identity, &result)| converted(identity, result));
        m.set_attr(op, Attr::Identities(identities.collect::<std::result::Result<_, _>>()?));
    }
    Ok(())
}

fn convert(number: Number, to: ScalarType) -> std::result::Result<Number, String> {
    let integer =
        if number.ty == ScalarType::I1 { number.bits as i64 } else { number.ty.sign_extend(number.bits) };
    match (number.ty.float(), to.float()) {
        _ if number.ty == to => Ok(number),
        // Conversions to 8 bits and fewer saturate.
        (Some(from), Some(format)) if format.bits() <= 8 => {
            Ok(Number::from_bits(to, format.convert_saturating(from, number.bits, NearestEven)))
        }
        (None, Some(format)) if format.bits() <= 8 => Ok(Number::from_bits(
            to,
            format.from_int_saturating(ScalarType::I64.int(), integer as u64, true, NearestEven),
        )),
        (Some(format), Some(_)) => Ok(Number::from_f64(to, format.to_f64(number.bits))),
        (None, Some(format)) => Ok(Number::from_bits(
            to,
            format.from_int(ScalarType::I64.int(), integer as u64, true, NearestEven),
        )),
        (None, None) if [true, false].iter().any(|&signed| to.int().holds(integer.into(), signed)) => {
            Ok(Number::from_bits(to, integer as u64))
        }
        (None, None) => Err(format!("the literal {integer} does not fit in {to}")),
        (Some(_), None) => Err(format!("the float literal {number} is used as {to}")),
    }
}

/// A remark at the place that defines `value`.
fn note(m: &Module, value: Value, message: impl std::fmt::Display) -> Diagnostic {
    match m.def(value) {
        Def::Result(op, _) => m.error(op, message),
        Def::Arg(region, position) => {
            let message = format_args!("argument {position}: {message}");
            match (m.owner(region), m.entries().iter().find(|entry| entry.body == region)) {
                (Some(op), _) => m.error(op, message),
                (None, Some(entry)) => m.entry_error(entry, message),
                (None, None) => Diagnostic::new(message),
            }
        }
    }
}

/// The values that the operands of a terminator or the initial values of a loop flow into.
fn receivers(m: &Module, op: Op) -> &[Value] {
    let carried = |op: Op| &m.args(m.regions(op)[0])[usize::from(m.kind(op) == OpKind::For)..];
    match (m.kind(op), m.exit_target(op)) {
        (OpKind::For | OpKind::Loop, _) => carried(op),
        (OpKind::Continue, Some(target)) => carried(target),
        (_, Some(target)) => m.results(target),
        _ => &[],
    }
}
