//! `for`, `while` and `loop`.

use std::marker::PhantomData;
use std::panic::Location;

use tegula_ir::limits::MAX_UNROLLED_ITERATIONS;
use tegula_ir::{Attr, Comparison, OpKind, Region, Role, Signedness, Value};

use super::{Condition, Exit, Frame, Stage, kept, merged};
use crate::carry::{State, Variables};
use crate::trace::{self, Handle, Result, Trace, refuse};
use crate::{Carry, Integer, Operand, S0, Scalar, Tile};

/// A range that is counted at run time, in positive steps. `a..b` in a `for` is one if either end is a scalar.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Steps<I> {
    start: Scalar<I>,
    end: Scalar<I>,
    step: Scalar<I>,
}

/// `start..end` as a run-time loop, even if both are host numbers, which `for` would unroll.
#[track_caller]
pub fn range<I: Integer>(start: impl Operand<I, S0>, end: impl Operand<I, S0>) -> Steps<I> {
    Steps { start: Scalar::new(start), end: Scalar::new(end), step: Scalar::new(1) }
}

/// `start..=last`. The loop ends at `last + 1`, so that is checked not to wrap.
#[track_caller]
pub(crate) fn range_inclusive<I: Integer>(start: Scalar<I>, last: Scalar<I>) -> Steps<I> {
    let known = trace::with(|t| {
        // Ranges are of signed values, among which the greatest unsigned one is -1.
        let greatest = if I::SIGNEDNESS == Signedness::Signed { I::TYPE.int().range(true).1 } else { -1 };
        let (low, high) = t.range(t.value(last.handle)?);
        Ok(!(low..=high).contains(&greatest) || !t.checks_bounds)
    });
    let end = last + 1;
    if known == Some(false) {
        crate::assert(end.gt(last), "an inclusive range must end below the greatest value of its type");
    }
    range(start, end)
}

impl<I: Integer> Steps<I> {
    /// The same range with this step, which must be positive.
    #[track_caller]
    pub fn step_by(self, step: impl Operand<I, S0>) -> Self {
        let step = Scalar::new(step);
        let known = trace::with(|t| match t.range(t.value(step.handle)?) {
            (_, ..=0) if I::SIGNEDNESS == Signedness::Signed => {
                refuse("the step of a range must be positive")
            }
            (least, _) => Ok(least > 0 || !t.checks_bounds),
        });
        if known == Some(false) {
            crate::assert(step.gt(0), "the step of a range must be positive");
        }
        Steps { step, ..self }
    }
}

/// What a `for` can go over.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither an iterator nor a range of scalars")]
pub trait Source {
    type Item;
    type Items: Iterator<Item = Self::Item>;

    /// The items, of which a run-time range has one, and that range's bounds.
    fn begin(self) -> (Self::Items, Option<Counter>);
    /// Makes the item of a run-time range its counter.
    fn count(_item: &mut Self::Item, _counter: Handle) {}
}

pub struct Counter([Handle; 3], Signedness);

impl<T: IntoIterator> Source for T {
    type Item = T::Item;
    type Items = T::IntoIter;

    fn begin(self) -> (T::IntoIter, Option<Counter>) {
        (self.into_iter(), None)
    }
}

impl<I: Integer> Source for Steps<I> {
    type Item = Scalar<I>;
    type Items = std::iter::Once<Scalar<I>>;

    fn begin(self) -> (Self::Items, Option<Counter>) {
        (
            std::iter::once(self.start),
            Some(Counter([self.start, self.end, self.step].map(|bound| bound.handle), I::SIGNEDNESS)),
        )
    }

