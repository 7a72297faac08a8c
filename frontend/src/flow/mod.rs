//! Branches and loops, which run on the host or become regions as their condition or range decides.
//!
//! The macros keep Rust's own control flow and put calls to these types at its seams. A jump records its op, then
//! leaves the enclosing arms one by one with `None`, until a run-time branch or its loop takes over.

#![allow(missing_docs, reason = "only the macros use most of this")]

mod loops;

use std::panic::Location;

use tegula_ir::{Attr, Dense, Op, OpKind, Region, Role, Type, Value};

use crate::carry::{State, Variables};
use crate::trace::{self, Handle, Result, Trace, refuse};
use crate::{Carry, Scalar};
pub(crate) use loops::range_inclusive;
pub use loops::{Jump, Loop, Steps, range};

/// What `if` and `while` can test: a `bool` while tracing, or a `Scalar<bool>` at run time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no condition: that is a `bool` or a `Scalar<bool>`",
    note = "to choose element by element, use `select`"
)]
pub trait Condition: Copy {
    #[doc(hidden)]
    const AT_RUN_TIME: bool;
    #[doc(hidden)]
    fn stage(self) -> Stage;
}

#[derive(Clone, Copy)]
pub enum Stage {
    Host(bool),
    Device(Handle),
}

impl Condition for bool {
    const AT_RUN_TIME: bool = false;

    fn stage(self) -> Stage {
        Stage::Host(self)
    }
}

impl Condition for Scalar<bool> {
    const AT_RUN_TIME: bool = true;

    fn stage(self) -> Stage {
        let constant = trace::with(|t| Ok(t.value(self.handle).ok().and_then(|value| t.truth(value))));
        constant.flatten().map_or(Stage::Device(self.handle), Stage::Host)
    }
}

impl Trace {
    /// The values of `state` and then the tokens. Its host parts must be those of `original`.
    fn carried(&self, state: &State, original: &State) -> Result<Vec<Value>> {
        if let Some(name) = state.opaque {
            return refuse(format_args!(
                "a `{name}` may change under run-time control flow, so it must implement `Carry`"
            ));
        }
        if state.host != original.host || state.handles.len() != original.handles.len() {
            return refuse(
                "a host value depends on run-time control flow: make it a `Scalar`, with `Scalar::new`",
            );
        }
        Ok([self.values(state.handles.iter().copied())?, self.tokens.clone()].concat())
    }

    /// The inverse of [`Trace::carried`]: sets the tokens, and gives the handles.
    fn resume(&mut self, values: &[Value]) -> Vec<Handle> {
        let (tiles, tokens) = values.split_at(values.len() - self.tokens.len());
        self.tokens = tokens.to_vec();
        tiles.iter().map(|&value| self.handle(value)).collect()
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.module().ty(value)).collect()
    }

    fn open(&mut self, args: &[Value]) -> Result<Region> {
        self.depth += 1;
        self.b.begin_region(&self.types(args))
    }

    fn close(&mut self) -> Result<Region> {
        self.depth -= 1;
        self.b.end_region()
    }

    /// Ends the region with a terminator that gets its operands once it is known which are needed.
    fn leave(&mut self, kind: OpKind, values: Vec<Value>) -> Result<Exit> {
        if values.iter().any(|&value| !self.b.is_in_scope(value)) {
            return refuse("a variable holds a value from a run-time branch or loop that has ended");
        }
        Ok(Exit { op: self.b.build(kind, &[], &[], &[], &[])?, values })
    }

    /// Some value of type `ty`, made just before `anchor`.
    fn placeholder(&mut self, ty: Type, anchor: Op) -> Value {
        let m = self.b.module_mut();
        let data = m.type_data(ty).clone();
        let op = match data.element() {
            None => m.insert_new(anchor, OpKind::MakeToken, &[], &[], &[ty]),
            Some(element) => {
                let (zero, numbers) =
                    (Dense::new(element.storage(), [0]), m.tile_type(data.shape(), element.storage()));
                let zeros = m.insert_new(anchor, OpKind::Constant, &[], &[Attr::Value(zero)], &[numbers]);
                if numbers == ty {
                    zeros
                } else {
                    m.insert_new(anchor, OpKind::IntToPtr, &[&[m.result(zeros)]], &[], &[ty])
                }
            }
        };
        m.result(op)
    }

    /// `if !condition { break }`.
    fn break_unless(&mut self, condition: Value, values: Vec<Value>) -> Result<Exit> {
        self.open(&[])?;
        self.b.yield_(&[])?;
        let stay = self.close()?;
        self.open(&[])?;
        let (exit, leave) = (self.leave(OpKind::Break, values)?, self.close()?);
        self.b.build(OpKind::If, &[&[condition]], &[], &[], &[stay, leave]).map(|_| exit)
    }
}

struct Exit {
    op: Op,
    values: Vec<Value>,
}

