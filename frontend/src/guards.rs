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
    /// Whether `fewer` is at most `more` in this launch, and so in each that shares its variant.
    pub fn guard(&mut self, fewer: Count, more: Count) -> bool {
        let length = |count: Count| {
            let constant =
                self.module().constant_int(count.extent).map(|extent| Length::Constant(extent as u32));
            Some((
                constant
                    .or_else(|| self.guards.parameters.get(&count.extent).copied().map(Length::Parameter))?,
                count.step,
            ))
        };
        let Some(guard) = length(fewer).zip(length(more)).map(|pair| Guard(pair.into())) else {
            return false;
        };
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
