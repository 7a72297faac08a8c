//! Runs a range of generated programs on the emulator or a GPU, and compares each with the interpreter.
//!
//! `cargo run --release --example differential -- --seeds 0..1000 --arch sm_90,sm_80 --dump failures`
//!
//! Workers are processes, so that a crash, a hang or a lost CUDA context costs one seed and not the run.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use clap::Parser;
use tegula::differential::Reference;
use tegula::runtime::{Arch, Device, ErrorKind, Options};
use tegula::smith::{Config, Family, Program};

/// What a worker's line of output starts with when it has finished a seed.
const DONE: &str = "seed done:";

#[derive(Parser)]
struct Args {
    /// As START..END
    #[arg(long, default_value = "0..100", value_parser = parse_range)]
    seeds: Range<u64>,
    #[arg(long, default_value = "emu", value_parser = ["emu", "cuda", "cpu"])]
    device: String,
    /// Each seed is run for each of these [default: the device's own]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// Each seed is run at each of these levels
    #[arg(short = 'O', value_delimiter = ',', default_value = "3,0")]
    opt_levels: Vec<u8>,
    /// Gives each seed just one of the architectures, in turn
    #[arg(long)]
    rotate: bool,
    /// Only programs of this kind
    #[arg(long, value_parser = ["general", "matmul", "attention", "rows", "turns"])]
    family: Option<String>,
    /// Worker processes [default: one for each core]
    #[arg(short, long)]
    jobs: Option<usize>,
    /// Starts no seed after this many seconds
    #[arg(long)]
    seconds: Option<u64>,
    /// A seed that takes longer than this many seconds has hung
    #[arg(long, default_value_t = 60)]
    timeout: u64,
    /// Saves failing programs under this folder, each with a command that replays it
    #[arg(long)]
    dump: Option<PathBuf>,
    /// Tries this many smaller programs before saving one
    #[arg(long, default_value_t = 0)]
    shrink: usize,
    #[arg(long, hide = true)]
    worker: bool,
}

fn parse_range(text: &str) -> Result<Range<u64>, Box<dyn Error + Send + Sync>> {
    let (start, end) = text.split_once("..").ok_or("expected START..END")?;
    Ok(start.parse()?..end.parse()?)
}

/// A message without its places and numbers, so that failures with one cause fall together.
fn kind_of(message: &str) -> String {
    let cause = if message.contains("wrong elements") { "a wrong result" } else { message };
    let words = cause.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit() || c == '/'));
    words.take(14).collect::<Vec<_>>().join(" ")
}

struct Failure {
    message: String,
    context_lost: bool,
}

fn failure(reference: &Reference<'_>, device: &Device, options: &Options) -> Option<Failure> {
    let outcome =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| reference.compare(device, options)));
    let context_lost = matches!(&outcome, Ok(Err(error)) if error.kind() == ErrorKind::ContextLost);
    let message = match outcome {
        Ok(Ok(difference)) => difference?,
        Ok(Err(error)) => error.diagnostic().message().replace('\n', " "),
        Err(_) => format!("panic: {}", LAST_PANIC.lock().unwrap().replace('\n', " ")),
    };
    Some(Failure { message, context_lost })
}

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

impl Args {
    fn program(&self, seed: u64) -> Program {
        let mut config = Config::default();
        let is_named = |family: &Family| Some(format!("{family:?}").to_lowercase()) == self.family;
        config.family = Family::ALL.iter().copied().find(is_named);
        config.failing_asserts = self.device != "cuda";
        config.program(seed)
    }

    fn settings(&self, seed: u64, device: &Device) -> Vec<Options> {
        let mut archs = if self.arch.is_empty() { vec![device.arch()] } else { self.arch.clone() };
        if self.rotate {
            archs = vec![archs[seed as usize % archs.len()]];
        }
        let options = |arch, level| {
            let mut options = Options::new(arch);
            options.opt_level = level;
            options
        };
        archs
            .iter()
            .flat_map(|&arch| self.opt_levels.iter().map(move |&level| options(arch, level)))
            .collect()
    }

    fn save(
        &self,
        seed: u64,
        mut program: Program,
        found: &Failure,
        device: &Device,
        options: &Options,
    ) -> Result<(), Box<dyn Error>> {
        let Some(folder) = self.dump.as_ref().map(|dump| dump.join(seed.to_string())) else { return Ok(()) };
        let fails = |program: &Program| failure(&Reference::of(program).ok()?, device, options);
        let mut message = found.message.clone();
        if !found.context_lost && self.shrink > 0 {
            program = program.shrink(self.shrink, |smaller| {
                fails(smaller).is_some_and(|other| kind_of(&other.message) == kind_of(&message))
            });
            message = fails(&program).map_or(message, |failure| failure.message);
        }
        let (words, Options { arch, opt_level, .. }) = (Reference::of(&program)?.save(&folder)?, options);
        let replay = format!(
            "# {message}\ntegula run {words} --device {} --arch {arch} -O{opt_level} --out got.safetensors\n",
            self.device
        );
        Ok(std::fs::write(folder.join("replay.sh"), replay)?)
    }

