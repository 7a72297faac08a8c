//! `--bench`. Times are the host's, from the call until the token is there, and each is the median of several runs.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use generate::{Generator, Result, Weights};
use tegula::runtime::{DType, Jit};

const PROMPTS: [u32; 2] = [128, 1000];
const DECODED: u32 = 128;
const RUNS: usize = 9;
pub const CAPACITY: usize = 1152;

fn median(mut measure: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..RUNS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2])
}

/// When each of `count` tokens came.
fn arrivals(generator: &mut Generator<'_>, prompt: &[u32], count: u32) -> Result<Vec<Duration>> {
    let (start, mut times) = (Instant::now(), vec![]);
    generator.generate(prompt, count as usize, |_| {
        times.push(start.elapsed());
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(times)
}

pub fn run(
    jit: &Jit,
    weights: &Weights,
    generator: &mut Generator<'_>,
    prompt: impl Fn(u32) -> Vec<u32>,
) -> Result {
    let (device, bytes, ready) = (jit.device(), weights.bytes_per_token(), jit.stats());
    let (to, from) = (device.zeros(DType::U8, &[bytes])?, device.full(DType::U8, &[bytes], 1)?);
    let copy_rate =
        2.0 * bytes as f64 / median(|| Ok(device.time(|| device.copy(&to, &from))?))?.as_secs_f64();
    println!("a copy on the device reads and writes {:.2} TB/s", copy_rate / 1e12);

    for prompt in PROMPTS.map(&prompt) {
        let prefill = median(|| Ok(arrivals(generator, &prompt, 1)?[0]))?;
        let each = median(|| {
            arrivals(generator, &prompt, DECODED + 1)
                .map(|times| (times[DECODED as usize] - times[0]) / DECODED)
        })?;
        let rate = bytes as f64 / each.as_secs_f64();
        println!(
            "{} tokens: prefill {prefill:.3?}, then {each:.3?} a token, which reads weights at {:.2} TB/s, {:.0}% of the copy's rate",
            prompt.len(),
            rate / 1e12,
            100.0 * rate / copy_rate
        );
    }
    (1..CAPACITY as u32)
        .step_by(9)
        .try_for_each(|tokens| arrivals(generator, &prompt(tokens), 1).map(drop))?;
    let now = jit.stats();
    println!(
        "kernels loaded after the warm-up, over 128 prompt lengths: {}",
        now.compiles + now.disk_hits - ready.compiles - ready.disk_hits
    );
    Ok(())
}
