//! How the work is cut into tiles. The sizes were chosen on an H200 at Llama 3.2 1B's shape.

use tegula::frontend::Dyn;

use crate::Config;

/// The tiles of every kernel.
#[derive(Clone, Debug)]
pub struct Tiling {
    /// Weights for each block of a matrix-vector product: whole rows, about this many elements of them.
    pub qkv: usize,
    pub attention_out: usize,
    pub gated: usize,
    pub down: usize,
    pub head: usize,
    /// The most columns that such a block loads at once.
    pub columns: usize,
    /// Blocks that share the cache of one head when decoding, and the positions that each takes at a time.
    pub splits: usize,
    pub positions: usize,
    /// By prompt length, shortest first. The last is also for all longer prompts.
    pub prefill: Vec<PrefillTiling>,
}

/// The tiles for prompts of up to `tokens` tokens. Those of products are tokens, outputs and inputs; `gated` has
/// that many outputs of each of its two matrices.
#[derive(Clone, Copy, Debug)]
pub struct PrefillTiling {
    pub tokens: usize,
    pub qkv: Dyn<3>,
    pub gated: Dyn<3>,
    /// Each with the number of blocks that share a tile's inputs.
    pub attention_out: (Dyn<3>, usize),
    pub down: (Dyn<3>, usize),
    /// Queries and keys.
    pub attention: Dyn<2>,
}

impl Default for Tiling {
    fn default() -> Tiling {
        // A short prompt has few rows of tiles, so they are narrow and share out their inputs to fill the GPU.
        let short = PrefillTiling {
            tokens: 128,
            qkv: Dyn([64, 64, 128]),
            gated: Dyn([128, 64, 64]),
            attention_out: (Dyn([64, 64, 128]), 2),
            down: (Dyn([128, 64, 128]), 4),
            attention: Dyn([32, 128]),
        };
        let double = PrefillTiling {
            tokens: 256,
            qkv: Dyn([128, 64, 64]),
            gated: Dyn([128, 128, 64]),
            attention_out: (Dyn([64, 64, 128]), 1),
            down: (Dyn([128, 128, 128]), 4),
            attention: Dyn([64, 64]),
        };
        let medium = PrefillTiling {
            tokens: 512,
            qkv: Dyn([128, 128, 64]),
            attention_out: (Dyn([64, 128, 64]), 1),
            down: (Dyn([128, 256, 64]), 4),
            ..double
        };
        let long = PrefillTiling {
            tokens: 1024,
            attention_out: (Dyn([128, 128, 64]), 1),
            down: (Dyn([128, 128, 64]), 1),
            ..medium
        };
        Tiling {
            qkv: 8192,
            attention_out: 8192,
            gated: 4096,
            down: 16384,
            head: 8192,
            columns: 1024,
            splits: 16,
            positions: 64,
            prefill: vec![short, double, medium, long],
        }
    }
}

impl PrefillTiling {
    /// The nearest tile to `qkv` that has whole heads, and of one kind.
    pub fn whole_heads(&self, config: &Config) -> Dyn<3> {
        let (Dyn([rows, columns, step]), size) = (self.qkv, config.head_size);
        Dyn([rows, columns.clamp(size, size << config.kv_heads.trailing_zeros()), step])
    }
}

impl Tiling {
    /// The rows that a prompt is given, so that they fill its tiles. TMA takes longer to pad a row than to copy one.
    pub fn padded(&self, tokens: usize) -> usize {
        let tiles =
            self.prefill.iter().flat_map(|each| [each.qkv, each.gated, each.attention_out.0, each.down.0]);
        tokens.next_multiple_of(tiles.map(|tile| tile.0[0]).max().unwrap_or(1))
    }

    /// The most rows that the parts of a product have together, for a prompt of up to `capacity` rows.
    pub fn most_part_rows(&self, capacity: usize) -> usize {
        let rows = |tokens: usize| {
            let tiling = self.for_prompt(tokens);
            tokens * tiling.attention_out.1.max(tiling.down.1)
        };
        self.prefill.iter().map(|tiling| rows(tiling.tokens.min(capacity))).fold(rows(capacity), usize::max)
    }

    pub fn for_prompt(&self, tokens: usize) -> PrefillTiling {
        *self
            .prefill
            .iter()
            .find(|tiling| tokens <= tiling.tokens)
            .or(self.prefill.last())
            .expect("there is a tiling")
    }

    /// The rows and columns of a tile of a matrix with `inputs` columns, for a block that is to read about `elements`.
    pub fn rows(&self, elements: usize, inputs: usize) -> Dyn<2> {
        let padded = inputs.next_power_of_two();
        Dyn([(elements / padded).clamp(1, 32), padded.min(self.columns)])
    }
}