    /// Takes seeds from standard input, and answers each with a line.
    fn work(&self) -> Result<(), Box<dyn Error>> {
        std::panic::set_hook(Box::new(|panic| *LAST_PANIC.lock().unwrap() = panic.to_string()));
        let device = self.device()?;
        for line in std::io::stdin().lines() {
            let seed = line?.parse()?;
            let program = self.program(seed);
            let reference = Reference::of(&program)?;
            let failing = |options| Some((failure(&reference, &device, &options)?, options));
            let Some((found, options)) = self.settings(seed, &device).into_iter().find_map(failing) else {
                println!("{DONE}");
                continue;
            };
            self.save(seed, program.clone(), &found, &device, &options)?;
            println!(
                "{DONE}{:?} {} -O{}: {}",
                program.family, options.arch, options.opt_level, found.message
            );
            if found.context_lost {
                break;
            }
        }
        Ok(())
    }

    fn device(&self) -> Result<Device, tegula::runtime::Error> {
        match &*self.device {
            "cuda" => Device::cuda(0),
            "cpu" => Ok(Device::cpu()),
            _ => Ok(Device::emu(Arch::Sm90)),
        }
    }
}

struct Worker {
    child: Child,
    answers: Receiver<String>,
}

impl Worker {
    fn start() -> std::io::Result<Worker> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(std::env::args_os().skip(1))
            .arg("--worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let (lines, (sender, answers)) =
            (BufReader::new(child.stdout.take().expect("it is piped")).lines(), channel());
        let mut done =
            lines.map_while(Result::ok).filter_map(|line| Some(line.strip_prefix(DONE)?.to_owned()));
        std::thread::spawn(move || done.try_for_each(|answer| sender.send(answer)));
        Ok(Worker { child, answers })
    }

    /// What is wrong with a seed; empty if nothing is.
    fn ask(&mut self, seed: u64, timeout: u64) -> String {
        let _ = writeln!(self.child.stdin.as_ref().expect("it is piped"), "{seed}");
        let answer = self.answers.recv_timeout(Duration::from_secs(timeout));
        answer.unwrap_or_else(|why| format!("the worker crashed or hung: {why}"))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let args = Args::parse();
    if args.worker {
        let outcome = std::panic::catch_unwind(|| args.work());
        return outcome.map_err(|_| LAST_PANIC.lock().unwrap().clone())?.map(|()| ExitCode::SUCCESS);
    }
    let device = match args.device() {
        Ok(device) if args.device == "emu" => device.to_string().replace(" (sm_90)", ""),
        Ok(device) => device.to_string(),
        Err(why) => return Ok(ExitCode::SUCCESS).inspect(|_| println!("skipped: {why}")),
    };
    let (start, next, agreed) = (Instant::now(), AtomicU64::new(args.seeds.start), AtomicU64::new(0));
    let failures = Mutex::new(BTreeMap::<String, Vec<(u64, String)>>::new());
    let supervise = || {
        let mut worker = Worker::start()?;
        while args.seconds.is_none_or(|limit| start.elapsed().as_secs() < limit)
            && let seed = next.fetch_add(1, Relaxed)
            && seed < args.seeds.end
        {
            let answer = worker.ask(seed, args.timeout);
            if answer.is_empty() {
                agreed.fetch_add(1, Relaxed);
                continue;
            }
            let family = answer.split(' ').next().unwrap_or_default();
            let kind =
                format!("{family} {}", kind_of(answer.split_once(": ").map_or(&answer, |(_, cause)| cause)));
            failures.lock().unwrap().entry(kind).or_default().push((seed, answer));
            worker = Worker::start()?;
        }
        std::io::Result::Ok(())
    };
    let jobs = args.jobs.unwrap_or(std::thread::available_parallelism()?.get());
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..jobs).map(|_| scope.spawn(supervise)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("supervising does not panic"))
    })?;

    let failures = failures.into_inner()?;
    for seeds in failures.values() {
        let others: Vec<_> = seeds.iter().skip(1).take(8).map(|(seed, _)| seed).collect();
        println!("{} like seed {}: {:.300}\n    also {others:?}", seeds.len(), seeds[0].0, seeds[0].1);
    }
    let failed: usize = failures.values().map(Vec::len).sum();
    println!(
        "{} programs agree and {failed} do not, on {device}, in {:.0?}",
        agreed.into_inner(),
        start.elapsed()
    );
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
