//! The builder: makes ops, infers their result types, and reports a misuse at the call that made it.

mod cast;
mod control;
mod elementwise;
mod emit;
mod memory;
mod results;
mod tile;
mod tokens;

use std::fmt::Display;
use std::panic::Location;

use rustc_hash::FxHashMap;

pub use self::control::ValueList;
pub use self::memory::Size;
use crate::limits::MAX_NESTING;
use crate::{
    Attr, DebugId, DebugNode, Def, Diagnostic, Element, Entry, Hints, Module, Op, OpKind, Region, Role,
    SourcePosition, Type, TypeData, Value, Verified, verify,
};

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Builds kernels, one op at a time.
///
/// There is a method for each op, named as in text less any `_tko`. It takes the operands and required
/// attributes, infers the result type, and checks the op. An error gives the caller's file and line, and leaves
/// the builder as it was. That line also becomes the op's debug location.
///
/// Optional attributes and operands come before the op that they are for: see [`with`](Self::with),
/// [`masked`](Self::masked), [`padded`](Self::padded) and [`after`](Self::after). Memory accesses
/// happen in the order written: see [`thread_tokens`](Self::thread_tokens).
///
/// ```
/// use tegula_ir::{Builder, Element, Rounding, ScalarType::F32};
///
/// let mut b = Builder::new();
/// b.kernel("square", [Element::pointer(F32)], |b, [data]| {
///     let tensor = b.make_tensor_view(data, [1024], [1])?;
///     let tiles = b.make_partition_view(tensor, &[128])?;
///     let [block, ..] = b.get_tile_block_id()?;
///     let x = b.load_view(tiles, &[block])?;
///     let square = b.with(Rounding::Zero).mulf(x, x)?;
///     b.store_view(square, tiles, &[block])?;
///     Ok(())
/// })?;
/// assert!(b.finish()?.to_string().contains("mulf %5, %5 rounding<zero> : tile<128xf32>"));
/// # Ok::<(), tegula_ir::Diagnostic>(())
/// ```
#[derive(Debug, Default)]
pub struct Builder {
    module: Module,
    /// The regions being built, outermost first. Ops go into the last.
    frames: Vec<Region>,
    /// The regions around the first frame, when rewriting.
    outer: Vec<Region>,
    /// The op before which the first frame takes ops, when rewriting.
    anchor: Option<Op>,
    entry: Option<Entry>,
    next: Extras,
    location: Option<DebugId>,
    /// The location of each call site seen, by the address of its record.
    callers: FxHashMap<usize, DebugId>,
    defers_types: bool,
    /// Whether token threading is off.
    leaves_tokens: bool,
    accesses: tokens::Accesses,
}

/// What the next op gets besides its method's arguments.
#[derive(Debug, Default)]
struct Extras {
    attrs: Vec<Attr>,
    operands: Vec<(Role, Value)>,
}

/// The module, entries and options.
impl Builder {
    /// A builder for a new module.
    pub fn new() -> Self {
        Self::default()
    }

    /// A builder that adds to `module`.
    pub fn extending(module: Module) -> Self {
        Self { module, ..Self::default() }
    }

    /// The module so far: to look at types, for one.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The module so far, to intern types or to edit it directly.
    pub fn module_mut(&mut self) -> &mut Module {
        &mut self.module
    }

    /// The module, unverified: for passes, or because it has open types.
    pub fn into_module(self) -> Module {
        self.module
    }

    /// The module, verified.
    #[track_caller]
    pub fn finish(self) -> Result<Verified> {
        match &self.entry {
            Some(entry) => Err(self.misuse(format_args!("the entry `{}` has not been ended", entry.name))),
            None => Ok(self.module.verify()?),
        }
    }

