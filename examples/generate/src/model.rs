//! The launches of a forward pass.

use tegula::frontend::prelude::*;
use tegula::frontend::{Launch, Partition};
use tegula::runtime::{Array, DType, Error, Jit, Tensor as Buffer};

use crate::kernels::{decode, prefill, sample};
use crate::{Config, Result, Tiling, Weights};

/// How the next token is chosen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// 0 takes the likeliest token.
    pub temperature: f32,
    /// Samples from only this many of the likeliest.
    pub top_k: Option<usize>,
    pub seed: u64,
}

impl Sampling {
    pub const MAX_TOP_K: usize = 64;

    fn top_k(&self) -> Option<usize> {
        self.top_k.filter(|_| self.temperature > 0.0)
    }
}

/// What choosing a token reads and writes.
struct Choice {
    logits: Buffer,
    scores: Buffer,
    ids: Buffer,
    token: Buffer,
    /// That of `token`, which is how many tokens the cache holds.
    position: Buffer,
    /// The residual stream of `token`.
    x: Buffer,
}

/// What one token leaves between the kernels of a layer.
struct Scratch {
    qkv: Buffer,
    sums: Buffer,
    statistics: Buffer,
    attended: Buffer,
    inner: Buffer,
}

/// A model with the state of one text.
pub struct Model<'a> {
    pub(crate) jit: &'a Jit,
    pub(crate) config: &'a Config,
    weights: &'a Weights,
    pub(crate) tiling: Tiling,
    sampling: Sampling,
    pub(crate) capacity: usize,
    /// Each layer's keys and values, as `[head, position, feature]`.
    cache: Vec<[Buffer; 2]>,
    /// The cosines and sines of each position and feature. The sines of a head's first half are negated.
    rotary: [Buffer; 2],
    choice: Choice,
    scratch: Scratch,
}

trait Chained {
    /// Launches it to overlap the kernel before it.
    fn chain(self, jit: &Jit) -> Result<(), Error>;
}

impl Chained for Launch<'_> {
    fn chain(self, jit: &Jit) -> Result<(), Error> {
        // SAFETY: each of our kernels waits in every block, and before that reads only weights. Whatever wrote those
        // had finished when `Model::new` uploaded its tables.
        unsafe { self.dependent() }.launch(jit)
    }
}

fn flat(tensor: &Buffer) -> View<'_> {
    View::from(tensor).reshape(&[tensor.shape().iter().product()])
}

fn flat_mut(tensor: &mut Buffer) -> ViewMut<'_> {
    let length = tensor.shape().iter().product();
    ViewMut::from(tensor).reshape(&[length])
}

/// The last token's row of a residual stream.
fn last(x: &Buffer) -> View<'_> {
    let (end, width) = (x.shape()[0] * x.shape()[1], x.shape()[1]);
    flat(x).slice(0, end.saturating_sub(width)..end)
}

fn last_mut(x: &mut Buffer) -> ViewMut<'_> {
    let (end, width) = (x.shape()[0] * x.shape()[1], x.shape()[1]);
    flat_mut(x).slice(0, end.saturating_sub(width)..end)
}

/// One block for each `tile`'s worth of rows of a matrix-vector product.
fn by_rows(out: ViewMut<'_>, tile: Dyn<2>) -> Partition<'_, Dyn<1>> {
    partition(out, Dyn([tile.0[0]]))
}

/// The blocks of `splits` parts of a matrix product. Those that run together share their weights.
fn by_tiles(out: &mut Buffer, (Dyn([rows, columns, _]), splits): (Dyn<3>, usize)) -> Partition<'_, Dyn<3>> {
    partition(ViewMut::from(out).slice(0, 0..splits), Dyn([1, rows, columns])).grouped(8)
}

