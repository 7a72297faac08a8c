//! The shape of a model.

use crate::Result;

/// The sizes and constants of a Llama-style model.
#[derive(Clone, Debug)]
pub struct Config {
    pub vocabulary: usize,
    pub hidden: usize,
    /// The width inside the feed-forward network.
    pub intermediate: usize,
    pub layers: usize,
    pub heads: usize,
    /// Heads of keys and values, each shared by a group of query heads.
    pub kv_heads: usize,
    pub head_size: usize,
    pub norm_epsilon: f32,
    pub rope_theta: f64,
    pub rope_scaling: RopeScaling,
    /// The most positions that it can attend to.
    pub context: usize,
    /// Tokens that end a text.
    pub stop_tokens: Vec<u32>,
}

/// How the rotary frequencies are slowed for a longer context than the model was first trained on.
#[derive(Clone, Copy, Debug)]
pub enum RopeScaling {
    None,
    Linear {
        factor: f64,
    },
    /// Only the frequencies that turn fewer than `high` times over the `original` context, and wholly those under `low`.
    Llama3 {
        factor: f64,
        low: f64,
        high: f64,
        original: f64,
    },
}

impl Config {
    /// Small enough for the emulator, with sizes that fill no tile exactly.
    pub fn tiny() -> Config {
        Config {
            vocabulary: 200,
            hidden: 48,
            intermediate: 80,
            layers: 2,
            heads: 3,
            kv_heads: 1,
            head_size: 16,
            stop_tokens: vec![],
            ..Config::llama_1b()
        }
    }

    /// The shape of Llama 3.2 1B.
    pub fn llama_1b() -> Config {
        Config {
            vocabulary: 128_256,
            hidden: 2048,
            intermediate: 8192,
            layers: 16,
            heads: 32,
            kv_heads: 8,
            head_size: 64,
            norm_epsilon: 1e-5,
            rope_theta: 500_000.0,
            rope_scaling: RopeScaling::Llama3 { factor: 32.0, low: 1.0, high: 4.0, original: 8192.0 },
            context: 131_072,
            stop_tokens: vec![],
        }
    }

    /// Refuses a shape that the kernels cannot run.
    pub fn check(&self) -> Result {
        if [self.vocabulary, self.hidden, self.intermediate, self.layers, self.heads, self.kv_heads]
            .contains(&0)
        {
            return Err("a size of the model is zero".into());
        }
        if !self.head_size.is_power_of_two() || self.head_size < 2 {
            return Err(format!(
                "heads of {} features are not supported: it must be a power of two",
                self.head_size
            )
            .into());
        }
        if !self.heads.is_multiple_of(self.kv_heads) {
            return Err(
                format!("{} heads cannot share {} heads of keys evenly", self.heads, self.kv_heads).into()
            );
        }
        Ok(())
    }

    /// The features of the queries, the keys and the values together.
    pub fn qkv_width(&self) -> usize {
        (self.heads + 2 * self.kv_heads) * self.head_size
    }

    /// The angle by which one position turns a feature, and its partner half a head away.
    pub fn rope_frequency(&self, feature: usize) -> f64 {
        let half = self.head_size / 2;
        let frequency = self.rope_theta.powf(-((feature % half) as f64) / half as f64);
        match self.rope_scaling {
            RopeScaling::None => frequency,
            RopeScaling::Linear { factor } => frequency / factor,
            RopeScaling::Llama3 { factor, low, high, original } => {
                let kept =
                    ((original * frequency / std::f64::consts::TAU - low) / (high - low)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            }
        }
    }
}
