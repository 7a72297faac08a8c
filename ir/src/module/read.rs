//! Reading a module.

use std::fmt::Display;
use std::ops::Range;

use super::{Def, Entry, Global, Module, NONE, Op, Region, Value};
use crate::limits::{MAX_OPS, MAX_VALUES};
use crate::types::element_count;
use crate::{
    Arity, Attr, DebugId, Dense, Diagnostic, Element, Number, OpKind, Origin, Place, Role, ScalarType,
    TensorView, TiledView, Type, TypeData,
};

fn link(index: u32) -> Option<u32> {
    (index != NONE).then_some(index)
}

/// The module as a whole.
impl Module {
    /// The entries, in order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entry of this name.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| *entry.name == *name)
    }

    /// The globals, in order.
    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    /// The global of this name.
    pub fn global(&self, name: &str) -> Option<&Global> {
        self.globals.iter().find(|global| *global.name == *name)
    }

    /// One more than the greatest [`Op`] index; erased ops count.
    pub fn op_count(&self) -> usize {
        self.ops.len()
    }

    /// One more than the greatest [`Value`] index.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// One more than the greatest [`Region`] index.
    pub fn region_count(&self) -> usize {
        self.regions.len()
    }

    /// One more than the greatest [`Type`] index.
    pub fn type_count(&self) -> usize {
        self.types.len()
    }

    /// The operands that the module has ever had.
    pub(crate) fn operand_count(&self) -> usize {
        self.operand_pool.len()
    }

    /// Says which limit one more op or region, with `new_values` results or arguments, would break.
    #[doc(hidden)]
    #[inline]
    pub fn check_room(&self, new_values: usize) -> Result<(), String> {
        ensure!(self.op_count() < MAX_OPS, "the module is over the limit of {MAX_OPS} ops");
        ensure!(
            self.value_count() + new_values <= MAX_VALUES,
            "the module is over the limit of {MAX_VALUES} values"
        );
        Ok(())
    }

    /// What `ty` stands for.
    #[inline]
    pub fn type_data(&self, ty: Type) -> &TypeData {
        self.types.get(ty.0)
    }
}

/// Ops.
impl Module {
    /// Which op this is.
    #[inline]
    pub fn kind(&self, op: Op) -> OpKind {
        self.ops[op.index()].kind
    }

    /// Every operand, group after group.
    #[inline]
    pub fn operands(&self, op: Op) -> &[Value] {
        &self.operand_pool[self.ops[op.index()].operands.range()]
    }

    /// Each operand group of the op table, with its positions in [`operands`](Self::operands).
    #[inline]
    #[doc(hidden)]
    pub fn group_ranges(&self, op: Op) -> impl Iterator<Item = (Role, Range<usize>)> + use<> {
        let data = &self.ops[op.index()];
        let (present, total, mut first_list) = (data.present, data.operands.len, Some(data.first_list));
        let mut start = 0;
        data.kind.info().operands.iter().enumerate().map(move |(position, spec)| {
            let len = match spec.arity {
                Arity::One => 1,
                Arity::Optional => u32::from(present >> position & 1),
                // No group follows a second list.
                Arity::Variadic => first_list.take().unwrap_or(total - start),
            };
            start += len;
            (spec.role, (start - len) as usize..start as usize)
        })
    }

    /// Each operand group of the op table, with its operands.
    #[inline]
    pub fn groups(&self, op: Op) -> impl Iterator<Item = (Role, &[Value])> {
        let operands = self.operands(op);
        self.group_ranges(op).map(move |(role, range)| (role, &operands[range]))
    }

    /// The operands in the group `role`; none if the op has no such group.
    pub fn group(&self, op: Op, role: Role) -> &[Value] {
        self.groups(op).find(|group| group.0 == role).map_or(&[], |group| group.1)
    }

    /// The operand named `role`, if the op has it.
    pub fn optional(&self, op: Op, role: Role) -> Option<Value> {
        self.group(op, role).first().copied()
    }

    /// The operand named `role`.
    ///
    /// # Panics
    /// If the op has none; [`optional`](Self::optional) is for those that it may lack.
    #[track_caller]
    pub fn operand(&self, op: Op, role: Role) -> Value {
        match self.optional(op, role) {
            Some(value) => value,
            None => panic!("`{}` has no {role} operand", self.kind(op)),
        }
    }

    /// The mask of a pointer access.
    pub fn mask(&self, op: Op) -> Option<Value> {
        self.optional(op, Role::Mask)
    }