impl<'a> Model<'a> {
    /// Room for `capacity` tokens, the prompt included.
    pub fn new(
        jit: &'a Jit,
        config: &'a Config,
        weights: &'a Weights,
        tiling: Tiling,
        sampling: Sampling,
        capacity: usize,
    ) -> Result<Model<'a>> {
        config.check()?;
        if !(1..=config.context).contains(&capacity) {
            return Err(
                format!("{capacity} tokens do not fit the model's context of {}", config.context).into()
            );
        }
        if sampling.top_k.is_some_and(|k| !(1..=Sampling::MAX_TOP_K).contains(&k)) {
            return Err(format!("top-k must be from 1 to {}", Sampling::MAX_TOP_K).into());
        }
        if !(0.0..f32::INFINITY).contains(&sampling.temperature) {
            return Err("the temperature must be 0 or a positive number".into());
        }
        // With a round number of positions, every capacity has the same kernels.
        let (device, size, positions) = (jit.device(), config.head_size, capacity.next_multiple_of(16));
        let frequencies: Vec<_> = (0..size).map(|feature| config.rope_frequency(feature)).collect();
        let table = |value: &dyn Fn(f64, usize) -> f64| {
            let element = |at: usize| value((at / size) as f64 * frequencies[at % size], at % size);
            device.upload(&Array::from_fn(DType::F32, &[positions, size], element)?)
        };
        let sine = |angle: f64, feature| if feature < size / 2 { -angle.sin() } else { angle.sin() };
        let cache = || device.zeros(DType::BF16, &[config.kv_heads, positions, size]);
        let shortlist =
            config.vocabulary.div_ceil(sample::LOGITS) * sampling.top_k().unwrap_or(1).next_power_of_two();
        Ok(Model {
            cache: (0..config.layers).map(|_| Ok([cache()?, cache()?])).collect::<Result<_>>()?,
            rotary: [table(&|angle, _| angle.cos())?, table(&sine)?],
            choice: Choice {
                logits: device.zeros(DType::F32, &[config.vocabulary])?,
                scores: device.zeros(DType::F32, &[shortlist])?,
                ids: device.zeros(DType::I32, &[shortlist])?,
                token: device.zeros(DType::I32, &[1])?,
                position: device.zeros(DType::I32, &[1])?,
                x: device.zeros(DType::F32, &[1, config.hidden])?,
            },
            scratch: Scratch {
                qkv: device.zeros(DType::F32, &[config.heads + 2 * config.kv_heads, size])?,
                sums: device.zeros(DType::F32, &[config.heads, tiling.splits, size])?,
                statistics: device.zeros(DType::F32, &[config.heads, tiling.splits, 2])?,
                attended: device.zeros(DType::F32, &[config.heads, size])?,
                inner: device.zeros(DType::F32, &[config.intermediate])?,
            },
            jit,
            config,
            weights,
            tiling,
            sampling,
            capacity,
        })
    }

    /// The last token that was chosen.
    pub fn token(&self) -> &Buffer {
        &self.choice.token
    }

    /// The logits that the last token was chosen from.
    pub fn logits(&self) -> &Buffer {
        &self.choice.logits
    }

    /// Starts a new text: fills the cache from `prompt`, and chooses the first token.
    pub fn prefill(&mut self, prompt: &[i32]) -> Result<(), Error> {
        let (jit, device, tokens, layers) = (self.jit, self.jit.device(), prompt.len(), &self.weights.layers);
        let &Config { hidden, intermediate, heads, kv_heads, head_size: size, norm_epsilon: epsilon, .. } =
            self.config;
        let (tiles, row) = (self.tiling.for_prompt(tokens), Dyn([1, self.config.hidden.next_power_of_two()]));
        let (ids, mut x) = (device.tensor(&[tokens], prompt)?, device.zeros(DType::F32, &[tokens, hidden])?);
        device.fill(&self.choice.position, tokens as i32 - 1)?;
        let scratch = |shape: &[usize]| device.zeros(DType::BF16, shape);
        let (mut qkv, mut inner) =
            (scratch(&[1, tokens, self.config.qkv_width()])?, scratch(&[1, tokens, intermediate])?);
        let (mut queries, mut attended) =
            (scratch(&[tokens, heads * size])?, scratch(&[tokens, heads * size])?);
        let (mut normal, mut parts) = (
            scratch(&[tokens, hidden])?,
            scratch(&[tiles.attention_out.1.max(tiles.down.1), tokens, hidden])?,
        );
        let mut add_projection =
            |x: &mut Buffer, normal: &mut Buffer, input: View<'_>, matrix, tile: (Dyn<3>, _), gain| {
                prefill::project(by_tiles(&mut parts, tile), input, matrix, tile.0.0[2]).chain(jit)?;
                prefill::add_and_normalise(
                    partition(x, row),
                    partition(normal, row),
                    &parts,
                    gain,
                    epsilon,
                    tile.1,
                )
                .chain(jit)
            };

        let (embedding, gain) = (&self.weights.embedding, &layers[0].attention_gain);
        prefill::embed(partition(&mut x, row), partition(&mut normal, row), &ids, embedding, gain, epsilon)
            .chain(jit)?;
        for (index, (layer, cache)) in layers.iter().zip(&mut self.cache).enumerate() {
            prefill::project(by_tiles(&mut qkv, (tiles.qkv, 1)), &normal, &layer.qkv, tiles.qkv.0[2])
                .chain(jit)?;
            let by_head = View::from(&qkv).reshape(&[tokens, heads + 2 * kv_heads, size]).permute(&[1, 0, 2]);
            let out = ViewMut::from(&mut queries).reshape(&[tokens, heads, size]).permute(&[1, 0, 2]);
            let [keys, values] = cache.each_mut().map(|cache| ViewMut::from(cache).slice(1, 0..tokens));
            let rotary = self.rotary.each_ref().map(|table| View::from(table).slice(0, 0..tokens));
            prefill::rotate(partition(out, Dyn([1, 32, size / 2])), keys, values, by_head, rotary)
                .chain(jit)?;
            // Of the last layer's results, only the last token's are needed.
            let Some(next) = layers.get(index + 1) else { break };

            let (cache, Dyn([rows, step])) =
                (cache.each_ref().map(|cache| View::from(cache).slice(1, 0..tokens)), tiles.attention);
            prefill::attend(
                partition(&mut attended, Dyn([rows, size])),
                &queries,
                cache,
                [heads / kv_heads, step],
            )
            .chain(jit)?;
            add_projection(
                &mut x,
                &mut normal,
                (&attended).into(),
                &layer.attention_out,
                tiles.attention_out,
                &layer.feed_forward_gain,
            )?;
            prefill::gated(
                by_tiles(&mut inner, (tiles.gated, 1)),
                &normal,
                [&layer.gate, &layer.up],
                tiles.gated.0[2],
            )
            .chain(jit)?;
            let inner = View::from(&inner).reshape(&[tokens, intermediate]);
            add_projection(&mut x, &mut normal, inner, &layer.down, tiles.down, &next.attention_gain)?;
        }
        self.finish(layers.len() - 1, Some(&mut x))
    }

    /// Takes the last token that was chosen through the layers, and chooses the next.
    pub fn decode(&mut self) -> Result<(), Error> {
        self.finish(0, None)
    }

    /// Takes the last token of `prompt`, or else the last that was chosen, on from layer `first`.
    fn finish(&mut self, first: usize, prompt: Option<&mut Buffer>) -> Result<(), Error> {
        let (jit, weights, tiling, Choice { x, position, logits, .. }) =
            (self.jit, self.weights, &self.tiling, &mut self.choice);
        let &Config { hidden, intermediate, heads, kv_heads, head_size: size, norm_epsilon: epsilon, .. } =
            self.config;
        let (x, Scratch { qkv, sums, statistics, attended, inner }) =
            (prompt.unwrap_or(x), &mut self.scratch);
        let (rotary, group, width) = (self.rotary.each_ref(), heads / kv_heads, heads * size);

        for (layer, [keys, values]) in weights.layers.iter().zip(&mut self.cache).skip(first) {
            let (tile, gain) = (tiling.rows(tiling.qkv, hidden), &layer.attention_gain);
            decode::project(by_rows(flat_mut(qkv), tile), last(x), gain, &layer.qkv, epsilon, tile, hidden)
                .chain(jit)?;
            let outs = (partition(&mut *sums, Dyn([1, 1, size])), partition(&mut *statistics, S3));
            decode::attend(
                outs.0,
                outs.1,
                &*qkv,
                [&*keys, &*values],
                rotary,
                &*position,
                [group, tiling.positions],
            )
            .chain(jit)?;
            let (out, parts) = (partition(&mut *attended, Dyn([1, size])), [&*sums, &*statistics]);
            decode::merge(out, keys, values, parts, &*qkv, rotary, &*position, [group, tiling.splits])
                .chain(jit)?;
            let tile = tiling.rows(tiling.attention_out, width);
            decode::add_projection(
                by_rows(last_mut(x), tile),
                flat(attended),
                &layer.attention_out,
                tile,
                width,
            )
            .chain(jit)?;

            let (tile, gain, matrices) =
                (tiling.rows(tiling.gated, hidden), &layer.feed_forward_gain, [&layer.gate, &layer.up]);
            decode::gated(by_rows(inner.into(), tile), last(x), gain, matrices, epsilon, tile, hidden)
                .chain(jit)?;
            let tile = tiling.rows(tiling.down, intermediate);
            decode::add_projection(by_rows(last_mut(x), tile), &*inner, &layer.down, tile, intermediate)
                .chain(jit)?;
        }
        let (tile, gain) = (tiling.rows(tiling.head, hidden), &weights.final_gain);
        decode::project(by_rows(logits.into(), tile), last(x), gain, weights.head(), epsilon, tile, hidden)
            .chain(jit)?;
        self.choose()
    }

    /// Chooses a token from the logits.
    fn choose(&mut self) -> Result<(), Error> {
        let (jit, weights, Choice { logits, scores, ids, token, position, x }) =
            (self.jit, self.weights, &mut self.choice);
        let (Sampling { temperature, seed, .. }, top_k) = (self.sampling, self.sampling.top_k());
        let (few, length) = (Dyn([top_k.unwrap_or(1).next_power_of_two()]), scores.shape()[0]);
        let (outs, is_noisy) =
            ((partition(&mut *scores, few), partition(&mut *ids, few)), temperature > 0.0 && top_k.is_none());
        sample::shortlist(outs.0, outs.1, &*logits, &*position, temperature, seed, is_noisy).chain(jit)?;
        let (token, position, x) = (
            partition(token, S1),
            partition(position, S1),
            partition(x, Dyn([1, self.config.hidden.next_power_of_two()])),
        );
        sample::choose(
            token,
            position,
            x,
            &*scores,
            &*ids,
            &weights.embedding,
            temperature,
            seed,
            top_k,
            length,
        )
        .launch(jit)
    }
}
