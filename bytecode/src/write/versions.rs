//! Which version a module needs.

use std::fmt::Arguments;

use tegula_ir::Version::{self, *};
use tegula_ir::{
    AtomicMode, DebugNode, Diagnostic, Element, Entry, Global, HintValue, Hints, Module, Op, OpKind,
    Rounding, ScalarType, Tiling, Type, TypeData, Value, Verified, Visibility,
};

/// What uses a feature.
#[derive(Clone, Copy)]
enum User<'m> {
    Module,
    Global(&'m Global),
    Entry(&'m Entry),
    Op(Op),
}

/// The oldest version whose bytecode can hold `module`.
pub fn lowest_version(module: &Verified) -> Version {
    let mut lowest = V13_1;
    Scan::run(module, |since, _, _| lowest = lowest.max(since));
    lowest
}

/// Refuses the first feature of `m` that `version` lacks.
pub(super) fn check(m: &Module, version: Version) -> Result<(), Diagnostic> {
    let mut first = None;
    if version < Version::LATEST {
        Scan::run(m, |since, user, feature| {
            if since > version && first.is_none() {
                let message = format!("{feature} needs version {since}, and {version} was asked for");
                first = Some(match user {
                    User::Module => Diagnostic::new(message),
                    User::Global(global) => {
                        Diagnostic::new(format_args!("global `{}`: {message}", global.name.escape_debug()))
                            .at(m.place_at(global.origin, tegula_ir::DebugId::UNKNOWN))
                    }
                    User::Entry(entry) => m.entry_error(entry, message),
                    User::Op(op) => m.error(op, message),
                });
            }
        });
    }
    first.map_or(Ok(()), Err)
}

/// Tells `found` of the features that a module uses and 13.1 lacks.
struct Scan<'m, F> {
    m: &'m Module,
    user: User<'m>,
    seen_types: Vec<bool>,
    found: F,
}

impl<'m, F: FnMut(Version, User<'m>, Arguments)> Scan<'m, F> {
    fn run(m: &'m Module, found: F) {
        let mut scan = Self { m, user: User::Module, seen_types: vec![false; m.type_count()], found };
        if m.producer.is_some() {
            scan.needs(V13_3, format_args!("the producer field"));
        }
        let declares =
            |node| matches!(m.debug_node(node), DebugNode::Subprogram { is_declaration: true, .. });
        if m.used_debug_nodes().into_iter().any(declares) {
            scan.needs(V13_5, format_args!("a subprogram that is only declared"));
        }
        for global in m.globals() {
            scan.user = User::Global(global);
            scan.ty(global.ty);
            if global.constant || global.visibility == Visibility::Private {
                scan.needs(V13_3, format_args!("a constant or private global"));
            }
        }
        for entry in m.entries() {
            scan.user = User::Entry(entry);
            scan.values(m.args(entry.body));
            scan.hints(&entry.hints);
            if m.args(entry.body).iter().any(|parameter| entry.divisors.contains_key(parameter)) {
                scan.needs(V13_5, format_args!("the parameter attribute `{}`", Entry::DIV_BY));
            }
            m.walk(entry.body).for_each(|op| scan.op(op));
        }
    }

    #[inline]
    fn needs(&mut self, since: Version, feature: Arguments) {
        if since > V13_1 {
            (self.found)(since, self.user, feature);
        }
    }

    fn values(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.ty(self.m.ty(value)));
    }

    fn scalar(&mut self, scalar: ScalarType) {
        self.needs(scalar.since(), format_args!("the type {scalar}"));
    }

    fn ty(&mut self, ty: Type) {
        if std::mem::replace(&mut self.seen_types[ty.index()], true) {
            return;
        }
        let data = self.m.type_data(ty);
        let pointer_kind = match data.element() {
            Some(Element::Pointer(pointer)) => pointer.kind,
            _ => data.as_tensor_view().and_then(|tensor| tensor.pointer_kind),
        };
        data.element().iter().for_each(|element| self.scalar(element.pointee().unwrap_or(element.storage())));
        pointer_kind
            .iter()
            .for_each(|kind| self.needs(kind.since(), format_args!("the pointer kind {kind}")));
        if let TypeData::TiledView(view) = data
            && view.tiling != Tiling::Partition
        {
            self.needs(V13_3, format_args!("the type {}", view.tiling.type_name()));
        }
    }

    fn hints(&mut self, hints: &Hints) {
        if hints.iter().any(|(arch, set)| arch == "default" && !set.is_empty()) {
            self.needs(V13_3, format_args!("a hint for `default`"));
        }
        for value in hints.iter().flat_map(|(_, set)| set.values()) {
            if let HintValue::Number(number) = value {
                self.scalar(number.ty);
            }
        }
    }

    fn op(&mut self, op: Op) {
        let (m, kind) = (self.m, self.m.kind(op));
        self.user = User::Op(op);
        self.needs(kind.info().since, format_args!("the op"));
        self.values(m.results(op));
        m.regions(op).iter().for_each(|&region| self.values(m.args(region)));
        for spec in m.attrs(op).iter().filter_map(|attr| kind.attr_spec(attr.key())) {
            self.needs(spec.since, format_args!("the attribute `{}`", spec.name));
        }
        m.hints(op).iter().for_each(|hints| self.hints(hints));
        match kind {
            OpKind::Print if m.token(op).is_some() || m.is_used(m.result(op)) => {
                self.needs(V13_2, format_args!("ordering by a token"));
            }
            OpKind::AtomicRmw
                if m.atomic_mode(op) == AtomicMode::AddF
                    && m.scalar_type(m.result(op)) == ScalarType::BF16 =>
            {
                self.needs(V13_3, format_args!("addf on bf16"));
            }
            OpKind::FToF => match [m.operands(op)[0], m.result(op)].map(|value| m.scalar_type(value)) {
                [from, ScalarType::F8E8M0FNU] => {
                    let is_late = matches!(from, ScalarType::F64 | ScalarType::F8E4M3FN | ScalarType::F8E5M2);
                    self.needs(
                        if is_late { V13_4 } else { V13_3 },
                        format_args!("converting {from} to f8E8M0FNU"),
                    );
                }
                _ if m.rounding(op) == Rounding::NearestEven => {}
                _ => self.needs(V13_4, format_args!("the rounding mode {}", m.rounding(op))),
            },
            OpKind::Return if m.ancestors(op).any(|around| m.kind(around) == OpKind::Loop) => {
                self.needs(V13_4, format_args!("returning from a `loop`"));
            }
            _ => {}
        }
    }
}
