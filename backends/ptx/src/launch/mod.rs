//! How a kernel is launched, as data, and the arithmetic that every launcher needs.

mod formula;
mod tensor_map;

use std::fmt;
use std::str::FromStr;

pub use formula::{Formula, Operator, Step};
pub use tensor_map::{MapDataType, TensorMapFields, TensorMapRecipe};

use crate::target::TENSOR_MAP_BYTES;

/// What a kernel may ask of whoever launches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Convention {
    /// That of NVIDIA's tile launchers: one grid point for each tile block, a block of (1, 1, 1), no dynamic shared
    /// memory, and exactly the entry's parameters.
    #[default]
    Tile,
    /// Whatever its [`LaunchSpec`] says.
    Native,
}

impl fmt::Display for Convention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Convention::Tile => "tile",
            Convention::Native => "native",
        })
    }
}

/// A text that is not a [`Convention`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseConventionError(String);

impl fmt::Display for ParseConventionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not a launch convention; they are `tile` and `native`", self.0)
    }
}

impl std::error::Error for ParseConventionError {}

impl FromStr for Convention {
    type Err = ParseConventionError;

    fn from_str(text: &str) -> Result<Convention, ParseConventionError> {
        match text {
            "tile" => Ok(Convention::Tile),
            "native" => Ok(Convention::Native),
            _ => Err(ParseConventionError(text.to_owned())),
        }
    }
}

/// What a launcher has to know of a compiled kernel, beside its name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct LaunchSpec {
    /// Under [`Convention::Tile`], a launcher needs none of the other fields.
    pub convention: Convention,
    /// Threads in each thread block, along x.
    pub threads: u32,
    /// Thread blocks in each cluster, along x. The PTX says so too, so a launch needs no attribute for it.
    pub cluster: u32,
    /// Bytes of shared memory in each thread block, static or dynamic.
    pub shared_bytes: u32,
    /// How many of those the launch must ask for. Beyond 48 KiB the function has to be told first.
    pub dynamic_shared_bytes: u32,
    /// How many blocks are launched.
    pub grid: Grid,
    /// The kernel's parameters. The entry's own come first, in their order.
    pub parameters: Vec<Parameter>,
    /// Whether it is safe, after any other work, to start the kernel with programmatic stream serialisation: it waits
    /// for that work itself, before it touches global memory.
    pub may_start_early: bool,
}

/// How the grid of a launch follows from the grid of tile blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Grid {
    /// One cluster for each tile block, in the same three dimensions.
    TileBlocks,
    /// As many clusters as the card holds at once, along x. They share out the tile blocks. Any number from one up to
    /// that of their parts gives the same results.
    Resident {
        /// The thread blocks that each multiprocessor holds.
        blocks: u32,
        /// With fewer tile blocks than would fill the card this many times, each has a cluster of its own.
        least_waves: u32,
        /// If they would fill no more than half of it, each has up to this many.
        parts: u32,
    },
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Parameter {
    /// The entry's argument at the same position.
    Argument {
        /// 1, 2, 4 or 8.
        bytes: u32,
    },
    /// An extent of the grid of tile blocks, in 32 bits.
    TileGrid {
        /// 0, 1 or 2.
        axis: u8,
    },
    /// A `CUtensorMap`, by value.
    TensorMap(TensorMapRecipe),
    /// The address of [`LaunchSpec::workspace_bytes`] of device memory, aligned to 256. It need hold nothing in
    /// particular. Launches on one stream may share it, and those that can run at once may not.
    Workspace {
        /// For each thread block that is launched.
        bytes_per_block: u32,
    },
}

impl Parameter {
    /// Its size.
    pub fn bytes(&self) -> u32 {
        match self {
            Parameter::Argument { bytes } => *bytes,
            Parameter::TileGrid { .. } => 4,
            Parameter::TensorMap(_) => TENSOR_MAP_BYTES,
            Parameter::Workspace { .. } => 8,
        }
    }

    /// What its offset among the parameters is a multiple of.
    pub fn alignment(&self) -> u32 {
        self.bytes().clamp(1, 64)
    }
}

impl LaunchSpec {
    /// That of a kernel under the tile convention, whose parameters have these sizes.
    pub fn tile(threads: u32, cluster: u32, shared_bytes: u32, parameter_bytes: &[u32]) -> LaunchSpec {
        LaunchSpec {
            convention: Convention::Tile,
            threads,
            cluster,
            shared_bytes,
            dynamic_shared_bytes: 0,
            grid: Grid::TileBlocks,
            parameters: parameter_bytes.iter().map(|&bytes| Parameter::Argument { bytes }).collect(),
            may_start_early: false,
        }
    }

    /// How many of the parameters are the entry's.
    pub fn arguments(&self) -> usize {
        self.parameters.iter().filter(|parameter| matches!(parameter, Parameter::Argument { .. })).count()
    }

