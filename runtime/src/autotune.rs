//! Choosing the fastest of several variants of a kernel.

use std::fmt::{self, Debug};
use std::io::{IsTerminal, Write};
use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tegula_ir::Verified;

use crate::key::fingerprint;
use crate::{Error, ErrorKind, Jit, Kernel};

/// A candidate's time is the median of this many batches of launches.
const BATCHES: u32 = 5;
const MAX_BATCH: u128 = 200;

/// How one candidate fared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its position among the candidates.
    pub index: usize,
    /// How many candidates there are.
    pub total: usize,
    /// The candidate, as `Debug` prints it.
    pub label: String,
    /// The time of one run, or why it could not be built, compiled or run.
    pub outcome: Result<Duration, Error>,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}/{}] {}: ", self.index + 1, self.total, self.label)?;
        match &self.outcome {
            Ok(time) => write!(f, "{time:.1?}"),
            Err(error) => write!(f, "refused: {}", error.diagnostic().message().lines().next().unwrap_or("")),
        }
    }
}

/// The result of a search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The winner's position among the candidates.
    pub index: usize,
    /// The winner, ready to launch.
    pub kernel: Kernel,
    /// Every candidate's trial; none if the winner was remembered.
    pub trials: Vec<Trial>,
}

/// Compiles candidates in parallel, times each, and remembers the winner in the [`Jit`]'s caches.
pub struct Autotuner<'a> {
    jit: &'a Jit,
    budget: Duration,
    progress: Box<dyn FnMut(&Trial) + 'a>,
}

impl Debug for Autotuner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Autotuner")
            .field("jit", self.jit)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}

fn report_to_terminal(trial: &Trial) {
    if std::io::stderr().is_terminal() {
        let _ = writeln!(std::io::stderr(), "tuning {trial}");
    }
}

impl<'a> Autotuner<'a> {
    /// A tuner that times each candidate for about 50 ms, and shows progress if standard error is a terminal.
    pub fn new(jit: &'a Jit) -> Autotuner<'a> {
        Autotuner { jit, budget: Duration::from_millis(50), progress: Box::new(report_to_terminal) }
    }

    /// Sets about how long each candidate is timed for.
    #[must_use]
    pub fn with_budget(self, budget: Duration) -> Autotuner<'a> {
        Autotuner { budget, ..self }
    }

    /// Calls `progress` after each trial, instead of printing it.
    #[must_use]
    pub fn on_progress(self, progress: impl FnMut(&Trial) + 'a) -> Autotuner<'a> {
        Autotuner { progress: Box::new(progress), ..self }
    }

    /// Finds the fastest of `candidates`, such as tile shapes and hints.
    ///
    /// `build` makes a candidate's module, with one kernel. `run` launches it, and is called many times, so it must not
    /// depend on what earlier runs wrote. A candidate that fails is passed over, unless it takes the CUDA context with it.
    ///
    /// `problem` names all else that the choice depends on, such as the operation and its sizes. The winner is
    /// remembered under it, the candidates and the device, for as long as its module stays the same.
    pub fn tune<C: Debug + Sync, E: Into<Error>>(
        &mut self,
        problem: &str,
        candidates: &[C],
        build: impl Fn(&C) -> Result<Verified, E> + Sync,
        mut run: impl FnMut(&C, &Kernel) -> Result<(), Error>,
    ) -> Result<Tuned, Error> {
        let jit = self.jit;
        // A candidate's record is its position and a hash of its module.
        let prepare = |index: usize| {
            let module = build(&candidates[index]).map_err(Into::into)?;
            let record = [&(index as u64).to_le_bytes()[..], fingerprint(&module)?.bytes()].concat();
            Ok::<_, Error>((jit.load(&module)?.only_kernel()?, record))
        };
        let search = format!("{} {candidates:?}", jit.device());
        let key = jit.key(&[b"winner", problem.as_bytes(), search.as_bytes()]);
        if let Some(remembered) = jit.recall(&key)
            && let Some(index) = remembered.first_chunk().map(|index| u64::from_le_bytes(*index) as usize)
            && index < candidates.len()
            && let Ok((kernel, record)) = prepare(index)
            && record == remembered
        {
            return Ok(Tuned { index, kernel, trials: Vec::new() });
        }

        let (mut trials, mut best) = (Vec::new(), None::<(Duration, _, _, _)>);
        for (index, prepared) in in_parallel(candidates.len(), prepare).into_iter().enumerate() {
            let outcome = prepared.and_then(|(kernel, record)| {
                let time = self.measure(|| run(&candidates[index], &kernel))?;
                if best.as_ref().is_none_or(|(fastest, ..)| time < *fastest) {
                    best = Some((time, index, kernel, record));
                }
                Ok(time)
            });
            let trial =
                Trial { index, total: candidates.len(), label: format!("{:?}", candidates[index]), outcome };
            (self.progress)(&trial);
            match trial.outcome {
                Err(error) if error.kind() == ErrorKind::ContextLost => return Err(error),
                _ => trials.push(trial),
            }
        }
        let Some((_, index, kernel, record)) = best else {
            let reasons: String = trials.iter().map(|trial| format!("\n  {trial}")).collect();
            return Err(Error::new(
                ErrorKind::Compile,
                format_args!("no candidate for {problem:?} could be run{reasons}"),
            ));
        };
        jit.remember(&key, record);
        Ok(Tuned { index, kernel, trials })
    }

    fn measure(&self, mut run: impl FnMut() -> Result<(), Error>) -> Result<Duration, Error> {
        let mut time = |runs: u32| {
            self.jit.device().time(|| (0..runs).try_for_each(|_| run())).map(|total| total / runs)
        };
        // The first run pays for loading the code and warming caches.
        let estimate = time(1)?.min(time(1)?);
        if estimate > self.budget {
            return Ok(estimate);
        }
        let batch = ((self.budget / BATCHES).as_nanos() / estimate.as_nanos().max(1)).clamp(1, MAX_BATCH);
        let mut times = (0..BATCHES).map(|_| time(batch as u32)).collect::<Result<Vec<_>, _>>()?;
        times.sort();
        Ok(times[times.len() / 2])
    }
}

fn in_parallel<T: Send + Sync>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (results, next) = ((0..count).map(|_| OnceLock::new()).collect::<Vec<_>>(), AtomicUsize::new(0));
    let worker = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
        {
            results[index].get_or_init(|| work(index));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..count.min(std::thread::available_parallelism().map_or(1, NonZero::get)) {
            scope.spawn(worker);
        }
        worker();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
