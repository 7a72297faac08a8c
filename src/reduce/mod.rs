//! Shrinks a module, with its launch, for as long as it still shows a fault.
//!
//! ```
//! use tegula::differential::Case;
//! use tegula::ir::OpKind;
//! use tegula::reduce::Reducer;
//! use tegula::smith::{Family, Program};
//!
//! // The fault here is having a product at all. `differential::judge` is the test for a wrong result.
//! let has_product = |case: &Case| case.module.walk_all().any(|op| case.module.kind(op) == OpKind::MmaF);
//! let program = Program::of_family(Family::Attention, 1);
//! let small = Reducer::new().reduce(Case::from(&program), has_product);
//! assert!(has_product(&small) && small.module.walk_all().count() <= 8);
//! ```
//!
//! The reducer goes round a list of steps until none helps. A step proposes edits; an edit is kept if the result
//! verifies, is smaller, and passes the test. With a launch, the interpreter first records each value's contents, so that
//! a long computation can give way to the numbers that it gave.

mod draft;
mod launch;
mod ops;
mod regions;
mod tiles;
mod trace;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use self::draft::Draft;
use self::trace::Trace;
use crate::differential::Case;

/// One change to a copy of the best case so far. It gives `None` if it no longer applies.
///
/// Handles are the same in a module and its clones, so an edit stays valid while others are kept.
type Edit<'a> = Box<dyn Fn(&mut Draft) -> Option<()> + 'a>;

/// Proposes edits, the boldest first.
type Step = for<'a> fn(&Case, &'a Trace) -> Vec<Edit<'a>>;

fn edit<'a>(change: impl Fn(&mut Draft) -> Option<()> + 'a) -> Edit<'a> {
    Box::new(change)
}

/// Runs of `items`: all of them, then halves, then quarters, down to each one alone.
fn chunks<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    let sizes = std::iter::successors(Some(items.len().max(1)), |&size| (size > 1).then(|| size.div_ceil(2)));
    sizes.flat_map(|size| items.chunks(size).rev().map(<[T]>::to_vec))
}

/// Those that make later tests cheap come first.
const STEPS: [Step; 17] = [
    launch::symbols,
    ops::effects,
    launch::parameters,
    launch::grid,
    regions::inline,
    ops::store_directly,
    ops::constants,
    launch::parameters,
    regions::carried_values,
    ops::bypass,
    ops::passes,
    tiles::shrink,
    tiles::scalars,
    ops::attributes,
    launch::integers,
    tiles::simpler_constants,
    launch::tensors,
];

/// Shrinks cases.
#[derive(Clone, Debug, Default)]
pub struct Reducer {
    time_limit: Option<Duration>,
}

impl Reducer {
    /// A reducer that goes on until nothing helps.
    pub fn new() -> Reducer {
        Reducer::default()
    }

    /// Starts no test after this much time.
    #[must_use]
    pub fn time_limit(self, limit: Duration) -> Reducer {
        Reducer { time_limit: Some(limit) }
    }

    /// The smallest case found on which `fails` holds, as it should on `case`. Each candidate verifies.
    ///
    /// A test that panics counts as false. One that may hang or abort must run in a process of its own, as the tests of
    /// `tegula reduce` do.
    pub fn reduce(&self, case: Case, fails: impl FnMut(&Case) -> bool) -> Case {
        let deadline = self.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let (tried, hasher) = Default::default();
        let mut search = Search { best: case, fails, tried, hasher, removes_dead_code: true, deadline };
        // Some faults need an op whose result is unused.
        search.removes_dead_code = search.attempt(&edit(|_| Some(()))) != Some(false);
        let mut trace = Trace::of(&search.best);
        loop {
            let before = draft::size(&search.best);
            for step in STEPS {
                let kept = step(&search.best, &trace)
                    .iter()
                    .filter(|edit| search.attempt(edit) == Some(true))
                    .count();
                if search.is_late() {
                    return search.best;
                } else if kept > 0 {
                    trace = Trace::of(&search.best);
                }
            }
            // At the end, the op at fault may stay although the store that needed it goes.
            if draft::size(&search.best) == before && !std::mem::take(&mut search.removes_dead_code) {
                return search.best;
            }
        }
    }
}

struct Search<F> {
    best: Case,
    fails: F,
    /// Hashes of the candidates that have been tested.
    tried: HashSet<u64>,
    hasher: RandomState,
    removes_dead_code: bool,
    deadline: Option<Instant>,
}

impl<F: FnMut(&Case) -> bool> Search<F> {
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    /// Whether the edit was kept; `None` if it gave nothing to test.
    fn attempt(&mut self, edit: &Edit) -> Option<bool> {
        if self.is_late() {
            return None;
        }
        let mut draft = Draft::of(&self.best);
        // The fault may be in a pass that an edit runs.
        let edited = catch_unwind(AssertUnwindSafe(|| {
            edit(&mut draft).and_then(|()| draft.finish(self.removes_dead_code))
        }));
        let candidate = edited.ok().flatten()?;
        let (size, launch) = (draft::size(&candidate), candidate.launch.as_ref());
        let data = launch.map(|launch| {
            (launch.flags(""), launch.tensors.values().map(|array| array.bytes()).collect::<Vec<_>>())
        });
        if size >= draft::size(&self.best)
            || !self.tried.insert(self.hasher.hash_one((&candidate.module, size, data)))
        {
            return None;
        }
        let is_kept = catch_unwind(AssertUnwindSafe(|| (self.fails)(&candidate))).unwrap_or(false);
        if is_kept {
            self.best = candidate;
        }
        Some(is_kept)
    }
}