    /// The bytes that all parameters take, with their padding.
    pub fn total_parameter_bytes(&self) -> usize {
        self.parameters.iter().fold(0, |end: usize, parameter| {
            end.next_multiple_of(parameter.alignment() as usize) + parameter.bytes() as usize
        })
    }

    /// The thread blocks that are planned to stay on a card with this many multiprocessors, if the grid is resident.
    pub fn resident_blocks(&self, multiprocessors: u32) -> Option<u32> {
        let Grid::Resident { blocks, .. } = self.grid else { return None };
        Some(multiprocessors.saturating_mul(blocks))
    }

    /// The clusters that run `tile_grid` on a card with this many multiprocessors. With no tile blocks there are none.
    pub fn clusters(&self, tile_grid: [u32; 3], multiprocessors: u32) -> [u32; 3] {
        self.clusters_within(tile_grid, self.resident_blocks(multiprocessors))
    }

    fn clusters_within(&self, tile_grid: [u32; 3], resident_blocks: Option<u32>) -> [u32; 3] {
        let (Grid::Resident { least_waves, parts, .. }, Some(blocks)) = (self.grid, resident_blocks) else {
            return tile_grid;
        };
        let resident = (blocks / self.cluster.max(1)).max(1);
        let total = tile_grid.into_iter().fold(1, u32::saturating_mul);
        let clusters = match total {
            _ if total <= resident / 2 => total.saturating_mul(parts.max(1)).min(resident),
            _ if total < resident.saturating_mul(least_waves.max(1)) => total,
            _ => resident,
        };
        [clusters, 1, 1]
    }

    /// The grid that the driver is given. One that is too large for it stays so, and does not wrap.
    pub fn launch_grid(&self, tile_grid: [u32; 3], multiprocessors: u32) -> [u32; 3] {
        self.launch_grid_within(tile_grid, self.resident_blocks(multiprocessors))
    }

    /// The same, for a launcher that has asked the driver how many of the [`resident_blocks`](Self::resident_blocks) fit.
    pub fn launch_grid_within(&self, tile_grid: [u32; 3], resident_blocks: Option<u32>) -> [u32; 3] {
        let [x, y, z] = self.clusters_within(tile_grid, resident_blocks);
        match self.convention {
            Convention::Tile => [x, y, z],
            Convention::Native => [x.saturating_mul(self.cluster), y, z],
        }
    }

    /// The size of the [`Parameter::Workspace`] for a [`launch_grid`](Self::launch_grid), or 0 if there is none.
    pub fn workspace_bytes(&self, launch_grid: [u32; 3]) -> u64 {
        let per_block = self.parameters.iter().find_map(|parameter| match parameter {
            Parameter::Workspace { bytes_per_block } => Some(u64::from(*bytes_per_block)),
            _ => None,
        });
        launch_grid.into_iter().map(u64::from).fold(per_block.unwrap_or(0), u64::saturating_mul)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn native(cluster: u32, grid: Grid) -> LaunchSpec {
        LaunchSpec { convention: Convention::Native, grid, ..LaunchSpec::tile(128, cluster, 0, &[]) }
    }

    #[test]
    fn a_resident_grid_is_never_larger_than_the_card_or_the_work() {
        let spec = native(2, Grid::Resident { blocks: 1, least_waves: 1, parts: 1 });
        assert_eq!(spec.launch_grid([5, 3, 2], 133), [60, 1, 1]);
        assert_eq!(spec.launch_grid([u32::MAX, 65535, 65535], 133), [132, 1, 1]);
        assert_eq!(spec.launch_grid([9, 1, 1], 1), [2, 1, 1]);
        assert_eq!(spec.launch_grid([u32::MAX, 2, 0], 133), [0, 1, 1]);
    }

    #[test]
    fn few_waves_give_each_tile_block_its_own() {
        let spec = native(1, Grid::Resident { blocks: 2, least_waves: 3, parts: 1 });
        assert_eq!([59, 60].map(|tile_blocks| spec.launch_grid([tile_blocks, 1, 1], 10)[0]), [59, 20]);
    }

    #[test]
    fn few_tile_blocks_are_shared_out_in_parts() {
        let spec = native(1, Grid::Resident { blocks: 1, least_waves: 1, parts: 4 });
        assert_eq!(
            [0, 2, 5, 6].map(|tile_blocks| spec.launch_grid([tile_blocks, 1, 1], 10)[0]),
            [0, 8, 10, 6]
        );
    }

    #[test]
    fn only_a_native_grid_counts_the_blocks_of_a_cluster() {
        assert_eq!(LaunchSpec::tile(128, 4, 0, &[]).launch_grid([5, 3, 2], 9), [5, 3, 2]);
        assert_eq!(native(4, Grid::TileBlocks).launch_grid([5, 3, 2], 9), [20, 3, 2]);
        assert_eq!(native(4, Grid::TileBlocks).launch_grid([1 << 30, 1, 1], 9), [u32::MAX, 1, 1]);
    }
}
