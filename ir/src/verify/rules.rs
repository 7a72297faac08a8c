//! What the typing rules are written with, and the dispatch to them.

use std::fmt::Display;

use crate::ScalarType::{self, *};
use crate::text::joined;
use crate::{Element, Module, Op, OpKind, Results, Role, Rounding, TileType, Type, TypeData, Value};

pub(super) type Checked<T = ()> = Result<T, String>;

pub(super) const INTEGERS: &[ScalarType] = &[I1, I8, I16, I32, I64];
/// The floats that arithmetic takes.
pub(super) const FLOATS: &[ScalarType] = &[F16, BF16, F32, F64];
pub(super) const ALL_FLOATS: &[ScalarType] =
    &[F16, BF16, F32, TF32, F64, F8E4M3FN, F8E5M2, F8E8M0FNU, F8E5M3FNU, F4E2M1FN];
/// All but `i4`, which only `exti`, `trunci`, `pack` and `unpack` take.
pub(super) const NUMBERS: &[ScalarType] =
    &[I1, I8, I16, I32, I64, F16, BF16, F32, TF32, F64, F8E4M3FN, F8E5M2, F8E8M0FNU, F8E5M3FNU, F4E2M1FN];

/// Checks what can be told from `op` and its own regions. Its types must be well formed.
pub(crate) fn check_op(m: &Module, op: Op, checks_types: bool) -> Checked {
    let (kind, rules) = (m.kind(op), Rules { m, op });
    rules.table_row()?;
    if !checks_types {
        return rules.yield_counts();
    }
    use OpKind::*;
    match kind {
        AbsF | AddF | Atan2 | Ceil | Cos | CosH | DivF | Exp | Exp2 | Floor | Fma | FPowF | Log | Log2
        | MaxF | MinF | MulF | NegF | RemF | Rsqrt | Sin | SinH | Sqrt | SubF | Tan | TanH => {
            rules.float_arithmetic()
        }
        AbsI | AddI | AndI | DivI | MaxI | MinI | MulHiI | MulI | NegI | OrI | RemI | ShlI | ShrI | SubI
        | XorI => rules.integer_arithmetic(),
        FPowI => rules.integer_power(),
        CmpF => rules.comparison(FLOATS),
        CmpI => rules.comparison(INTEGERS),
        Bitcast => rules.bitcast(),
        ExtI | TruncI => rules.resize(),
        FToF => rules.float_to_float(),
        FToI => rules.float_to_integer(),
        IToF => rules.integer_to_float(),
        IntToPtr | PtrToInt | PtrToPtr => rules.pointer_cast(),
        Offset => rules.offset(),
        Select => rules.select(),
        Assume => rules.assume(),
        Broadcast => rules.broadcast(),
        Cat => rules.cat(),
        Constant => rules.constant(),
        Extract => rules.slice(rules.get(Role::Source), rules.result()),
        Insert => rules.insert(),
        Iota => rules.iota(),
        Pack => rules.packing(rules.get(Role::Source), rules.result()),
        Unpack => rules.packing(rules.result(), rules.get(Role::Source)),
        Permute => rules.permute(),
        Reshape => rules.reshape(),
        MmaF => rules.float_product(),
        MmaFScaled => rules.scaled_product(),
        MmaI => rules.integer_product(),
        Reduce | Scan => rules.combination(),
        For => rules.for_loop(),
        If => rules.branch(),
        Loop => rules.carried(m.args(m.regions(op)[0])),
        // These depend on where they stand: see `check_exit` and `check_get_global`.
        Break | Continue | Return | Yield => Ok(()),
        GetGlobal => rules.scalar_pointer(rules.result()).map(drop),
        GetIndexSpaceShape | GetTensorShape => rules.shape_query(),
        MakeGatherScatterView | MakePartitionView | MakeStridedView => rules.tiled_view(),
        MakeTensorView => rules.tensor_view(),
        Alloca => rules.alloca(),
        AtomicCas | AtomicRmw | LoadPtr | StorePtr => rules.pointer_access(),
        AtomicRedView
        | LoadView
        | MultimemLoadReduceView
        | MultimemReduceView
        | MultimemStoreView
        | StoreView => rules.view_access(),
        JoinTokens => rules.join_tokens(),
        GdcLaunchDependents | GdcWait | MakeToken | MemoryFenceAlias => rules.tokens(),
        Assert => rules.tile_of(rules.get(Role::Condition), &[I1]).map(drop),
        GetNumTileBlocks | GetTileBlockId => {
            rules.results().try_for_each(|result| rules.scalar_of(result, &[I32]))
        }
        Print => rules.print(),
    }
}

