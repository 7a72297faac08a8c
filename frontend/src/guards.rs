//! Bounds checks that the host makes for the device.
//!
//! An index that counts the tiles of one tensor fits another if that has at least as many. A trace notes each such
//! comparison that would spare it a check, and a kernel is specialised on their outcomes. So extents are compared only
//! where the kernel's indexing relates them, and one that equals another by chance makes no new variant.

use std::sync::{LazyLock, PoisonError, RwLock};

use rustc_hash::FxHashMap;
use tegula_ir::Value;

use crate::ranges::Count;
use crate::signature::Length;
use crate::trace::Trace;

/// Signatures whose guards are remembered. Past this all are forgotten, and found again by tracing.
const CAPACITY: usize = 1 << 14;

/// A bound on an index that is no less than this comes from its type, and is not worth comparing.
const MAX_CONSTANT: i128 = 1 << 20;

/// That one extent, cut into tiles of one size, has no more of them than another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Guard([(Length, usize); 2]);

impl Guard {
    pub fn holds(&self, arguments: &[u64]) -> bool {
        let [fewer, more] = self.0.map(|(extent, step)| match extent {
            Length::Constant(extent) => u64::from(extent).div_ceil(step as u64),
            Length::Parameter(index) => arguments[index as usize].div_ceil(step as u64),
        });
        fewer <= more
    }
}

#[derive(Default)]
pub(crate) struct Guards {
    /// The bits of the arguments of the launch that is being traced.
    pub arguments: Vec<u64>,
    /// The parameters that a guard may compare, by their values.
    pub parameters: FxHashMap<Value, u32>,
    /// Which these are depends on the signature alone, and not on `arguments`.
    pub noted: Vec<Guard>,
}

impl Trace {
    fn length(&self, count: Count) -> Option<(Length, usize)> {
        let constant = self.module().constant_int(count.extent).map(|extent| Length::Constant(extent as u32));
        let parameter = || self.guards.parameters.get(&count.extent).copied().map(Length::Parameter);
        Some((constant.or_else(parameter)?, count.step))
    }

    /// Whether an index that is less than each of `bounds`, and at most `greatest`, is less than `count` in this launch,
    /// and so in each that shares its variant.
    pub fn guards_index(&mut self, bounds: &[Count], greatest: i128, count: Count) -> bool {
        let mut lengths: Vec<_> = bounds.iter().filter_map(|&bound| self.length(bound)).collect();
        lengths.extend(
            (bounds.is_empty() && greatest < MAX_CONSTANT)
                .then_some((Length::Constant((greatest + 1) as u32), 1)),
        );
        // Every guard is noted, so that which they are does not depend on how they come out.
        self.length(count).is_some_and(|count| {
            lengths.into_iter().filter(|&bound| self.note(Guard([bound, count]))).count() > 0
        })
    }

    fn note(&mut self, guard: Guard) -> bool {
        if !self.guards.noted.contains(&guard) {
            self.guards.noted.push(guard);
        }
        guard.holds(&self.guards.arguments)
    }
}

type ByKey = FxHashMap<Vec<u8>, Vec<Guard>>;

/// The guards of each kernel and signature that has been traced.
static KNOWN: LazyLock<RwLock<ByKey>> = LazyLock::new(RwLock::default);

/// Appends to the `key` of a kernel and signature the outcomes of its guards. False if it has not been traced yet.
pub(crate) fn add_outcomes(key: &mut Vec<u8>, arguments: &[u64]) -> bool {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.get(&*key).map(|guards| append(key, guards, arguments)).is_some()
}

/// [`add_outcomes`], with the guards that a trace has just noted.
pub(crate) fn remember(key: &mut Vec<u8>, guards: &[Guard], arguments: &[u64]) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if known.len() >= CAPACITY {
        known.clear();
    }
    known.insert(key.clone(), guards.into());
    append(key, guards, arguments);
}

fn append(key: &mut Vec<u8>, guards: &[Guard], arguments: &[u64]) {
    key.extend(guards.iter().map(|guard| u8::from(guard.holds(arguments))));
}
