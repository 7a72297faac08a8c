//! The kernel being recorded on this thread.
//!
//! Operators cannot return errors, so the first is kept here. From then on nothing is recorded, and every
//! operation gives a handle to nothing.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering};

use tegula_ir::{Builder, Diagnostic, Effects, Module, Number, Region, ScalarType, Value};
use tegula_passes::layout::Layout;

use crate::guards::Guards;
use crate::ranges::Facts;
use crate::tensor::TensorInfo;

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

/// A value of one trace.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(Option<(Value, u32)>);

/// The accesses that one must follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Chain {
    /// None: the memory is not written.
    ReadOnly,
    /// Only the wait for the kernel before: the memory is not written by this one.
    AfterWait,
    /// Those to one tensor, by the index of its token.
    Own(usize),
    Everything,
}

pub(crate) struct Trace {
    pub b: Builder,
    id: u32,
    error: Option<Diagnostic>,
    /// The user's line, while a closure of this crate records ops for it.
    principal: Option<&'static Location<'static>>,
    /// How many regions are open inside the kernel's body.
    pub depth: usize,
    /// The latest token of what belongs to no tensor, then of each mutable tensor.
    pub tokens: Vec<Value>,
    pub tensors: Vec<TensorInfo>,
    pub facts: Facts,
    pub guards: Guards,
    pub pins: Vec<(Value, Layout)>,
    /// The grid, if it is to be a constant.
    pub grid: Option<[u32; 3]>,
    pub checks_bounds: bool,
}

thread_local! {
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// Records what `body` does.
pub(crate) fn record(body: impl FnOnce()) -> Result<Trace> {
    /// Puts back the trace that was interrupted, if any, even when `body` panics.
    struct Restore(Option<Trace>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    static TRACES: AtomicU32 = AtomicU32::new(0);
    let mut b = Builder::new();
    // A trace knows which tensors may overlap, and gives tokens itself.
    b.thread_tokens(false);
    let _outer = Restore(CURRENT.replace(Some(Trace {
        b,
        id: TRACES.fetch_add(1, Ordering::Relaxed),
        error: None,
        principal: None,
        depth: 0,
        tokens: vec![],
        tensors: vec![],
        facts: Facts::default(),
        guards: Guards::default(),
        pins: vec![],
        grid: None,
        checks_bounds: true,
    })));
    body();
    let mut trace = CURRENT.take().expect("nested traces restore this one");
    trace.error.take().map_or(Ok(trace), Err)
}

/// Runs `step` on behalf of the caller's line. `None` if there is no trace or it has failed.
#[track_caller]
pub(crate) fn with<T>(step: impl FnOnce(&mut Trace) -> Result<T>) -> Option<T> {
    with_at(Location::caller(), step)
}

pub(crate) fn with_at<T>(caller: &Location, step: impl FnOnce(&mut Trace) -> Result<T>) -> Option<T> {
    CURRENT.with(|current| {
        let mut current = current.try_borrow_mut().ok()?;
        let trace = current.as_mut().filter(|trace| trace.error.is_none())?;
        let caller = trace.principal.unwrap_or(caller);
        trace.b.set_position(Some(caller.into()));
        let placed = |error: Diagnostic| match error.place().is_unknown() {
            true => error.at(tegula_ir::SourcePosition::from(caller)),
            false => error,
        };
        step(trace).map_err(|error| trace.error = Some(placed(error))).ok()
    })
}

/// Gives all that `body` records the place of `caller`.
pub(crate) fn on_behalf_of<T>(caller: &'static Location<'static>, body: impl FnOnce() -> T) -> T {
    let outer = with(|t| Ok(t.principal.replace(t.principal.unwrap_or(caller))));
    let result = body();
    with(|t| Ok(std::mem::replace(&mut t.principal, outer.flatten())));
    result
}

/// Like [`with`], for a step that makes a value.
#[track_caller]
pub(crate) fn emit(step: impl FnOnce(&mut Trace) -> Result<Value>) -> Handle {
    with(|t| step(t).map(|value| t.handle(value))).unwrap_or_default()
}

pub(crate) fn refuse<T>(message: impl std::fmt::Display) -> Result<T> {
    Err(Diagnostic::new(message))
}

impl Trace {
    pub fn handle(&self, value: Value) -> Handle {
        Handle(Some((value, self.id)))
    }

    pub fn value(&self, handle: Handle) -> Result<Value> {
        match handle.0 {
            Some((value, id)) if id == self.id => Ok(value),
            _ => refuse("this value was made outside the kernel that uses it"),
        }
    }

    pub fn values(&self, handles: impl IntoIterator<Item = Handle>) -> Result<Vec<Value>> {
        handles.into_iter().map(|handle| self.value(handle)).collect()
    }

    pub fn module(&self) -> &Module {
        self.b.module()
    }

    /// An integer constant with the type of `like`.
    pub fn constant_like(&mut self, like: Value, number: i64) -> Result<Value> {
        let (shape, ty) = (self.module().shape(like).to_vec(), self.module().scalar_type(like));
        self.b.splat(&shape, Number::from_bits(ty, number as u64))
    }

    /// The value of a constant `i1` scalar.
    pub fn truth(&self, value: Value) -> Option<bool> {
        let constant = self.module().constant(value).filter(|dense| dense.element() == ScalarType::I1)?;
        constant.splat_bits().map(|bits| bits != 0)
    }

    /// Makes a memory op in its place in `chain`. `access` gives the op's tile or token.
    pub fn ordered(
        &mut self,
        chain: Chain,
        access: impl FnOnce(&mut Builder) -> Result<Value>,
    ) -> Result<Value> {
        let members = match chain {
            Chain::ReadOnly => return access(&mut self.b),
            Chain::AfterWait => return access(self.b.after(self.tokens[0])),
            Chain::Own(index) => index..index + 1,
            Chain::Everything => 0..self.tokens.len(),
        };
        let before = self.join(members.clone())?;
        let result = access(self.b.after(before))?;
        let after = if self.module().is_token(result) { result } else { self.b.token_of(result)? };
        self.tokens[members].fill(after);
        Ok(result)
    }

    pub fn join(&mut self, members: std::ops::Range<usize>) -> Result<Value> {
        let mut tokens = self.tokens[members].to_vec();
        tokens.sort_unstable();
        tokens.dedup();
        if let [only] = tokens[..] { Ok(only) } else { self.b.join_tokens(&tokens) }
    }
}

/// Erases the pure ops that nothing uses: handles make many in passing.
pub(crate) fn sweep(module: &mut Module, region: Region, pins: &[(Value, Layout)]) {
    for op in module.ops(region).rev().collect::<Vec<_>>() {
        module.regions(op).to_vec().into_iter().for_each(|inner| sweep(module, inner, pins));
        let unused =
            |&result: &Value| module.uses(result).next().is_none() && pins.iter().all(|pin| pin.0 != result);
        if module.kind(op).effects() == Effects::Pure && module.results(op).iter().all(unused) {
            module.erase(op);
        }
    }
}

impl Handle {
    /// A number that tells it from the other values of its trace.
    pub(crate) fn identity(self) -> u64 {
        self.0.map_or(u64::MAX, |(value, _)| value.index() as u64)
    }
}
