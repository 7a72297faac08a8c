//! Overrides of the planner's choices, for measuring its cost model.

use std::str::FromStr;

macro_rules! overrides {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Each field that is set replaces a choice of the planner, where that is legal.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub struct Overrides {
            $($(#[$doc])* pub $name: Option<u32>,)*
        }

        impl Overrides {
            fn field(&mut self, name: &str) -> Result<&mut Option<u32>, String> {
                match name {
                    $(stringify!($name) => Ok(&mut self.$name),)*
                    _ => Err(format!("unknown choice `{name}`: expected one of {}", [$(stringify!($name)),*].join(", "))),
                }
            }
        }
    };
}

overrides! {
    /// Consumer warps for each tile block.
    warps,
    /// Blocks that share a multiprocessor.
    resident,
    /// The most loop iterations that loads run ahead; 0 for no producer.
    pipeline,
    /// Whether a block works through several tile blocks.
    persistent,
    /// Whether two consumers take a block's tile blocks in turn.
    ping_pong,
    /// Thread blocks for each tile block.
    cluster,
    /// 0: wait for each MMA; 1: accumulate across iterations; 2: also defer the last of a chain, or let it trail; 3: also
    /// let warpgroups take turns.
    overlap,
    /// Buffers that each warp has for TMA stores.
    store_buffers,
    /// The smallest tile for which a loop without MMAs is pipelined.
    streamed_bytes,
    /// 0 if the assembler will ignore `setmaxnreg`, as the driver's linker does.
    rebalance,
    /// Copies of the body of a loop that loads straight from global memory.
    unroll,
}

impl FromStr for Overrides {
    type Err = String;

    /// Reads `warps=8,persistent=0`.
    fn from_str(text: &str) -> Result<Overrides, String> {
        let mut overrides = Overrides::default();
        for choice in text.split(',').map(str::trim).filter(|choice| !choice.is_empty()) {
            let (name, value) =
                choice.split_once('=').ok_or_else(|| format!("`{choice}` is not NAME=NUMBER"))?;
            let value = value.parse().map_err(|_| format!("`{value}` is not a number, in `{choice}`"))?;
            *overrides.field(name)? = Some(value);
        }
        Ok(overrides)
    }
}