    /// The token that `op` waits for.
    pub fn token(&self, op: Op) -> Option<Value> {
        self.optional(op, Role::Token)
    }

    /// The indices of a view access, `extract` or `insert`.
    pub fn indices(&self, op: Op) -> &[Value] {
        self.group(op, Role::Indices)
    }

    /// The results.
    #[inline]
    pub fn results(&self, op: Op) -> &[Value] {
        &self.result_pool[self.ops[op.index()].results.range()]
    }

    /// The first result.
    ///
    /// # Panics
    /// If there is none.
    #[inline]
    pub fn result(&self, op: Op) -> Value {
        self.results(op)[0]
    }

    /// The attributes that do not have their default values, ordered by key.
    #[inline]
    pub fn attrs(&self, op: Op) -> &[Attr] {
        self.attr_lists.get(self.ops[op.index()].attrs)
    }

    /// A number that two ops of this module share exactly when their [`attrs`](Self::attrs) are equal.
    #[doc(hidden)]
    pub fn attrs_id(&self, op: Op) -> u32 {
        self.ops[op.index()].attrs
    }

    /// The regions. An `if` always has two.
    #[inline]
    pub fn regions(&self, op: Op) -> &[Region] {
        let data = &self.ops[op.index()];
        &data.regions[..data.kind.info().regions]
    }

    /// The region that `op` is in.
    ///
    /// # Panics
    /// If it is in none: see [`is_attached`](Self::is_attached).
    #[inline]
    pub fn parent(&self, op: Op) -> Region {
        Region(link(self.ops[op.index()].parent).expect("the op is in no region"))
    }

    /// Whether `op` is in a region: it has been inserted, and not detached or erased since.
    #[inline]
    pub fn is_attached(&self, op: Op) -> bool {
        self.ops[op.index()].parent != NONE
    }

    /// The op whose region `op` is in; `None` in the body of an entry.
    pub fn parent_op(&self, op: Op) -> Option<Op> {
        self.owner(Region(link(self.ops[op.index()].parent)?))
    }

    /// The op after `op` in its region.
    #[inline]
    pub fn next_op(&self, op: Op) -> Option<Op> {
        link(self.ops[op.index()].next).map(Op)
    }

    /// The op before `op` in its region.
    pub fn previous_op(&self, op: Op) -> Option<Op> {
        link(self.ops[op.index()].previous).map(Op)
    }

    /// The op that a terminator hands its operands to: the nearest loop for `break` and `continue`, the
    /// parent for `yield`, and none for `return`.
    pub fn exit_target(&self, terminator: Op) -> Option<Op> {
        match self.kind(terminator) {
            OpKind::Yield => self.parent_op(terminator),
            OpKind::Break | OpKind::Continue => {
                self.ancestors(terminator).find(|&op| self.kind(op) != OpKind::If)
            }
            _ => None,
        }
    }

    /// The debug location.
    #[inline]
    pub fn location(&self, op: Op) -> DebugId {
        self.ops[op.index()].location
    }

    /// Where `op` stood in the input.
    #[inline]
    pub fn origin(&self, op: Op) -> Origin {
        self.ops[op.index()].origin
    }
}

/// Regions.
impl Module {
    /// The arguments. For `for`: the counter, then the carried values. For `reduce` and `scan`: two for
    /// each operand.
    #[inline]
    pub fn args(&self, region: Region) -> &[Value] {
        &self.regions[region.index()].args
    }

    /// The last op.
    ///
    /// # Panics
    /// If the region is empty, as none is in a verified module.
    pub fn terminator(&self, region: Region) -> Op {
        self.ops(region).next_back().expect("the region is empty")
    }

    /// The op that holds `region`; `None` for the body of an entry.
    pub fn owner(&self, region: Region) -> Option<Op> {
        link(self.regions[region.index()].owner).map(Op)
    }

    /// Whether `region` is an `else` that its input left out and that still only yields nothing.
    pub fn is_omitted(&self, region: Region) -> bool {
        let is_bare_yield = |op| self.kind(op) == OpKind::Yield && self.operands(op).is_empty();
        self.regions[region.index()].implicit && self.ops(region).all(is_bare_yield)
    }
}

/// Values.
impl Module {
    /// Where `value` comes from.
    #[inline]
    pub fn def(&self, value: Value) -> Def {
        let data = &self.values[value.index()];
        if data.is_arg {
            Def::Arg(Region(data.owner), data.position as usize)
        } else {
            Def::Result(Op(data.owner), data.position as usize)
        }
    }