/// An operand, result or argument, with what to call it in a message.
#[derive(Clone, Copy)]
pub(super) struct Named<'m> {
    name: &'static str,
    position: Option<usize>,
    pub(super) id: Type,
    pub(super) ty: &'m TypeData,
}

impl Named<'_> {
    pub(super) fn expected<T>(self, what: impl Display) -> Checked<T> {
        Err(format!("expected {self} to be {what}, found {}", self.ty))
    }
}

impl Display for Named<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)?;
        self.position.iter().try_for_each(|position| write!(f, "[{position}]"))
    }
}

/// `a`, `a or b`, `a, b or c`.
pub(super) fn one_of<T: Display>(choices: &[T]) -> String {
    match choices {
        [rest @ .., last] if !rest.is_empty() => format!("{} or {last}", joined(rest, ", ")),
        _ => joined(choices, "").to_string(),
    }
}

/// The typing rules of one op. Each family's file adds its own.
#[derive(Clone, Copy)]
pub(super) struct Rules<'m> {
    pub(super) m: &'m Module,
    pub(super) op: Op,
}

impl<'m> Rules<'m> {
    fn table_row(self) -> Checked {
        let (m, op, info) = (self.m, self.op, self.kind().info());
        for attr in m.attrs(op) {
            ensure!(self.kind().attr_spec(attr.key()).is_some(), "it takes no attribute {:?}", attr.key());
        }
        for spec in info.attrs {
            let is_given = !spec.is_required() || m.attr(op, spec.key).is_some();
            ensure!(is_given, "the attribute `{}` is missing", spec.name);
        }
        let found = m.results(op).len();
        if let Some(count) = info.results.count() {
            ensure!(found == count, "expected {count} results, found {found}");
        }
        if info.regions > 0 { self.region_counts() } else { Ok(()) }
    }

    pub(super) fn kind(self) -> OpKind {
        self.m.kind(self.op)
    }

    fn named(self, name: &'static str, position: Option<usize>, value: Value) -> Named<'m> {
        Named { name, position, id: self.m.ty(value), ty: self.m.type_of(value) }
    }

    pub(super) fn list(self, name: &'static str, values: &'m [Value]) -> impl Iterator<Item = Named<'m>> {
        values.iter().enumerate().map(move |(position, &value)| self.named(name, Some(position), value))
    }