    /// Adds a kernel whose parameters are scalars of these types. `body` gets them, and need not `return`.
    #[track_caller]
    pub fn kernel<const N: usize>(
        &mut self,
        name: &str,
        parameters: [Element; N],
        body: impl FnOnce(&mut Self, [Value; N]) -> Result<()>,
    ) -> Result<()> {
        self.try_kernel(name, parameters, body)
    }

    /// [`kernel`](Self::kernel), for a closure with an error type of your own.
    #[track_caller]
    pub fn try_kernel<const N: usize, E: From<Diagnostic>>(
        &mut self,
        name: &str,
        parameters: [Element; N],
        body: impl FnOnce(&mut Self, [Value; N]) -> Result<(), E>,
    ) -> Result<(), E> {
        let parameters = self.begin_kernel(name, &parameters)?;
        match body(self, ValueList::from_slice(&parameters)) {
            Ok(()) => Ok(self.end_kernel()?),
            Err(error) => {
                self.abandon_kernel();
                Err(error)
            }
        }
    }

    /// Starts a kernel and gives its parameters; [`kernel`](Self::kernel) without a closure.
    #[track_caller]
    pub fn begin_kernel(&mut self, name: &str, parameters: &[Element]) -> Result<Vec<Value>> {
        if !self.frames.is_empty() {
            return Err(self.misuse("a kernel cannot start inside another"));
        }
        self.check_name(name)?;
        let mut types = Vec::new();
        for &element in parameters {
            types.push(self.tile_type(&[], element)?);
        }
        let mut entry = Entry::new(name, self.begin_region(&types)?);
        entry.location = self.here();
        Ok(self.module.args(self.entry.insert(entry).body).to_vec())
    }

    /// Ends the kernel that [`begin_kernel`](Self::begin_kernel) started, with a `return` unless it has one.
    #[track_caller]
    pub fn end_kernel(&mut self) -> Result<()> {
        let (Some(_), &[body]) = (&self.entry, &self.frames[..]) else {
            return Err(self.misuse("no kernel has been started, or a region in it has not been ended"));
        };
        let ended = self.terminate(OpKind::Return, &[]).and_then(|()| self.check_exits(body, true));
        if ended.is_err() {
            self.abandon_kernel();
            return ended;
        }
        self.frames.pop();
        std::mem::take(&mut self.accesses).thread(&mut self.module, body);
        if let Some(entry) = self.entry.take() {
            self.module.add_entry(entry);
        }
        Ok(())
    }

    #[track_caller]
    fn check_name(&self, name: &str) -> Result<()> {
        if name.is_empty() || self.module.entry(name).is_some() || self.module.global(name).is_some() {
            return Err(self.misuse(format_args!("the name `{}` is empty or taken", name.escape_debug())));
        }
        Ok(())
    }

    fn abandon_kernel(&mut self) {
        self.abandon_regions(0);
        (self.entry, self.accesses) = (None, tokens::Accesses::default());
    }

    /// Sets the optimization hints of the kernel being built.
    #[track_caller]
    pub fn set_kernel_hints(&mut self, hints: Hints) -> Result<()> {
        let error = self.misuse("no kernel has been started");
        self.entry.as_mut().ok_or(error)?.hints = hints;
        Ok(())
    }

    /// Turns token threading off or on for the ops from now on. It starts on.
    ///
    /// With it on, the loads, stores, atomics and prints that get no token happen as they are written: reads after
    /// earlier writes, and writes after all that is earlier, through loops and branches too. The ops are linked when
    /// their kernel ends. With it off, only the tokens that you give order them.
    pub fn thread_tokens(&mut self, on: bool) -> &mut Self {
        self.leaves_tokens = !on;
        self
    }

    /// Promises that nothing writes the memory that this kernel reads through `pointer`, as `const __restrict__` does in
    /// CUDA. Token threading then lets those loads run ahead of stores, which a persistent matmul needs for its pipeline.
    #[track_caller]
    pub fn read_only(&mut self, pointer: Value) -> Result<()> {
        let element = self.is_in_scope(pointer).then(|| self.module.type_of(pointer).element()).flatten();
        if element.and_then(Element::pointee).is_none() {
            return Err(self.misuse("`read_only` takes a pointer that is in scope"));
        }
        self.accesses.read_only.insert(pointer);
        Ok(())
    }

