//! Whether the generator finds planted bugs, and how far the reducer shrinks what it finds.
//!
//! The benchmark is `cargo test --test planted -- --ignored --nocapture`. `TEGULA_FIRST_SEED` gives it other programs,
//! and `TEGULA_BUG=words` runs only the bugs with those in their names, and prints their reduced kernels.

mod bugs;

use std::time::{Duration, Instant};

use tegula::differential::{Case, Failure, Outputs, judge};
use tegula::ir::{Diagnostic, Module};
use tegula::reduce::Reducer;
use tegula::runtime::{Arch, Array, CpuOptions, Device, Error, ErrorKind, Options};
use tegula::smith::Program;
use tegula_ptx::thread::Inst;

use self::bugs::{BUGS, OpChange, Site};

const MAX_PROGRAMS: u64 = 300;
const STEP_LIMIT: u64 = 1 << 24;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// `case` after `change`, if that bites anywhere.
fn changed(case: &Case, change: OpChange) -> Option<Case> {
    let mut m = Module::clone(&case.module);
    let bites =
        case.module.walk_all().filter(|&op| m.is_attached(op) && change(&mut m, op).is_some()).count();
    (bites > 0).then(|| Case {
        module: m.verify().expect("a bug keeps the module valid"),
        launch: case.launch.clone(),
    })
}

/// Runs `case` on the emulator with no check of its arguments, after `change` has had the instructions.
fn emulate(case: &Case, arch: Arch, change: fn(&mut Vec<Inst>)) -> Result<Outputs, Error> {
    let (launch, mut program) =
        (case.launch.as_ref().unwrap(), tegula_ptx::compile(&case.module, &Options::new(arch))?);
    change(&mut program.kernels[0].body.insts);
    let ((arguments, mut memory), mut printed) = (launch.in_memory(), Vec::new());
    let mut buffers: Vec<_> = memory.iter_mut().map(|(address, bytes)| (*address, &mut bytes[..])).collect();
    let settings =
        tegula_emu::Launch { step_limit: 1 << 24, ..tegula_emu::Launch::new(launch.grid, &arguments) };
    let mut globals = tegula_emu::Globals::new(&program);
    tegula_emu::launch(&program, &program.kernels[0], &mut globals, settings, &mut buffers, &mut printed)
        .map_err(|fault: Diagnostic| Error::of(ErrorKind::Fault, fault))?;
    let mut tensors = launch.tensors.clone();
    for (array, (_, bytes)) in tensors.values_mut().zip(memory) {
        *array = Array::from_bytes(array.dtype(), array.shape(), bytes)?;
    }
    Ok(Outputs { tensors, printed: String::from_utf8(printed).ok() })
}

/// What the compiler gets wrong on `case`, with the bug or without it.
fn failure(case: &Case, site: &Site, has_bug: bool, step_limit: u64) -> Option<Failure> {
    let interpreter = |check| {
        let mut options = CpuOptions::default();
        (options.check, options.step_limit) = (check, step_limit);
        Device::cpu_with(options)
    };
    let reference = interpreter(true);
    let verdict = match *site {
        Site::Pass(_) if !has_bug => return None,
        Site::Planner(arch, _) | Site::Emitter(arch, _) if !has_bug => {
            judge(case, &reference, |case| emulate(case, arch, |_| {}))
        }
        Site::Pass(change) => {
            let wrong = changed(case, change)?;
            judge(case, &reference, |_| wrong.run(&interpreter(false), &Options::new(Arch::Sm90)))
        }
        Site::Planner(arch, change) => {
            let wrong = changed(case, change)?;
            judge(case, &reference, |_| emulate(&wrong, arch, |_| {}))
        }
        Site::Emitter(arch, change) => judge(case, &reference, |case| emulate(case, arch, change)),
    };
    verdict.ok().flatten()
}

struct Catch {
    programs: u64,
    ops: [usize; 2],
    time: Duration,
    small: Case,
}

/// Looks for the bug in generated programs, and reduces the first that shows it. The reducer's test knows only the
/// compiler with the bug, as a user's would.
fn hunt(site: &Site, first_seed: u64) -> Option<Catch> {
    let (programs, case, first) = (1..=MAX_PROGRAMS).find_map(|count| {
        let case = Case::from(&Program::from_seed(first_seed + count - 1));
        let found = failure(&case, site, true, STEP_LIMIT)
            .filter(|_| failure(&case, site, false, STEP_LIMIT).is_none())?;
        Some((count, case, found))
    })?;
    let (start, before) = (Instant::now(), case.module.walk_all().count());
    // Many candidates never end, so the interpreter gets as few steps as will do.
    let is_enough = |&limit: &u64| failure(&case, site, true, limit).is_some_and(|failure| failure == first);
    let limit = [1 << 20, 1 << 22].into_iter().find(is_enough).unwrap_or(STEP_LIMIT);
    let fails =
        |case: &Case| failure(case, site, true, limit).is_some_and(|failure| failure.kind() == first.kind());
    let small = Reducer::new().time_limit(TIME_LIMIT).reduce(case, fails);
    Some(Catch { programs, ops: [before, small.module.walk_all().count()], time: start.elapsed(), small })
}

#[test]
fn a_bug_of_each_stage_is_found_and_reduced() {
    let chosen = ["loses its rounding mode", "unequal permutes", "always runs forwards", "last barrier"];
    for (name, site) in BUGS.iter().filter(|bug| chosen.iter().any(|words| bug.0.contains(words))) {
        let Catch { ops: [_, ops], small, .. } = hunt(site, 0).unwrap_or_else(|| panic!("not found: {name}"));
        assert!(ops <= 16, "{name}:\n{}", small.module);
        assert!(
            failure(&small, site, true, STEP_LIMIT).is_some()
                && failure(&small, site, false, STEP_LIMIT).is_none(),
            "{name}"
        );
    }
}

#[test]
#[ignore = "a benchmark, which takes minutes"]
fn benchmark() {
    let first_seed = std::env::var("TEGULA_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (words, mut sizes, mut count) = (std::env::var("TEGULA_BUG").ok(), Vec::new(), 0);
    println!("| Bug | Programs | Ops | Reduced | Seconds |\n|---|---|---|---|---|");
    for (name, site) in BUGS.iter().filter(|bug| words.as_ref().is_none_or(|words| bug.0.contains(words))) {
        count += 1;
        let Some(Catch { programs, ops: [before, after], time, small }) = hunt(site, first_seed) else {
            println!("| {name} | not found | | | |");
            continue;
        };
        // A reduction can stray to a kernel that fails without the bug too.
        let strayed = failure(&small, site, false, STEP_LIMIT).map(|failure| format!(" strayed: {failure}"));
        println!(
            "| {name} | {programs} | {before} | {after} | {:.1} |{}",
            time.as_secs_f64(),
            strayed.as_deref().unwrap_or("")
        );
        words
            .iter()
            .for_each(|_| println!("{}{:?}", small.module, small.launch.as_ref().unwrap().flags("t")));
        sizes.extend((strayed.is_none() && time < TIME_LIMIT).then_some(after));
    }
    sizes.sort_unstable();
    let median = *sizes.get(sizes.len() / 2).expect("none was found and reduced");
    println!("{} of {count} were found and reduced in time, to a median of {median} ops", sizes.len());
    assert!(sizes.len() * 10 >= count * 9 && median <= 10);
}