    pub(super) fn group(self, role: Role) -> impl Iterator<Item = Named<'m>> {
        self.list(role.keyword(), self.m.group(self.op, role))
    }

    pub(super) fn optional(self, role: Role) -> Option<Named<'m>> {
        self.m.optional(self.op, role).map(|value| self.named(role.keyword(), None, value))
    }

    pub(super) fn get(self, role: Role) -> Named<'m> {
        self.named(role.keyword(), None, self.m.operand(self.op, role))
    }

    /// The operands of an op that has one in each group.
    pub(super) fn operands(self) -> impl Iterator<Item = Named<'m>> {
        let groups = self.kind().info().operands.iter().zip(self.m.operands(self.op));
        groups.map(move |(spec, &value)| self.named(spec.role.keyword(), None, value))
    }

    pub(super) fn result(self) -> Named<'m> {
        self.named("the result", None, self.m.result(self.op))
    }

    pub(super) fn results(self) -> impl Iterator<Item = Named<'m>> {
        self.list("result", self.m.results(self.op))
    }

    pub(super) fn tile(self, value: Named<'m>) -> Checked<&'m TileType> {
        value.ty.as_tile().map_or_else(|| value.expected("a tile"), Ok)
    }

    /// The element type of a tile that must have one of `allowed`.
    pub(super) fn tile_of(self, value: Named<'m>, allowed: &[ScalarType]) -> Checked<ScalarType> {
        match value.ty.as_tile().map(|tile| tile.element) {
            Some(Element::Scalar(scalar)) if allowed.contains(&scalar) => Ok(scalar),
            _ if allowed == NUMBERS => value.expected("a tile of numbers other than i4"),
            _ => value.expected(format_args!("a tile of {}", one_of(allowed))),
        }
    }

    pub(super) fn scalar_of(self, value: Named<'m>, allowed: &[ScalarType]) -> Checked {
        match self.tile_of(value, allowed) {
            Ok(_) if value.ty.shape().is_empty() => Ok(()),
            _ => value.expected(format_args!("a scalar of {}", one_of(allowed))),
        }
    }

    pub(super) fn pointers(self, value: Named<'m>) -> Checked<crate::PointerType> {
        match value.ty.as_tile().map(|tile| tile.element) {
            Some(Element::Pointer(pointer)) => Ok(pointer),
            _ => value.expected("a tile of pointers"),
        }
    }

    pub(super) fn scalar_pointer(self, value: Named<'m>) -> Checked<crate::PointerType> {
        if value.ty.shape().is_empty() { self.pointers(value) } else { value.expected("a scalar pointer") }
    }

    /// `value` is exactly the tile of this shape and element.
    pub(super) fn is_tile(self, value: Named<'m>, shape: &[usize], element: impl Into<Element>) -> Checked {
        let element = element.into();
        match value.ty.as_tile() {
            Some(tile) if *tile.shape == *shape && tile.element == element => Ok(()),
            _ => value.expected(TypeData::tile(shape, element)),
        }
    }

    pub(super) fn same_type(self, value: Named<'m>, model: Named<'m>) -> Checked {
        ensure!(
            value.id == model.id,
            "expected {value} to have the type of {model}, {}, found {}",
            model.ty,
            value.ty
        );
        Ok(())
    }

    pub(super) fn same_shape(self, value: Named<'m>, model: Named<'m>) -> Checked {
        let is_same = self.tile(value)?.shape == self.tile(model)?.shape;
        ensure!(is_same, "expected {value} to have the shape of {model}, {}, found {}", model.ty, value.ty);
        Ok(())
    }

    pub(super) fn same_rank(self, value: Named<'m>, model: Named<'m>) -> Checked {
        let is_same = self.tile(value)?.shape.len() == self.tile(model)?.shape.len();
        ensure!(is_same, "expected {value} to have the rank of {model}, {}, found {}", model.ty, value.ty);
        Ok(())
    }

    pub(super) fn same_element(self, value: Named<'m>, model: Named<'m>) -> Checked {
        let is_same = self.tile(value)?.element == self.tile(model)?.element;
        ensure!(
            is_same,
            "expected {value} to have the element type of {model}, {}, found {}",
            model.ty,
            value.ty
        );
        Ok(())
    }

    /// All of `values` have one type.
    pub(super) fn alike(self, mut values: impl Iterator<Item = Named<'m>>) -> Checked {
        values.next().map_or(Ok(()), |first| values.try_for_each(|value| self.same_type(value, first)))
    }

    pub(super) fn rounds(self, allowed: &[Rounding]) -> Checked {
        let found = self.m.rounding(self.op);
        ensure!(allowed.contains(&found), "expected the rounding mode {}, found {found}", one_of(allowed));
        Ok(())
    }

    /// The token operand and the token result are tokens.
    pub(super) fn tokens(self) -> Checked {
        let gives_token = matches!(self.kind().info().results, Results::Token | Results::TileAndToken);
        let result = self.results().last().filter(|_| gives_token);
        self.optional(Role::Token).into_iter().chain(result).try_for_each(|value| self.token(value))
    }

    pub(super) fn token(self, value: Named<'m>) -> Checked {
        if value.id == Type::TOKEN { Ok(()) } else { value.expected("a token") }
    }
}
