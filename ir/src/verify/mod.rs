//! The verifier. A module that passes has these properties:
//!
//! - Entries and globals have distinct names. Kernels take scalars; globals are 1-D and have their elements.
//! - Every region ends in its only terminator, which may stand there and gives what its target takes.
//! - Every operand is defined earlier in its own region or in one around it.
//! - Every type is well formed, and none is open.
//! - Every op has the attributes and results of its row in the op table, and follows its typing rule.
//! - Debug locations are well formed, and lie in the subprogram of their entry.
//! - Regions nest at most [`MAX_NESTING`] deep, so code may recurse over them.

mod contraction;
mod control;
mod elementwise;
mod launch;
mod locations;
mod memory;
mod rules;
mod tile;

use std::collections::HashMap;

pub(crate) use self::contraction::check_combining;
pub(crate) use self::control::{check_exit, check_terminated};
pub(crate) use self::launch::check_padding;
pub(crate) use self::memory::check_get_global;
pub(crate) use self::rules::check_op;
use crate::limits::{MAX_DIAGNOSTICS, MAX_GLOBAL_BYTES, MAX_NESTING};
use crate::{
    DebugId, Diagnostic, Diagnostics, Entry, Global, Module, Op, OpKind, Region, Type, TypeData, Value,
};

/// A module that has passed the verifier. Back ends take only this, and it reads as the [`Module`] does.
///
/// ```
/// let module = tegula_ir::parse("entry @k(%i: tile<i32>) { %x = addf %i, %i : tile<i32> }")?;
/// let errors = module.verify().unwrap_err();
/// assert!(errors[0].to_string().starts_with("1:32: `addf`: expected lhs to be a tile of f16"));
/// # Ok::<(), tegula_ir::Diagnostic>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Verified(Module);

impl Verified {
    /// The module, to change it.
    pub fn into_inner(self) -> Module {
        self.0
    }
}

impl std::ops::Deref for Verified {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0
    }
}

impl std::fmt::Display for Verified {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Module {
    /// Checks every rule of the format, and gives the proof that back ends ask for.
    pub fn verify(self) -> Result<Verified, Diagnostics> {
        self.check().map(|()| Verified(self))
    }

    /// Checks every rule of the format, leaving the module with the caller.
    pub fn check(&self) -> Result<(), Diagnostics> {
        Verifier::run(self, true)
    }

    /// Checks that `entry` is a kernel, which bytecode can hold. Text also allows a `testing$func`, and
    /// parameters that are tokens or views.
    pub fn check_kernel(&self, entry: &Entry) -> Result<(), Diagnostic> {
        let problem = match self.args(entry.body).iter().position(|&parameter| !self.is_tile(parameter)) {
            _ if entry.results.is_some() => {
                "a `testing$func` is for text only, not for bytecode or a launch".into()
            }
            Some(position) => format!("parameter {position} must be a scalar tile for bytecode or a launch"),
            None => return Ok(()),
        };
        Err(self.entry_error(entry, problem))
    }

    /// Checks all but types, which may be open or disagree: what type inference asks of its input.
    pub fn check_structure(&self) -> Result<(), Diagnostics> {
        Verifier::run(self, false)
    }
}

struct Verifier<'m> {
    module: &'m Module,
    checks_types: bool,
    globals: HashMap<&'m str, &'m Global>,
    locations: locations::Locations,
    /// By value: whether it is in scope.
    visible: Vec<bool>,
    /// By type: whether it has been found sound.
    sound: Vec<bool>,
    /// The number of `reduce` and `scan` ops around the op being checked.
    combinations: usize,
    global_bytes: usize,
    errors: Vec<Diagnostic>,
}

impl<'m> Verifier<'m> {
    fn run(module: &'m Module, checks_types: bool) -> Result<(), Diagnostics> {
        let mut verifier = Self {
            module,
            checks_types,
            globals: module.globals().iter().map(|global| (&*global.name, global)).collect(),
            locations: locations::Locations::new(module),
            visible: vec![false; module.value_count()],
            sound: vec![false; module.type_count()],
            combinations: 0,
            global_bytes: 0,
            errors: Vec::new(),
        };
        verifier.symbols();
        for global in module.globals() {
            if let Err(problem) = verifier.global(global) {
                let message = format_args!("global `{}`: {problem}", global.name.escape_debug());
                verifier
                    .report(Diagnostic::new(message).at(module.place_at(global.origin, DebugId::UNKNOWN)));
            }
        }
        for entry in module.entries() {
            let signature = verifier.signature(entry);
            verifier.region(entry, entry.body, 1);
            if let Err(problem) = signature {
                verifier.report(module.entry_error(entry, problem));
            }
        }
        Diagnostics::check(verifier.errors)
    }

    fn report(&mut self, error: Diagnostic) {
        if self.errors.len() < MAX_DIAGNOSTICS {
            self.errors.push(error);
        }
    }

    fn symbols(&mut self) {
        let m = self.module;
        let globals = m.globals().iter().map(|global| (&global.name, global.origin, DebugId::UNKNOWN));
        let entries = m.entries().iter().map(|entry| (&entry.name, entry.origin, entry.location));
        let mut seen = HashMap::new();
        for (name, origin, location) in globals.chain(entries) {
            let error = |message: &str| Diagnostic::new(message).at(m.place_at(origin, location));
            if name.is_empty() {
                self.report(error("an entry or global must have a name"));
            } else if let Some((origin, location)) = seen.insert(name, (origin, location)) {
                let note = Diagnostic::new("its other definition").at(m.place_at(origin, location));
                self.report(error(&format!("`{}` is defined twice", name.escape_debug())).with_note(note));
            }
        }
    }

