//! Overrides of the planner's choices.

use std::fmt;
use std::str::FromStr;

use tegula_passes::target::Arch;

/// The value of an override.
trait Setting: Copy + fmt::Display {
    const EXPECTED: &str;
    fn read(text: &str) -> Option<Self>;
    fn write(self) -> String {
        self.to_string()
    }
}

impl Setting for u32 {
    const EXPECTED: &str = "a whole number";
    fn read(text: &str) -> Option<u32> {
        text.parse().ok()
    }
}

impl Setting for bool {
    const EXPECTED: &str = "0 or 1";
    fn read(text: &str) -> Option<bool> {
        text.parse().ok().or_else(|| text.parse().ok().and_then(|number: u8| number.try_into().ok()))
    }
    fn write(self) -> String {
        u32::from(self).write()
    }
}

impl Setting for Arch {
    const EXPECTED: &str = "an architecture such as sm_120";
    fn read(text: &str) -> Option<Arch> {
        text.parse().ok()
    }
}

/// What text calls a field. `as` cannot name one.
fn spelling(field: &'static str) -> &'static str {
    if field == "plan_as" { "as" } else { field }
}

macro_rules! overrides {
    (
        supported { $($(#[$doc:meta])* $name:ident, $with:ident: $ty:ty,)* }
        internal { $($(#[$internal_doc:meta])* $internal:ident,)* }
    ) => {
        /// Each field that is set replaces a choice of the planner. What a kernel computes stays as it is.
        ///
        /// One that the kernel or the target does not allow is no error: the planner takes the nearest choice that it
        /// can, and [`explain`](crate::explain()) has a note with [`Code::OverrideNotApplied`](crate::Code).
        ///
        /// ```
        /// use tegula_ptx::Overrides;
        ///
        /// let overrides = Overrides::default().with_warps(8).with_persistent(false);
        /// assert_eq!(overrides.to_string(), "warps=8,persistent=0");
        /// assert_eq!("warps=8,persistent=0".parse(), Ok(overrides));
        /// ```
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub struct Overrides {
            $($(#[$doc])* pub $name: Option<$ty>,)*
            $($(#[$internal_doc])* #[doc(hidden)] pub $internal: Option<u32>,)*
        }

        impl Overrides {
            $(
                #[doc = concat!("Sets [`", stringify!($name), "`](Self::", stringify!($name), ").")]
                #[must_use]
                pub fn $with(self, $name: $ty) -> Overrides {
                    Overrides { $name: Some($name), ..self }
                }
            )*

            /// These, and those of `others` that these leave open.
            #[must_use]
            pub fn or(self, others: Overrides) -> Overrides {
                Overrides {
                    $($name: self.$name.or(others.$name),)*
                    $($internal: self.$internal.or(others.$internal),)*
                }
            }

            fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
                match name {
                    $(_ if name == spelling(stringify!($name)) => self.$name = Some(read(name, value)?),)*
                    $(stringify!($internal) => self.$internal = Some(read(name, value)?),)*
                    _ => {
                        let names = [$(spelling(stringify!($name))),*].join(", ");
                        return Err(format!("unknown override `{name}`: expected one of {names}"));
                    }
                }
                Ok(())
            }

            fn settings(&self) -> impl Iterator<Item = (&'static str, String)> {
                let all = [
                    $((spelling(stringify!($name)), self.$name.map(Setting::write)),)*
                    $((stringify!($internal), self.$internal.map(Setting::write)),)*
                ];
                all.into_iter().filter_map(|(name, value)| Some((name, value?)))
            }
        }
    };
}

overrides! {
    supported {
        /// The warps that compute a tile block, in each of its thread blocks. A producer's are not counted.
        warps, with_warps: u32,
        /// The iterations of a loop whose loads a pipeline holds; 0 for no pipeline.
        stages, with_stages: u32,
        /// Thread blocks for each tile block: 1 or 2 in a kernel with MMAs, and up to 8 in one without.
        cluster, with_cluster: u32,
        /// Thread blocks that share a multiprocessor, and so its registers and shared memory.
        resident, with_resident: u32,
        /// Whether a thread block works through several tile blocks.
        persistent, with_persistent: bool,
        /// Plans with the features and limits of this architecture, so that its plans can be tried on the one that the PTX
        /// names. Text spells it `as=sm_120`. It is an error if the latter lacks any of its instructions.
        plan_as, with_plan_as: Arch,
    }
    // For measuring the cost model. They may change in any release.
    internal {
        /// Whether two consumers take a block's tile blocks in turn.
        ping_pong,
        /// 0: wait for each MMA; 1: accumulate across iterations; 2: also defer the last of a chain, or let it trail; 3:
        /// also let warpgroups take turns.
        overlap,
        /// Whether every warp copies, with no producer.
        multistage,
        /// The slices of K in which it then brings an MMA's operands.
        slices,
        /// The registers that tiles may grow to, for the sake of keeping an A out of shared memory.
        held,
        /// Buffers that each warp has for TMA stores.
        store_buffers,
        /// The smallest tile for which a loop without MMAs is pipelined.
        streamed_bytes,
        /// 0 if the assembler will ignore `setmaxnreg`, as the driver's linker does.
        rebalance,
        /// Copies of the body of a loop that loads straight from global memory.
        unroll,
        /// 0 keeps the tile blocks of the last wave whole.
        quarters,
        /// Larger tiles are cut into pieces of this many elements.
        piece,
        /// The bytes between two requests for a tile that is called into the L2 cache early; 0 for none.
        prefetch,
        /// 0 has TMA pad a tile at the edge of its tensor in every iteration.
        short_maps,
    }
}

fn read<T: Setting>(name: &str, value: &str) -> Result<T, String> {
    T::read(value).ok_or_else(|| format!("override `{name}` takes {}, not `{value}`", T::EXPECTED))
}

impl FromStr for Overrides {
    type Err = String;

    /// Reads `warps=8,persistent=0`.
    fn from_str(text: &str) -> Result<Overrides, String> {
        let mut overrides = Overrides::default();
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) =
                setting.split_once('=').ok_or_else(|| format!("override `{setting}` is not NAME=VALUE"))?;
            overrides.set(name.trim(), value.trim())?;
        }
        Ok(overrides)
    }
}

impl fmt::Display for Overrides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: Vec<_> = self.settings().map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&settings.join(","))
    }
}

/// Only those that are set, which keeps the autotuner's labels short.
impl fmt::Debug for Overrides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Overrides({self})")
    }
}