    /// The shape of a tile, or of the tiles of a tiled view. It is an error while that is open.
    #[track_caller]
    pub fn shape(&self, value: Value) -> Result<&[usize]> {
        let shape = self.is_in_scope(value).then(|| self.module.known_shape(value)).flatten();
        shape.ok_or_else(|| {
            self.misuse("the value is out of scope, or its shape is open until `infer-types` has run")
        })
    }

    /// From now on, leaves types to the `infer-types` pass: scalars and tiles may be mixed, and loops and
    /// branches get open types. That pass reports what the builder would have, with the same lines.
    ///
    /// Ops on a [`literal`](Self::literal) or another open value wait for that pass in any case.
    pub fn defer_types(&mut self, on: bool) -> &mut Self {
        self.defers_types = on;
        self
    }

    /// Gives the ops from now on this position in the front end's own source, in place of the caller's line.
    /// Errors name it too. `None` goes back to the caller's line.
    pub fn set_position(&mut self, position: Option<SourcePosition>) -> &mut Self {
        let location =
            position.map(|position| self.module.intern_debug(DebugNode::Location { position, scope: None }));
        self.set_location(location)
    }

    /// As [`set_position`](Self::set_position), for any debug location.
    pub fn set_location(&mut self, location: Option<DebugId>) -> &mut Self {
        self.location = location;
        self
    }

    /// The tile type of this shape and element, if it is a valid one.
    #[track_caller]
    pub fn tile_type(&mut self, shape: &[usize], element: impl Into<Element>) -> Result<Type> {
        self.intern(TypeData::tile(shape, element))
    }

    #[track_caller]
    fn intern(&mut self, data: TypeData) -> Result<Type> {
        match data.check() {
            Ok(()) => Ok(self.module.intern(data)),
            Err(problem) => Err(self.refuse(problem)),
        }
    }
}

/// Optional parts of the next op. It is an error if that op does not take them.
impl Builder {
    /// Gives the next op an attribute: `b.with(Rounding::Zero).with(Attr::FlushToZero).addf(x, y)`.
    pub fn with(&mut self, attr: impl Into<Attr>) -> &mut Self {
        self.next.attrs.push(attr.into());
        self
    }

    /// Has the next pointer access touch only the elements where `mask` is true.
    pub fn masked(&mut self, mask: Value) -> &mut Self {
        self.next.operands.push((Role::Mask, mask));
        self
    }

    /// Has the next `load_ptr` give `padding` where its mask is false.
    pub fn padded(&mut self, padding: Value) -> &mut Self {
        self.next.operands.push((Role::Padding, padding));
        self
    }

    /// Has the next op wait for `token`.
    pub fn after(&mut self, token: Value) -> &mut Self {
        self.next.operands.push((Role::Token, token));
        self
    }
}

/// Any op, by its row of the op table: for program generators, and for front ends that cannot use closures.
impl Builder {
    /// Makes an op with these result types and regions. `groups` follows the op table; empty ones at the end may
    /// be left out. Regions come from [`end_region`](Self::end_region).
    #[track_caller]
    pub fn build(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        attrs: &[Attr],
        results: &[Type],
        regions: &[Region],
    ) -> Result<Op> {
        if let Err(problem) = self.check_given(results) {
            return Err(self.refuse(format_args!("`{kind}`: {problem}")));
        }
        self.emit(kind, groups, attrs, regions, |_| Ok(results.into()))
    }