    fn ty(&mut self, ty: Type) -> Result<(), String> {
        if !self.sound[ty.index()] {
            let data = self.module.type_data(ty);
            ensure!(
                !self.checks_types || !data.is_open(),
                "the type {data} is open; run the pass `infer-types` first"
            );
            data.check()?;
            self.sound[ty.index()] = true;
        }
        Ok(())
    }

    fn types(&mut self, values: &[Value]) -> Result<(), String> {
        values.iter().try_for_each(|&value| match self.module.type_of(value) {
            TypeData::Bare(element) => Err(format!("expected a tile, token or view type, found {element}")),
            _ => self.ty(self.module.ty(value)),
        })
    }

    fn global(&mut self, global: &Global) -> Result<(), String> {
        self.ty(global.ty)?;
        let (ty, alignment) = (self.module.type_data(global.ty), global.alignment);
        let Some(tile) = ty.as_tile().filter(|tile| tile.shape.len() == 1) else {
            return Err(format!("expected a tile of rank 1, found {ty}"));
        };
        ensure!(
            alignment == 0 || alignment.is_power_of_two(),
            "the alignment must be a power of two, found {alignment}"
        );
        let had_room = self.global_bytes <= MAX_GLOBAL_BYTES;
        self.global_bytes =
            self.global_bytes.saturating_add(tile.element_count() * global.value.element().bytes());
        ensure!(
            !had_room || self.global_bytes <= MAX_GLOBAL_BYTES,
            "the globals are over the limit of {MAX_GLOBAL_BYTES} bytes"
        );
        tile::check_dense(&global.value, tile)
    }

    fn signature(&mut self, entry: &Entry) -> Result<(), String> {
        let m = self.module;
        m.args(entry.body).iter().try_for_each(|&parameter| self.ty(m.ty(parameter)))?;
        entry.results.iter().flatten().try_for_each(|&ty| self.ty(ty))?;
        if entry.results.is_none() {
            for (position, &parameter) in m.args(entry.body).iter().enumerate() {
                let ty = m.type_of(parameter);
                // Text allows tokens and views too: see `check_kernel`.
                let is_scalar =
                    !matches!(ty, TypeData::Bare(_)) && ty.as_tile().is_none_or(|tile| tile.shape.is_empty());
                ensure!(is_scalar, "parameter {position} must be a scalar tile, found {ty}");
            }
        }
        for (position, parameter) in m.args(entry.body).iter().enumerate() {
            if let Some(&divisor) = entry.divisors.get(parameter) {
                tile::check_divisor(m.type_of(*parameter), divisor)
                    .map_err(|problem| format!("parameter {position}: {problem}"))?;
            }
        }
        control::check_terminated(m, entry.body)?;
        self.locations.check_entry(m, entry)
    }

    fn region(&mut self, entry: &Entry, region: Region, depth: usize) {
        let m = self.module;
        self.show(m.args(region), true);
        for op in m.ops(region) {
            if let Err(problem) = self.op(entry, op, depth) {
                self.report(m.error(op, problem));
            }
            if depth < MAX_NESTING {
                let combines = usize::from(matches!(m.kind(op), OpKind::Reduce | OpKind::Scan));
                self.combinations += combines;
                m.regions(op).iter().for_each(|&inner| self.region(entry, inner, depth + 1));
                self.combinations -= combines;
            }
            self.show(m.results(op), true);
        }
        self.show(m.args(region), false);
        m.ops(region).for_each(|op| self.show(m.results(op), false));
    }

    fn show(&mut self, values: &[Value], is_visible: bool) {
        values.iter().for_each(|value| self.visible[value.index()] = is_visible);
    }

    fn op(&mut self, entry: &Entry, op: Op, depth: usize) -> Result<(), String> {
        let m = self.module;
        ensure!(
            m.regions(op).is_empty() || depth < MAX_NESTING,
            "regions nest over the limit of {MAX_NESTING} deep"
        );
        if let Some(position) = m.operands(op).iter().position(|value| !self.visible[value.index()]) {
            return Err(format!(
                "operand {position} is not defined before this op, in its region or one around it"
            ));
        }
        self.types(m.results(op))?;
        m.regions(op).iter().try_for_each(|&region| self.types(m.args(region)))?;
        self.locations.check_op(m, entry, op)?;
        if self.combinations > 0 {
            check_combining(m.kind(op))?;
        }
        // An operand of an unsound type has been reported where it is defined.
        let checks_types =
            self.checks_types && m.operands(op).iter().all(|&value| self.sound[m.ty(value).index()]);
        check_op(m, op, checks_types)?;
        match m.kind(op) {
            OpKind::GetGlobal => memory::check_get_global(m, op, self.globals.get(m.symbol(op)).copied()),
            kind if kind.is_terminator() => {
                control::check_exit(m, op, entry.results.as_deref(), checks_types)
            }
            _ => Ok(()),
        }
    }
}