    fn count(item: &mut Scalar<I>, counter: Handle) {
        *item = Tile::from_handle(counter, S0);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jump {
    Break,
    Continue,
}

/// The region of a run-time loop.
struct Body {
    region: Region,
    /// The counter, if there is one, then the variables and tokens.
    inits: Vec<Value>,
    bounds: Vec<Value>,
    /// The counter's next value, where the loop has to count for itself.
    next: Option<Value>,
    exits: Vec<Exit>,
}

/// `S` is the source of a `for`, or the condition of a `while`; a `loop` is a `while` on a scalar with no test.
pub struct Loop<S, Items = ()> {
    items: Items,
    counter: Option<Counter>,
    pub at_run_time: bool,
    /// Its body has a `break` or `return`, which a Tile IR `for` may not have.
    leaves_early: bool,
    caller: &'static Location<'static>,
    depth: usize,
    iterations: usize,
    before: State,
    result: Option<State>,
    body: Option<Body>,
    jump: Option<Jump>,
    /// An unrolled iteration ended the block, so what follows the loop cannot run.
    pub escaped: bool,
    source: PhantomData<S>,
}

impl<S: Source> Loop<S, S::Items> {
    #[track_caller]
    pub fn over(source: S, leaves_early: bool) -> Self {
        let (items, counter) = source.begin();
        Loop::with(items, counter.is_some(), counter, leaves_early)
    }

    pub fn item(&mut self, variables: Variables) -> Option<S::Item> {
        let mut item = self.may_go_on().then(|| self.items.next()).flatten()?;
        S::count(&mut item, self.enter(variables));
        Some(item)
    }
}

impl<C: Condition> Loop<C> {
    #[track_caller]
    pub fn on_condition() -> Self {
        Loop::with((), C::AT_RUN_TIME, None, true)
    }

    pub fn round(&mut self, variables: Variables) -> bool {
        self.may_go_on().then(|| self.enter(variables)).is_some()
    }

    /// Whether to run the body.
    pub fn test(&mut self, condition: C, variables: Variables) -> bool {
        match condition.stage() {
            Stage::Host(true) => true,
            Stage::Host(false) => {
                self.jump(Jump::Break, None, variables);
                false
            }
            Stage::Device(condition) => {
                self.exit(variables, |t, _, values| t.break_unless(t.value(condition)?, values));
                true
            }
        }
    }
}

impl<S, Items> Loop<S, Items> {
    #[track_caller]
    fn with(items: Items, at_run_time: bool, counter: Option<Counter>, leaves_early: bool) -> Self {
        let (caller, depth) = (Location::caller(), Frame::new().0);
        let (before, result, body, jump, source) = (State::default(), None, None, None, PhantomData);
        Loop {
            items,
            counter,
            at_run_time,
            leaves_early,
            caller,
            depth,
            iterations: 0,
            before,
            result,
            body,
            jump,
            escaped: false,
            source,
        }
    }

    fn may_go_on(&mut self) -> bool {
        self.iterations += 1;
        if self.iterations > MAX_UNROLLED_ITERATIONS {
            let advice = "a loop over host values is unrolled; for a run-time loop, use `range`";
            trace::with_at(self.caller, |_| {
                refuse::<()>(format_args!("over {MAX_UNROLLED_ITERATIONS} iterations: {advice}"))
            });
            return false;
        }
        let stopped = self.jump.take() == Some(Jump::Break) || self.escaped;
        if self.at_run_time { self.iterations == 1 } else { !stopped }
    }

    /// Opens the region of a run-time loop, and gives its counter.
    fn enter(&mut self, variables: Variables) -> Handle {
        if !self.at_run_time {
            return Handle::default();
        }
        self.before = State::of(variables);
        let entered = trace::with_at(self.caller, |t| {
            let bounds = t.values(self.counter.iter().flat_map(|counter| counter.0))?;
            let inits = [&bounds[..bounds.len().min(1)], &t.carried(&self.before, &self.before)?].concat();
            let region = t.open(&inits)?;
            let args = t.module().args(region).to_vec();
            let mut body = Body { region, inits, bounds, next: None, exits: vec![] };
            if let Some(Counter(_, signedness)) = self.counter {
                body.count(t, &args, signedness, self.leaves_early)?;
            }
            self.body = Some(body);
            Ok((t.handle(args[0]), t.resume(&args[usize::from(self.counter.is_some())..])))
        });
        let (counter, handles) = entered.unwrap_or_default();
        State::replace(variables, handles);
        counter
    }

    fn exit(
        &mut self,
        variables: Variables,
        leave: impl FnOnce(&mut Trace, &Body, Vec<Value>) -> Result<Exit>,
    ) {
        let state = State::of(variables);
        let Some(body) = &mut self.body else { return };
        trace::with_at(self.caller, |t| {
            let counter = body.next.or(body.bounds.first().copied());
            let exit = leave(t, body, counter.into_iter().chain(t.carried(&state, &self.before)?).collect())?;
            body.exits.push(exit);
            Ok(())
        });
    }

    /// `result` is the value of a `break`.
    #[track_caller]
    pub fn jump(&mut self, jump: Jump, result: Option<&mut dyn Carry>, variables: Variables) {
        if !self.at_run_time {
            let advice =
                "a run-time condition cannot end an iteration of an unrolled loop: use `range` or `loop`";
            let unconditional = trace::with(|t| if t.depth == self.depth { Ok(()) } else { refuse(advice) });
            self.jump = Some(if unconditional.is_some() { jump } else { Jump::Break });
            return;
        }
        let result = result.map(|result| State::of(&mut [result]));
        let first = result.as_ref().map(|result| self.result.get_or_insert(result.clone()).clone());
        self.exit(variables, |t, _, mut values| {
            if let Some((result, first)) = result.zip(first) {
                values.extend(&t.carried(&result, &first)?[..result.handles.len()]);
            }
            t.leave(if jump == Jump::Break { OpKind::Break } else { OpKind::Continue }, values)
        });
    }

    /// Ends an iteration.
    pub fn leave(&mut self, reached_end: bool, variables: Variables) {
        if self.at_run_time {
            let open = trace::with_at(self.caller, |t| Ok(!t.b.is_terminated()));
            // After a branch whose arms all jump, the state is that from before it, and is never used.
            if open == Some(true) {
                self.exit(variables, |t, _, values| t.leave(OpKind::Continue, values));
            }
        } else {
            self.escaped = !reached_end && self.jump.is_none();
        }
    }

    /// `result` is the value of one of its `break`s.
    pub fn finish(&mut self, result: Option<&mut dyn Carry>, variables: Variables) {
        let Some(body) = self.body.take() else { return };
        let unsigned = matches!(self.counter, Some(Counter(_, Signedness::Unsigned)));
        let (state, results) = trace::with_at(self.caller, |t| body.build(t, unsigned)).unwrap_or_default();
        State::replace(variables, state);
        State::replace(result.into_iter().collect::<Vec<_>>().as_mut_slice(), results);
    }
}

impl Body {
    /// Records what is known of the counter, and with `by_hand` counts and tests it.
    fn count(&mut self, t: &mut Trace, args: &[Value], signedness: Signedness, by_hand: bool) -> Result<()> {
        let (counter, [start, end]) = (args[0], [0, 1].map(|bound| t.range(self.bounds[bound])));
        if signedness == Signedness::Signed || start.0.min(end.0) >= 0 {
            t.facts.ranges.insert(counter, (start.0, (end.1 - 1).max(start.0)));
            t.facts.bounds.insert(counter, self.bounds[1]);
        }
        if by_hand {
            let inside = t.b.cmpi(Comparison::LessThan, counter, self.bounds[1], signedness)?;
            self.exits.push(t.break_unless(inside, args.to_vec())?);
            // Stepping no further than the end keeps the counter from wrapping.
            let left = t.b.subi(self.bounds[1], counter)?;
            let unit = t.module().constant_int(self.bounds[2]) == Some(1);
            let step =
                if unit { self.bounds[2] } else { t.b.mini(left, self.bounds[2], Signedness::Unsigned)? };
            self.next = Some(t.b.addi(counter, step)?);
        }
        Ok(())
    }

    /// Makes the op, carrying only what changes. Gives the variables after it, and its result.
    fn build(self, t: &mut Trace, unsigned: bool) -> Result<(Vec<Handle>, Vec<Handle>)> {
        t.close()?;
        let (args, counters) = (t.module().args(self.region).to_vec(), self.bounds.len().min(1));
        let is_for = counters == 1 && self.next.is_none();
        let changes = |i: usize| {
            if i < counters { !is_for } else { self.exits.iter().any(|exit| exit.values[i] != args[i]) }
        };
        let keep: Vec<_> = (0..args.len()).map(changes).collect();
        let (inits, mut types) = (kept(&self.inits, &keep), None);
        for exit in &self.exits {
            let values = kept(&exit.values, &keep);
            types = types.or((t.module().kind(exit.op) == OpKind::Break).then(|| t.types(&values)));
            t.b.module_mut().set_group(exit.op, Role::Values, &values);
        }
        for index in (counters..args.len()).filter(|&index| !keep[index]) {
            t.b.module_mut().replace_all_uses(args[index], self.inits[index]);
            t.pins.iter_mut().filter(|pin| pin.0 == args[index]).for_each(|pin| pin.0 = self.inits[index]);
        }
        t.b.module_mut().retain_args(self.region, |index| index < counters || keep[index]);
        let types = types.unwrap_or_else(|| t.types(&inits));
        let op = if is_for {
            let groups = [&self.bounds[..1], &self.bounds[1..2], &self.bounds[2..], &inits];
            t.b.build(
                OpKind::For,
                &groups,
                unsigned.then_some(Attr::UnsignedCmp).as_slice(),
                &types,
                &[self.region],
            )?
        } else {
            t.b.build(OpKind::Loop, &[&inits], &[], &types, &[self.region])?
        };
        let values = merged(t, op, &self.inits, &keep);
        let (state, results) = values.split_at(args.len());
        Ok((t.resume(&state[counters..]), results.iter().map(|&value| t.handle(value)).collect()))
    }
}
