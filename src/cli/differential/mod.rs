//! `tegula differential`

mod subject;
mod worker;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use self::subject::Choice;
pub use self::subject::Subject;
use self::worker::{Finding, Worker};
use super::launch::LaunchArgs;
use super::reduce::{Reduction, Test, with_first_test};
use super::{Result, files};
use crate::differential::{Case, judge};
use crate::ir::limits::DEFAULT_STEP_LIMIT;
use crate::runtime::{CpuOptions, Device};
use crate::smith::{Config, Family, Program};

/// Compare the emulator or a GPU with the interpreter, on generated programs or on FILE
#[derive(clap::Args)]
pub struct Args {
    /// A kernel of your own, as text or bytecode, in place of generated ones
    #[arg(conflicts_with_all = ["seeds", "family", "rotate", "jobs", "seconds", "out", "reduce"])]
    file: Option<PathBuf>,
    /// The seeds of the programs
    #[arg(long, default_value = "0..100", value_name = "START..END", value_parser = parse_seeds)]
    seeds: Range<u64>,
    /// Only programs of this kind: general, matmul, attention, rows or turns
    #[arg(long, value_parser = parse_family)]
    family: Option<Family>,
    /// Give each seed one of the architectures in turn, and on the emulator one of several CUDA releases
    #[arg(long)]
    rotate: bool,
    /// Worker processes [default: one for each core]
    #[arg(short, long)]
    jobs: Option<std::num::NonZero<usize>>,
    /// Start no seed after this many seconds
    #[arg(long)]
    seconds: Option<u64>,
    /// A seed that takes longer than this with one setting has hung
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    timeout: u64,
    /// Where the first failure of each kind goes, reduced, as a file test
    #[arg(short, long, default_value = "failures", value_name = "DIR")]
    out: PathBuf,
    /// The most time for reducing each; with 0, it is saved whole
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    reduce: u64,
    /// With FILE, the most work for one block on the interpreter
    #[arg(long, default_value_t = DEFAULT_STEP_LIMIT, value_name = "STEPS", requires = "file")]
    step_limit: u64,
    #[arg(long, hide = true)]
    worker: bool,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    launch: LaunchArgs,
}

fn parse_seeds(text: &str) -> Result<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((start, end)) => start.parse()?..end.parse()?,
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1))?,
    };
    if seeds.is_empty() { Err("there is no seed in this range".into()) } else { Ok(seeds) }
}

fn family_name(family: Family) -> String {
    format!("{family:?}").to_lowercase()
}

fn parse_family(text: &str) -> Result<Family> {
    let names: Vec<_> = Family::ALL.iter().copied().map(family_name).collect();
    let position = names.iter().position(|name| name == text);
    Ok(Family::ALL[position.ok_or_else(|| format!("the families are {}", names.join(", ")))?])
}

fn say(line: String) -> Result {
    files::write(Path::new("-"), line + "\n")
}

impl Args {
    fn program(&self, seed: u64) -> Program {
        let mut config = Config::default();
        (config.family, config.failing_asserts) = (self.family, self.subject.device != Choice::Cuda);
        config.program(seed)
    }

    fn compare_file(&self, file: &Path, device: &Device) -> Result {
        let (module, assembler) = (files::load(file)?, self.subject.assembler()?);
        let case = Case { launch: Some(self.launch.launch(&module)?), module };
        let mut checks = CpuOptions::default();
        (checks.check, checks.step_limit) = (true, self.step_limit);
        for setting in self.subject.settings(device, None) {
            // The interpreter has checked the case by the time that it runs.
            let failure = judge(&case, &Device::cpu_with(checks.clone()), |case| {
                case.run_trusted(device, &setting.options)
            })?;
            if let Some(difference) =
                failure.map(|failure| failure.0).or_else(|| setting.refusal(&case.module, assembler.as_ref()))
            {
                return Err(
                    format!("with {}, {}", setting.flags().join(" "), Subject::differs(difference)).into()
                );
            }
        }
        Ok(())
    }