    /// The op that gives `value`, unless it is an argument.
    #[inline]
    pub fn def_op(&self, value: Value) -> Option<Op> {
        let data = &self.values[value.index()];
        (!data.is_arg).then_some(Op(data.owner))
    }

    /// The region that defines `value`, as an argument or by one of its ops.
    pub fn def_region(&self, value: Value) -> Region {
        match self.def(value) {
            Def::Result(op, _) => self.parent(op),
            Def::Arg(region, _) => region,
        }
    }

    /// The handle of the type.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    /// The type itself.
    #[inline]
    pub fn type_of(&self, value: Value) -> &TypeData {
        self.type_data(self.ty(value))
    }

    /// Whether `value` is a tile, of any rank.
    pub fn is_tile(&self, value: Value) -> bool {
        self.type_of(value).as_tile().is_some()
    }

    /// Whether type inference has yet to solve the type of `value`.
    #[inline]
    pub fn is_open(&self, value: Value) -> bool {
        self.type_of(value).is_open()
    }

    /// Whether `value` is a token.
    pub fn is_token(&self, value: Value) -> bool {
        self.ty(value) == Type::TOKEN
    }

    /// The shape of a tile, or of the tiles of a tiled view; empty for a scalar, a token and a tensor view.
    ///
    /// # Panics
    /// If the shape is open: see [`known_shape`](Self::known_shape).
    #[inline]
    #[track_caller]
    pub fn shape(&self, value: Value) -> &[usize] {
        self.known_shape(value).expect("the shape is open until the pass `infer-types` has run")
    }

    /// As [`shape`](Self::shape), or `None` while type inference has yet to solve it.
    #[inline]
    pub fn known_shape(&self, value: Value) -> Option<&[usize]> {
        match self.type_of(value) {
            TypeData::Open(known) => known.shape.as_deref(),
            other => Some(other.shape()),
        }
    }

    /// The product of [`shape`](Self::shape).
    pub fn element_count(&self, value: Value) -> usize {
        element_count(self.shape(value))
    }

    /// The element type of a tile or view.
    ///
    /// # Panics
    /// If `value` is a token or its type is open.
    #[track_caller]
    pub fn element(&self, value: Value) -> Element {
        self.type_of(value).element().expect("only tiles and views have elements")
    }

    /// The number type that holds each element of a tile or view: `i64` for pointers.
    ///
    /// # Panics
    /// As [`element`](Self::element).
    #[track_caller]
    pub fn scalar_type(&self, value: Value) -> ScalarType {
        self.element(value).storage()
    }

    /// The type of a tensor view, or of the tensor under a tiled view.
    pub fn tensor_view(&self, value: Value) -> Option<&TensorView> {
        self.type_of(value).as_tensor_view()
    }

    /// The type of a partition, strided or gather-scatter view.
    pub fn tiled_view(&self, value: Value) -> Option<&TiledView> {
        self.type_of(value).as_tiled_view()
    }

    /// The elements of `value`, if a `constant` gives it.
    pub fn constant(&self, value: Value) -> Option<&Dense> {
        self.dense(self.def_op(value)?)
    }

    /// Every element of `value` as a signed integer, if a splat integer `constant` gives it. `true` is -1.
    pub fn constant_int(&self, value: Value) -> Option<i64> {
        self.constant_splat(value)?.as_i64()
    }

    /// Every element of `value`, if a `constant` gives it and they are all the same.
    pub fn constant_splat(&self, value: Value) -> Option<Number> {
        self.constant(value).filter(|dense| dense.is_splat()).map(|dense| dense.get(0))
    }
}

/// Diagnostics.
impl Module {
    /// The place of something with this origin and debug location.
    #[doc(hidden)]
    pub fn place_at(&self, origin: Origin, location: DebugId) -> Place {
        Place { input: self.source_name.clone(), origin, source: self.position_of(location).cloned() }
    }

    /// All that is known of where `op` is.
    pub fn place(&self, op: Op) -> Place {
        self.place_at(self.origin(op), self.location(op))
    }

    /// An error at `op`. Its message starts with the op's mnemonic.
    #[cold]
    pub fn error(&self, op: Op, message: impl Display) -> Diagnostic {
        Diagnostic::new(format_args!("`{}`: {message}", self.kind(op))).at(self.place(op))
    }

    /// An error at `entry`. Its message starts with the entry's name.
    #[cold]
    pub fn entry_error(&self, entry: &Entry, message: impl Display) -> Diagnostic {
        Diagnostic::new(format_args!("entry `{}`: {message}", entry.name.escape_debug()))
            .at(self.place_at(entry.origin, entry.location))
    }
}