    /// Starts a region with arguments of these types. Ops go into it until [`end_region`](Self::end_region).
    #[track_caller]
    pub fn begin_region(&mut self, args: &[Type]) -> Result<Region> {
        if self.frames.len() >= MAX_NESTING {
            return Err(self.refuse(format_args!("regions nest over the limit of {MAX_NESTING} deep")));
        }
        if let Err(problem) = self.check_given(args) {
            return Err(self.refuse(problem));
        }
        let region = self.module.new_region(args);
        self.frames.push(region);
        Ok(region)
    }

    /// Ends the innermost region, which must have its terminator, and gives it for [`build`](Self::build).
    #[track_caller]
    pub fn end_region(&mut self) -> Result<Region> {
        let [_, .., region] = self.frames[..] else { return Err(self.misuse("no region has been started")) };
        if let Err(problem) = verify::check_terminated(&self.module, region) {
            return Err(self.misuse(problem));
        }
        self.frames.pop();
        Ok(region)
    }

    /// Whether the innermost region has its terminator, so that no op can follow.
    pub fn is_terminated(&self) -> bool {
        let last = self.frames.last().and_then(|&region| self.module.ops(region).next_back());
        self.insertion_anchor().is_none() && last.is_some_and(|op| self.module.kind(op).is_terminator())
    }

    /// Whether `value` can be an operand here: it belongs to the innermost region or one around it.
    pub fn is_in_scope(&self, value: Value) -> bool {
        let m = &self.module;
        let region = match (value.index() < m.value_count()).then(|| m.def(value)) {
            Some(Def::Arg(region, _)) => region,
            Some(Def::Result(op, _)) if m.is_attached(op) => m.parent(op),
            _ => return false,
        };
        self.frames.iter().rev().chain(&self.outer).any(|&open| open == region)
    }

    /// Types that the caller has interned may be anything.
    fn check_given(&self, types: &[Type]) -> std::result::Result<(), String> {
        types.iter().try_for_each(|&ty| {
            ensure!(ty.index() < self.module.type_count(), "a type of another module");
            self.module.type_data(ty).check()
        })
    }

    fn insertion_anchor(&self) -> Option<Op> {
        self.anchor.filter(|_| self.frames.len() == 1)
    }

    /// Throws away all but the first `kept` open regions.
    fn abandon_regions(&mut self, kept: usize) {
        self.next = Extras::default();
        while self.frames.len() > kept {
            self.frames.pop().into_iter().for_each(|region| self.module.clear_region(region));
        }
    }

    #[track_caller]
    fn here(&mut self) -> DebugId {
        let caller = Location::caller();
        self.location.unwrap_or_else(|| {
            let node = || DebugNode::Location { position: caller.into(), scope: None };
            *self
                .callers
                .entry(std::ptr::from_ref(caller).addr())
                .or_insert_with(|| self.module.intern_debug(node()))
        })
    }

    #[track_caller]
    fn misuse(&self, message: impl Display) -> Diagnostic {
        let position = self.location.and_then(|location| self.module.position_of(location).cloned());
        Diagnostic::new(message).at(position.unwrap_or(Location::caller().into()))
    }

    /// A misuse that stands in place of the next op.
    #[track_caller]
    fn refuse(&mut self, message: impl Display) -> Diagnostic {
        self.next = Extras::default();
        self.misuse(message)
    }
}

impl Module {
    /// Runs `build` with a builder whose ops go just before `anchor` and take its place: the way for a
    /// pass to make checked ops. It threads no tokens.
    pub fn build_before<T>(&mut self, anchor: Op, build: impl FnOnce(&mut Builder) -> T) -> T {
        let mut builder =
            Builder { anchor: Some(anchor), location: Some(self.location(anchor)), ..Builder::default() };
        builder.outer.extend(self.ancestors(anchor).map(|around| self.parent(around)));
        builder.frames.push(self.parent(anchor));
        std::mem::swap(self, &mut builder.module);
        let built = build(&mut builder);
        std::mem::swap(self, &mut builder.module);
        built
    }
}