fn kept<T: Copy>(values: &[T], keep: &[bool]) -> Vec<T> {
    values
        .iter()
        .zip(keep.iter().chain(std::iter::repeat(&true)))
        .filter(|pair| *pair.1)
        .map(|pair| *pair.0)
        .collect()
}

/// `unchanged`, with the results of `op` in the places that were kept.
fn merged(t: &Trace, op: Op, unchanged: &[Value], keep: &[bool]) -> Vec<Value> {
    let mut results = t.module().results(op).iter().copied();
    let mut values: Vec<_> = unchanged
        .iter()
        .zip(keep)
        .map(|(&old, &keep)| keep.then(|| results.next()).flatten().unwrap_or(old))
        .collect();
    values.extend(results);
    values
}

pub struct Branch {
    stage: Stage,
    caller: &'static Location<'static>,
    before: (State, Vec<Value>),
    regions: Vec<Region>,
    /// The arms that reach their end, with the variables and tokens there.
    exits: Vec<Exit>,
    /// The result of the first of them.
    result: Option<State>,
    dead_ends: Vec<Op>,
}

impl Branch {
    #[track_caller]
    pub fn new(condition: impl Condition, variables: Variables) -> Branch {
        let before = (State::of(variables), trace::with(|t| Ok(t.tokens.clone())).unwrap_or_default());
        Branch {
            stage: condition.stage(),
            caller: Location::caller(),
            before,
            regions: vec![],
            exits: vec![],
            result: None,
            dead_ends: vec![],
        }
    }

    /// Whether to run the arm for this truth value.
    pub fn enter(&mut self, arm: bool) -> bool {
        match self.stage {
            Stage::Host(truth) => truth == arm,
            Stage::Device(_) => {
                trace::with_at(self.caller, |t| t.open(&[]));
                true
            }
        }
    }

    /// `result` is `None` if the arm was not run or did not reach its end.
    pub fn leave(&mut self, result: Option<&mut dyn Carry>, variables: Variables) {
        let Stage::Device(_) = self.stage else { return };
        let (result, after) = (
            result.map(|result| State::of(&mut [result])),
            State::replace(variables, self.before.0.handles.clone()),
        );
        trace::with_at(self.caller, |t| {
            if let Some(result) = result {
                let mut values = t.carried(&after, &self.before.0)?;
                values.extend(
                    &t.carried(&result, self.result.get_or_insert(result.clone()))?[..result.handles.len()],
                );
                self.exits.push(t.leave(OpKind::Yield, values)?);
            }
            // Where an inner branch's arms all jump, the end cannot be reached but needs a terminator.
            if !t.b.is_terminated() {
                self.dead_ends.push(t.leave(OpKind::Yield, vec![])?.op);
            }
            t.tokens.clone_from(&self.before.1);
            t.close().map(|region| self.regions.push(region))
        });
    }

    /// `result` is that of an arm that reached its end, if any did.
    pub fn finish(self, result: Option<&mut dyn Carry>, variables: Variables) {
        let Stage::Device(condition) = self.stage else { return };
        let handles = trace::with_at(self.caller, |t| {
            let before = t.carried(&self.before.0, &self.before.0)?;
            let keep: Vec<_> = (0..before.len())
                .map(|i| self.exits.iter().any(|exit| exit.values[i] != before[i]))
                .collect();
            let mut types = vec![];
            for exit in &self.exits {
                let values = kept(&exit.values, &keep);
                types = t.types(&values);
                t.b.module_mut().set_group(exit.op, Role::Values, &values);
            }
            for &end in &self.dead_ends {
                let values: Vec<_> = types.iter().map(|&ty| t.placeholder(ty, end)).collect();
                t.b.module_mut().set_group(end, Role::Values, &values);
            }
            let op = t.b.build(OpKind::If, &[&[t.value(condition)?]], &[], &types, &self.regions)?;
            let values = merged(t, op, &before, &keep);
            let (state, results) = values.split_at(before.len());
            Ok((t.resume(state), results.iter().map(|&value| t.handle(value)).collect()))
        });
        let (state, results) = handles.unwrap_or_default();
        State::replace(variables, state);
        State::replace(result.into_iter().collect::<Vec<_>>().as_mut_slice(), results);
    }
}

/// The call of a helper function or closure.
pub struct Frame(usize);

impl Frame {
    #[expect(clippy::new_without_default, reason = "it reads the trace")]
    pub fn new() -> Frame {
        Frame(trace::with(|t| Ok(t.depth)).unwrap_or(0))
    }

    #[track_caller]
    pub fn leave(&self) {
        let advice = "only a kernel can `return` under run-time control flow: give the value of an `if` or `loop` instead";
        trace::with(|t| if t.depth == self.0 { Ok(()) } else { refuse(advice) });
    }
}

/// A kernel's `return`.
#[track_caller]
pub fn end_block() {
    trace::with(|t| t.b.return_());
}

/// Stands where a jump would leave a helper, which none can: each stops at its loop.
pub fn diverged() -> ! {
    unreachable!("a jump left its function")
}
