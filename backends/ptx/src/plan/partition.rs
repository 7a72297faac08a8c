//! Warp specialisation: a block's warps are divided into partitions, each of which runs its own part of the entry.

use tegula_passes::layout::lowering::{Layouts, Placement};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionKind {
    /// Computes and stores. Without a pipeline it loads too, and is the only one.
    Consumer,
    /// Fills the stages of the pipelines.
    Producer,
    /// Fills stages for the consumer from those that the producer has filled.
    Transposer,
}

pub struct Partition {
    pub kind: PartitionKind,
    pub warps: u32,
    pub placement: Placement,
    pub layouts: Layouts,
}

impl Partition {
    /// Whether it only fills stages, as the transposer does too.
    pub fn is_producer(&self) -> bool {
        self.kind != PartitionKind::Consumer
    }
}

impl std::fmt::Display for PartitionKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            PartitionKind::Consumer => "consumer",
            PartitionKind::Producer => "producer",
            PartitionKind::Transposer => "transposer",
        })
    }
}