    /// Runs the seeds. Gives how many were run, and those that failed.
    fn run_seeds(&self) -> Result<(usize, Vec<Finding>)> {
        let mut flags = self.subject.flags();
        flags.extend(self.family.map(|family| format!("--family={}", family_name(family))));
        flags.extend(self.rotate.then(|| "--rotate".into()));
        let (start, seeds) = (Instant::now(), Mutex::new(self.seeds.clone()));
        let next_seed = || {
            seeds
                .lock()
                .ok()?
                .next()
                .filter(|_| self.seconds.is_none_or(|limit| start.elapsed().as_secs() < limit))
        };
        let supervise = || -> Result<Vec<Option<Finding>>> {
            let (mut worker, mut findings) = (Worker::start(&flags)?, Vec::new());
            while let Some(seed) = next_seed() {
                if findings.push_mut(worker.ask(seed, Duration::from_secs(self.timeout))).is_some() {
                    worker = Worker::start(&flags)?;
                }
            }
            Ok(findings)
        };
        let jobs = self.jobs.map_or_else(std::thread::available_parallelism, Ok)?;
        let all = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..jobs.get()).map(|_| scope.spawn(supervise)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("supervising does not panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        Ok((all.iter().map(Vec::len).sum(), all.into_iter().flatten().flatten().collect()))
    }

    /// Reduces a failing seed to a file test, and says how that went.
    fn keep(&self, finding: &Finding) -> Result<String> {
        std::fs::create_dir_all(&self.out)
            .map_err(|error| format!("cannot make {}: {error}", self.out.display()))?;
        let (output, case) =
            (self.out.join(format!("seed-{}.mlir", finding.seed)), Case::from(&self.program(finding.seed)));
        let (timeout, time_limit) =
            (Duration::from_secs(self.timeout), Some(Duration::from_secs(self.reduce)));
        let (timeout, output) = ((finding.failure.0 == worker::HANGS).then_some(timeout), &*output);
        let reduce =
            |test: &Test| Reduction { test, output, timeout, time_limit, version: None }.run(case.clone());
        // A refusal needs no launch, and is far quicker to test for.
        let refused = Test::Own("compile", Subject::compile_flags(&finding.flags));
        let tests = [refused].into_iter().chain(Test::differs(&finding.flags)).filter(|_| self.reduce > 0);
        let summary = match with_first_test(tests, reduce)? {
            Ok(summary) => summary,
            Err(why) => {
                let test = &Test::Own("differential", finding.flags.clone());
                Reduction { test, output, timeout, time_limit, version: None }
                    .save(&case, &finding.failure)?;
                format!("saved whole{}{why}", if why.is_empty() { "" } else { ", since " })
            }
        };
        Ok(format!("{}: {summary}", output.display()))
    }
}

pub fn run(mut args: Args) -> Result {
    if args.worker {
        return worker::work(&args);
    }
    let device = args.subject.open()?;
    if let Some(file) = &args.file {
        return args.compare_file(file, &device);
    }
    args.subject.assembler()?;
    if args.subject.opt_level.is_empty() {
        args.subject.opt_level = vec![3, 0];
    }
    let (start, (count, mut findings)) = (Instant::now(), args.run_seeds()?);
    let (failed, time) = (findings.len(), start.elapsed());
    findings.sort_by_key(|finding| finding.seed);
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for finding in findings {
        kinds
            .entry((family_name(args.program(finding.seed).family), finding.failure.kind()))
            .or_default()
            .push(finding);
    }
    for ((family, _), alike) in &kinds {
        let (first, others) =
            (&alike[0], alike[1..].iter().take(8).map(|finding| finding.seed).collect::<Vec<_>>());
        say(format!(
            "{} like seed {} ({family}, {}): {:.300}",
            alike.len(),
            first.seed,
            first.flags.join(" "),
            first.failure.0
        ))?;
        if !others.is_empty() {
            say(format!("    also {others:?}"))?;
        }
        say(format!("    {}", args.keep(first)?))?;
    }
    let name = if args.subject.device == Choice::Emu { "the emulator".into() } else { device.to_string() };
    say(format!("{} programs agree and {failed} do not, on {name}, in {time:.0?}", count - failed))?;
    if failed == 0 { Ok(()) } else { Err("some programs do not agree".into()) }
}
