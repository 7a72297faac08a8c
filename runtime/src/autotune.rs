//! Choosing the fastest of several variants of a kernel.

use std::fmt::{self, Debug};
use std::io::{IsTerminal, Write};
use std::time::Duration;

use tegula_ir::Verified;

use crate::key::{Key, fingerprint};
use crate::precompile::{Request, in_parallel, rehearse};
use crate::{Error, ErrorKind, Jit, Kernel, Overrides, recording};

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

/// The result of [`Autotuner::tune_launch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Winner {
    /// Its position among the candidates.
    pub index: usize,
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
        run: impl FnMut(&C, &Kernel) -> Result<(), Error>,
    ) -> Result<Tuned, Error> {
        let build = |candidate: &C| build(candidate).map(|module| (module, Overrides::default()));
        self.tune_with_overrides(problem, candidates, build, run)
    }

    /// [`Autotuner::tune`], where `build` also gives the overrides to compile a candidate with. They go before the JIT's own.
    pub fn tune_with_overrides<C: Debug + Sync, E: Into<Error>>(
        &mut self,
        problem: &str,
        candidates: &[C],
        build: impl Fn(&C) -> Result<(Verified, Overrides), E> + Sync,
        mut run: impl FnMut(&C, &Kernel) -> Result<(), Error>,
    ) -> Result<Tuned, Error> {
        let jit = self.jit;
        let prepare = |index: usize| {
            let (module, overrides) = build(&candidates[index]).map_err(Into::into)?;
            let options = jit.options().clone().with_overrides(overrides.or(jit.options().overrides));
            let jit = jit.clone().with_options(options);
            Ok::<_, Error>((
                jit.load(&module)?.only_kernel()?,
                jit.key(&[fingerprint(&module, false).bytes()]),
            ))
        };
        let key = self.key(problem, candidates);
        if let Some((index, kernel)) = self.recall(&key, candidates.len(), prepare) {
            return Ok(Tuned { index, kernel, trials: Vec::new() });
        }
        let prepared = in_parallel(candidates.len(), prepare);
        let (Winner { index, trials }, kernel) =
            self.search(problem, &key, candidates, prepared, &mut run)?;
        Ok(Tuned { index, kernel, trials })
    }

    /// Finds the fastest of `candidates` for a `#[kernel]`, which `launch` calls in the ordinary way with this tuner's JIT.
    ///
    /// `launch` may make several launches, which are timed together. It is first called once for each candidate as in
    /// [`precompile`](crate::precompile), so that all are compiled in parallel. The rest is as for [`Autotuner::tune`].
    pub fn tune_launch<C: Debug>(
        &mut self,
        problem: &str,
        candidates: &[C],
        mut launch: impl FnMut(&C) -> Result<(), Error>,
    ) -> Result<Winner, Error> {
        let load = |requests: &[Request]| {
            requests.iter().try_for_each(Request::load)?;
            Ok(((), Key::of(&requests.iter().map(|request| &request.key.bytes()[..]).collect::<Vec<_>>())))
        };
        let key = self.key(problem, candidates);
        let prepare = |index: usize| load(&rehearse(|| launch(&candidates[index]))?);
        if let Some((index, ())) = self.recall(&key, candidates.len(), prepare) {
            return Ok(Winner { index, trials: Vec::new() });
        }
        let requests: Vec<_> = candidates.iter().map(|candidate| rehearse(|| launch(candidate))).collect();
        let prepared =
            in_parallel(requests.len(), |index| load(requests[index].as_ref().map_err(Error::clone)?));
        Ok(self.search(problem, &key, candidates, prepared, |candidate, ()| launch(candidate))?.0)
    }

    fn key(&self, problem: &str, candidates: &[impl Debug]) -> Key {
        let search = format!("{} {candidates:?}", self.jit.device());
        self.jit.key(&[b"winner", problem.as_bytes(), search.as_bytes()])
    }

    /// The winner of an earlier search, if `prepare` finds its modules as they were then.
    fn recall<P>(
        &self,
        key: &Key,
        count: usize,
        prepare: impl FnOnce(usize) -> Result<(P, Key), Error>,
    ) -> Option<(usize, P)> {
        let remembered = self.jit.recall(key)?;
        let index = usize::try_from(u64::from_le_bytes(*remembered.first_chunk()?))
            .ok()
            .filter(|&index| index < count)?;
        let (prepared, modules) = prepare(index).ok()?;
        (record(index, modules) == remembered).then_some((index, prepared))
    }

    /// Times each candidate that could be prepared, and remembers the fastest.
    fn search<C: Debug, P>(
        &mut self,
        problem: &str,
        key: &Key,
        candidates: &[C],
        prepared: Vec<Result<(P, Key), Error>>,
        mut run: impl FnMut(&C, &P) -> Result<(), Error>,
    ) -> Result<(Winner, P), Error> {
        recording::forbid("tuning")?;
        let (mut trials, mut best) = (Vec::new(), None::<(Duration, _, _, _)>);
        for (index, prepared) in prepared.into_iter().enumerate() {
            let outcome = prepared.and_then(|(prepared, modules)| {
                let time = self.measure(|| run(&candidates[index], &prepared))?;
                if best.as_ref().is_none_or(|(fastest, ..)| time < *fastest) {
                    best = Some((time, index, prepared, modules));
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
        let Some((_, index, prepared, modules)) = best else {
            let reasons: String = trials.iter().map(|trial| format!("\n  {trial}")).collect();
            return Err(Error::new(
                ErrorKind::Compile,
                format_args!("no candidate for {problem:?} could be run{reasons}"),
            ));
        };
        self.jit.remember(key, record(index, modules));
        Ok((Winner { index, trials }, prepared))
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

/// What is remembered of a winner: its position, and a hash of its modules.
fn record(index: usize, modules: Key) -> Vec<u8> {
    [&(index as u64).to_le_bytes()[..], modules.bytes()].concat()
}
