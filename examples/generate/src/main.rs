//! The command line.

mod bench;

use std::io::Write;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use generate::{Config, Model, Result, Sampling, Tiling, Weights};
use tegula::runtime::{Arch, Device, Jit};

/// Generate text with a Llama-style model
#[derive(Parser)]
struct Args {
    /// A folder, or the name of a model on the Hugging Face hub
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The text to go on from
    #[arg(long, default_value = "Once upon a time")]
    prompt: String,
    /// Use seeded weights of this shape, and no files; prints token ids
    #[arg(long, value_enum, conflicts_with_all = ["model", "prompt"])]
    random: Option<Shape>,
    /// The length of the prompt for --random
    #[arg(long, default_value_t = 8, requires = "random", value_name = "N")]
    prompt_tokens: u32,
    /// The most tokens to generate
    #[arg(long, default_value_t = 32, value_name = "N")]
    tokens: usize,
    /// Print token ids instead of text
    #[arg(long)]
    ids: bool,
    /// 0 takes the likeliest token
    #[arg(long, default_value_t = 0.0)]
    temperature: f32,
    /// Sample from only the K likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Of the sampling, and of the weights for --random
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to run
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    device: Choice,
    /// Time prefill and decoding with the weights of --random
    #[arg(long, requires = "random")]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shape {
    /// Small enough for the emulator
    Tiny,
    /// That of Llama 3.2 1B
    #[value(name = "1b")]
    OneBillion,
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    /// A GPU if there is one, otherwise the interpreter
    Auto,
    Cpu,
    Emu,
    Cuda,
}

/// What to print for a token.
type Speller = Box<dyn FnMut(u32) -> Result<String>>;

fn as_ids() -> Speller {
    Box::new(|token| Ok(format!("{token} ")))
}

fn random_prompt(config: &Config, tokens: u32) -> Vec<u32> {
    (0..tokens).map(|at| (at + 1).wrapping_mul(2_654_435_761) % config.vocabulary as u32).collect()
}

#[cfg(feature = "files")]
fn load(args: &Args, jit: &Jit) -> Result<(Config, Weights, Vec<u32>, Speller)> {
    let checkpoint = generate::checkpoint::Checkpoint::open(&args.model)?;
    let (config, tokenizer) = (checkpoint.config()?, checkpoint.tokenizer()?);
    let prompt = tokenizer.encode(&*args.prompt, &Default::default()).wait()?[0].ids().to_vec();
    let (weights, mut text) =
        (checkpoint.weights(jit, &config)?, tokenizer.decode_stream(prompt.clone(), Default::default()));
    let speller =
        if args.ids { as_ids() } else { Box::new(move |token| Ok(text.step(&[token])?.unwrap_or_default())) };
    Ok((config, weights, prompt, speller))
}

#[cfg(not(feature = "files"))]
fn load(args: &Args, _: &Jit) -> Result<(Config, Weights, Vec<u32>, Speller)> {
    Err(format!("this build lacks the `files` feature, so it cannot load {}: use --random", args.model)
        .into())
}

fn run(args: &Args) -> Result {
    let device = match args.device {
        Choice::Auto => Device::auto(),
        Choice::Cpu => Device::cpu(),
        Choice::Emu => Device::emu(Arch::Sm90),
        Choice::Cuda => Device::cuda(0)?,
    };
    let (jit, start) = (Jit::new(&device), Instant::now());
    let (config, weights, prompt, mut spell) = match args.random {
        None => load(args, &jit)?,
        Some(shape) => {
            let config = if let Shape::Tiny = shape { Config::tiny() } else { Config::llama_1b() };
            let (weights, prompt) =
                (Weights::random(&jit, &config, args.seed)?, random_prompt(&config, args.prompt_tokens));
            (config, weights, prompt, as_ids())
        }
    };
    let sampling = Sampling { temperature: args.temperature, top_k: args.top_k, seed: args.seed };
    let capacity = if args.bench { bench::CAPACITY } else { prompt.len().saturating_add(args.tokens) };
    let loaded = start.elapsed();
    let mut generator =
        Model::new(&jit, &config, &weights, Tiling::default(), sampling, capacity)?.warm_up()?;
    let (compiles, warm) = (jit.stats().compiles, start.elapsed() - loaded);
    eprintln!("on {device}: loaded in {loaded:.2?}, and compiled {compiles} kernels in {warm:.2?}");
    if args.bench {
        return bench::run(&jit, &weights, &mut generator, |tokens| random_prompt(&config, tokens));
    }

    let (mut out, mut times) = (std::io::stdout(), vec![]);
    generator.generate(&prompt, args.tokens, |token| {
        times.push(start.elapsed());
        match write!(out, "{}", spell(token)?).and_then(|()| out.flush()) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
            written => Ok(ControlFlow::Continue(written?)),
        }
    })?;
    let _ = writeln!(out);
    if let [first, .., last] = times[..] {
        let each = (last - first) / (times.len() as u32 - 1);
        eprintln!("the first token came after {first:.2?}, and {} more at {each:.2?} each", times.len() - 1);
    }
    Ok(())
}

fn main() -> ExitCode {
    run(&Args::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
