//! What each value held when the kernel ran.

use std::collections::HashMap;
use std::sync::Arc;

use tegula_cpu::{Buffer, Interpreter};

use crate::differential::Case;
use crate::ir::{Dense, Value};

/// How many of a value's first contents are kept, beside its last.
const FIRST_VISITS: usize = 4;
/// Larger tiles would make constants that nobody wants to read or run.
const MAX_ELEMENTS: usize = 1 << 16;
/// A kernel that runs longer is traced up to there.
const MAX_STEPS_FOR_A_BLOCK: u64 = 1 << 25;
const MAX_BLOCKS: u32 = 64;

/// The contents of number tiles, each time that they were computed. It is empty for a case with no launch.
#[derive(Default)]
pub(super) struct Trace(HashMap<Value, Vec<Dense>>);

impl Trace {
    pub(super) fn of(case: &Case) -> Trace {
        let (m, mut trace) = (&case.module, Trace::default());
        let Some(launch) = &case.launch else { return trace };
        let (arguments, mut memory) = launch.in_memory();
        let mut observer = |value: Value, elements: &[u64]| {
            if let Some(ty) = m.element(value).scalar().filter(|_| elements.len() <= MAX_ELEMENTS) {
                let visits = trace.0.entry(value).or_default();
                visits.truncate(FIRST_VISITS);
                visits.push(Dense::new(ty, elements.iter().copied()));
            }
        };
        let is_large =
            launch.grid.iter().map(|&extent| u128::from(extent)).product::<u128>() > MAX_BLOCKS.into();
        let mut settings = tegula_cpu::Launch::new(if is_large { [1; 3] } else { launch.grid }, &arguments);
        settings.observer = Some(&mut observer);
        settings.step_limit = MAX_STEPS_FOR_A_BLOCK;
        let buffers = memory.iter_mut().map(|(address, bytes)| Buffer { address: *address, bytes }).collect();
        // The fault may be that the kernel fails. What was seen until then still serves.
        let _ = Interpreter::new(Arc::new(m.clone())).launch(&launch.entry, settings, buffers);
        trace
    }

    /// What `value` held at its first few visits, and then at its last.
    pub(super) fn visits(&self, value: Value) -> &[Dense] {
        self.0.get(&value).map_or(&[], Vec::as_slice)
    }
}
