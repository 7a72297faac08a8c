//! The numbers of the cost model, as opposed to the limits of the hardware.
//!
//! Hopper's were measured on an H100 and an H200 with `benches/race`. No other card has run anything, so the other rows
//! have those too, but for the rates of their tensor cores, which are from NVIDIA's specifications.
//!
//! Registers are for each thread unless a field says otherwise.

/// What the model of a pipelined loop counts with, for one multiprocessor.
#[derive(Debug, PartialEq)]
pub struct Cycles {
    /// Accumulator elements times bytes along K that `wgmma` does in a cycle.
    pub wgmma_rate: f32,
    pub mma_rate: f32,
    pub f64_mma_rate: f32,
    /// From one instruction to the next, for a warp that is alone on its scheduler.
    pub lone_warp_stall: f32,
    /// A wait for an MMA, or for a stage that is full already.
    pub wait: f32,
    /// From the release of a stage until it is full again.
    pub load: f32,
    /// Between the last iteration of a tile block and the first of the next, in a persistent block and in a new one.
    pub next_tile_block: f32,
    pub new_block: f32,
    /// Assumed for a loop whose bounds are not constants.
    pub usual_trips: u32,
    /// What a plan with more resident blocks may take at most, of the time of one with fewer. A small grid gains
    /// nothing from them, and still loses the stages.
    pub worthwhile: f32,
}

/// For kernels in which every warp copies.
#[derive(Debug, PartialEq)]
pub struct Multistage {
    /// What tiles may take with four warps. Each warp reads all of a B, so fewer warps read less.
    pub four_warp_registers: u32,
    /// What they may grow to for the sake of keeping an A out of shared memory.
    pub holding_registers: u32,
    /// With no more than these registers missing, by the estimate, the assembler spills a few and mostly moves loads of
    /// fragments down. That costs less than twice the warps, each reading all of B.
    pub worth_spilling: u32,
    /// Along K. Thinner slices cost more in barriers than a resident block is worth.
    pub least_slice_bytes: u32,
    pub most_slices: u32,
    /// Of a slice that passes through registers.
    pub most_fetched_words: u32,
    /// Where a producer can give its registers away, it feeds accumulators smaller than this.
    pub least_elements: u32,
    /// Stages beside those that are being read.
    pub most_in_flight: u32,
}

#[derive(Debug, PartialEq)]
pub struct Tuned {
    pub cycles: Cycles,
    pub multistage: Multistage,

    // Registers.
    /// What a thread needs beside its tiles, in a kernel with a pipeline.
    pub spare_registers: u32,
    /// The fewest with which it may get by.
    pub least_spare_registers: u32,
    /// What it needs without a pipeline.
    pub spare_registers_unpipelined: u32,
    /// What a producer keeps if it only starts TMA copies, unless the consumers are short.
    pub tma_producer_registers: u32,
    /// What it keeps for `cp.async`.
    pub cp_async_producer_registers: u32,
    /// What it keeps for plain loads.
    pub plain_producer_registers: u32,
    /// With this many at launch, `setmaxnreg` gains too little.
    pub ample_registers: u32,
    /// The most that `setmaxnreg` asks for.
    pub most_consumer_registers: u32,
    /// What tiles may take while a deferred MMA is in flight.
    pub deferring_registers: u32,
    /// The same where two warpgroups cannot take the producer's.
    pub deferring_registers_without_setmaxnreg: u32,
    /// So many registers spill at less cost than MMAs that do not overlap.
    pub overlap_worth_spilling: u32,
    /// What tiles may grow to, for the sake of issuing an MMA early.
    pub roomy_registers: u32,

    // Warps.
    /// What tiles may take with four warps, before there are eight.
    pub four_warp_registers: u32,
    /// The same where a second warpgroup costs more: `occupancy` asks for another block instead, or an MMA has under
    /// 128 rows, so that both need all of its A.
    pub most_four_warp_registers: u32,
    /// The same for multiply-adds, which hold several steps of both operands beside the accumulator.
    pub four_warp_registers_scalar: u32,
    /// A tile gets a warp for this many elements, up to four warps.
    pub elements_per_warp: u32,
    /// Or for this many loads or stores of its threads together.
    pub accesses_per_warp: u32,
    /// With no more resident blocks than this, a block has to fill the multiprocessor with warps itself.
    pub few_residents: u32,
    /// A tile of such a block gets a warp for this many elements, unless a pipeline hides its loads.
    pub elements_per_warp_of_few_residents: u32,
    /// What tiles may take in a kernel without MMAs before it gets more warps: with the fewest, with 8 and with 16.
    pub streaming_registers: [u32; 3],
    /// What they may take with 16 warps beside a producer. Eight can have more between them.
    pub sixteen_consumer_registers: u32,
    /// In a large stencil, neighbours in one thread share loads. This is how many a thread gets, if tiles then take no more
    /// than these registers. Twice as many gain 8% in a 7x7 convolution, but may spill.
    pub stencil_elements: u32,
    pub stencil_registers: u32,
    /// Producer warps that work out addresses. One is enough for TMA.
    pub producer_warps: u32,
    /// The widest `wgmma` in a block of more than eight warps, where registers are short.
    pub crowded_wgmma_columns: u32,

    // Clusters.
    /// The most accumulator elements that one block holds without spilling.
    pub most_accumulator_elements: u32,
    /// The most words of all tiles together that it does.
    pub most_block_registers: u32,

    // Tiles that are too large for registers.
    /// An entry with a larger tile is cut into pieces without being tried whole.
    pub most_whole_elements: usize,
    /// The words that a block must spill for pieces to be faster, and for that to hold although they need global scratch.
    pub spills_worth_pieces: u32,
    pub spills_worth_scratch: u32,
    /// What a loop takes at once, in an entry without MMAs and in one with them.
    pub piece_elements: usize,
    pub product_piece_elements: usize,
    /// What each block of a cluster should hold of a tile, and the most that it may.
    pub spread_elements: usize,
    pub most_spread_elements: usize,

    // Resident blocks.
    pub most_pipelined_residents: u32,
    /// Accumulator elements times bytes along K, in one iteration. With less, one warpgroup cannot issue fast enough
    /// for ping-pong.
    pub least_ping_pong_work: u64,
    /// With fewer tile blocks for each persistent block, dealing them out in pairs leaves too many idle at the end.
    pub least_tile_blocks_to_pair: u32,
    /// The smallest accumulator whose quarters the last wave may share out.
    pub least_quartered_elements: usize,
    /// The most quarters that a multiprocessor takes. Each costs about a third of a tile block.
    pub most_quarters: u32,

    // Pipelines.
    /// A smaller tile is not worth a buffer and two barriers.
    pub least_staged_bytes: usize,
    /// The same where TMA does the work.
    pub least_tma_staged_bytes: usize,
    /// TMA is left to pad this many rows of a box. Each takes 2.6 ns when all multiprocessors do so.
    pub most_padded_rows: u32,
    /// A smaller result is not worth the latency of a TMA store, unless a loop hides that.
    pub least_tma_stored_bytes: usize,
    /// A block that stores less at its end does not signal the next kernel. Signals slow the launch of very short
    /// blocks: a gather of 2 KiB rows took 14% longer, and one of 8 KiB no longer.
    pub least_signalling_bytes: usize,
    /// A tile of up to this size shares the stage of its neighbour, and so its barriers.
    pub small_load_bytes: u32,
    /// The smallest tile that is staged in a kernel without MMAs, where many resident blocks otherwise hide the latency at less cost.
    pub least_streamed_bytes: usize,
    /// A smaller one is staged there if each element is used this many times. At 64 and 128, kernels over all pairs took 9 to 39% less time;
    /// at 16 and 32, 13 to 27% more.
    pub least_streamed_reuse: usize,
    /// Iterations whose loads must be in flight for a plain matmul to run at full speed.
    pub least_stages: u32,
    /// More are worth less than a second buffer for TMA stores.
    pub good_stages: u32,
    pub most_stages: u32,
    /// Buffers of each warp for TMA stores, once the pipeline has its good and its most stages.
    pub store_buffers: [u32; 2],

    // The caches.
    /// A smaller tile is mostly shared by many tile blocks, and in the cache already.
    pub least_prefetched_bytes: usize,
    /// What one `prefetch` brings in.
    pub prefetched_line_bytes: u32,
    /// With an epilogue that loads such a tile, a pipeline stops at its good stages.
    pub least_bytes_wanting_l1: usize,

    // Scratch in shared memory.
    /// More for conversions would cost more in resident blocks or stages than it saves in rounds.
    pub most_scratch_bytes: u32,
    /// The same for MMA operands, without a pipeline.
    pub most_operand_scratch_bytes: u32,
    /// The same for the partial results of reductions and scans.
    pub most_fold_scratch_bytes: u32,
    /// The least that consumers get, and what conversions get ahead of any pipeline stage.
    pub first_scratch_bytes: [u32; 2],
    /// The least and the most that a producer gets.
    pub producer_scratch_bytes: [u32; 2],
    /// Small buffers are put side by side up to here, which saves the barrier that reuse would need.
    pub side_by_side_bytes: u32,

    // Code.
    /// The most elements of a rematerialised MMA operand that a thread works out for itself.
    pub most_rematerialised_fragments: usize,
    /// Steps of K that a loop of multiply-adds takes at once.
    pub scalar_k_steps: u32,
    /// Up to this many warps, every thread folds all their partial results of a reduction by itself.
    pub few_reducing_warps: u32,
    /// With this many different masks in a thread's part of an access, tiles inside the tensor take a branch without any.
    pub least_masks_to_branch: usize,
    /// This many lanes that hold the same elements share a costly op among them, and shuffle its results.
    pub least_sharing_lanes: usize,
    /// A region with more loads has enough in flight, and no registers to move them all to its start.
    pub most_grouped_loads: usize,
    /// The most bytes whose loads are moved ahead of a loop.
    pub most_bytes_held_over_loop: usize,
    /// Copies of a loop's body whose loads are in flight together.
    pub unrolled_copies: u32,
    /// What tiles and early loads may take together before fewer resident blocks cost more than is gained.
    pub unrolled_registers: u32,
    pub most_unrolled_ops: usize,
    /// Loads of this many words for each thread do not fit beside its other values in the 32 registers that the assembler aims at.
    pub least_words_in_flight: u32,
    /// Left alone, the assembler moves early loads back down to save registers. Asking for no more resident warps
    /// and blocks than this leaves each thread 64.
    pub relaxed_residents: [u32; 2],
    /// The most ops that the two halves of a split loop may come to.
    pub most_split_ops: usize,
    /// The most MMAs of a loop that is reordered, which takes time for each.
    pub most_reordered_mmas: usize,
    /// The most ops of a loop of one trip that is replaced by its body.
    pub most_inlined_ops: usize,
    /// A loop of MMAs that is known to make more trips than this gains too little from being merged with those around it.
    pub most_flattened_trips: u64,
    /// The most trips of a loop over a stencil's taps that is unrolled, and the most ops that this may give.
    pub most_unrolled_taps: u64,
    pub most_stencil_ops: usize,
}

pub(super) const HOPPER: Tuned = Tuned {
    cycles: Cycles {
        wgmma_rate: 4096.0,
        mma_rate: 2560.0,
        f64_mma_rate: 1024.0,
        lone_warp_stall: 2.0,
        wait: 80.0,
        load: 1200.0,
        next_tile_block: 2500.0,
        new_block: 4000.0,
        usual_trips: 32,
        worthwhile: 0.93,
    },
    multistage: Multistage {
        four_warp_registers: 216,
        holding_registers: 184,
        worth_spilling: 48,
        least_slice_bytes: 64,
        most_slices: 16,
        most_fetched_words: 32,
        least_elements: 64 * 64,
        most_in_flight: 3,
    },

    spare_registers: 40,
    least_spare_registers: 24,
    spare_registers_unpipelined: 20,
    tma_producer_registers: 40,
    cp_async_producer_registers: 72,
    plain_producer_registers: 104,
    ample_registers: 232,
    most_consumer_registers: 240,
    deferring_registers: 200,
    deferring_registers_without_setmaxnreg: 112,
    overlap_worth_spilling: 16,
    roomy_registers: 184,

    four_warp_registers: 144,
    most_four_warp_registers: 224,
    four_warp_registers_scalar: 72,
    elements_per_warp: 256,
    accesses_per_warp: 64,
    few_residents: 2,
    elements_per_warp_of_few_residents: 512,
    streaming_registers: [48, 64, 80],
    sixteen_consumer_registers: 60,
    stencil_elements: 32,
    stencil_registers: 100,
    producer_warps: 4,
    crowded_wgmma_columns: 32,

    most_accumulator_elements: 128 * 256,
    most_block_registers: 256 * 232,

    most_whole_elements: 1 << 17,
    spills_worth_pieces: 6 << 10,
    spills_worth_scratch: 64 << 10,
    piece_elements: 1 << 13,
    product_piece_elements: 128 * 128,
    spread_elements: 1 << 14,
    most_spread_elements: 1 << 16,

    most_pipelined_residents: 4,
    least_ping_pong_work: 128 * 128 * 64,
    least_tile_blocks_to_pair: 8,
    least_quartered_elements: 128 * 128,
    most_quarters: 2,

    least_staged_bytes: 512,
    least_tma_staged_bytes: 128,
    most_padded_rows: 16,
    least_tma_stored_bytes: 16 << 10,
    least_signalling_bytes: 8 << 10,
    small_load_bytes: 1024,
    least_streamed_bytes: 16 << 10,
    least_streamed_reuse: 64,
    least_stages: 3,
    good_stages: 4,
    most_stages: 8,
    store_buffers: [2, 4],

    least_prefetched_bytes: 4 << 10,
    prefetched_line_bytes: 128,
    least_bytes_wanting_l1: 128 << 10,

    most_scratch_bytes: 32 << 10,
    most_operand_scratch_bytes: 96 << 10,
    most_fold_scratch_bytes: 8 << 10,
    first_scratch_bytes: [256, 4096],
    producer_scratch_bytes: [128, 2048],
    side_by_side_bytes: 2048,

    most_rematerialised_fragments: 128,
    scalar_k_steps: 4,
    few_reducing_warps: 4,
    least_masks_to_branch: 8,
    least_sharing_lanes: 4,
    most_grouped_loads: 6,
    most_bytes_held_over_loop: 256,
    unrolled_copies: 4,
    unrolled_registers: 60,
    most_unrolled_ops: 64,
    least_words_in_flight: 24,
    relaxed_residents: [32, 16],
    most_split_ops: 400,
    most_reordered_mmas: 16,
    most_inlined_ops: 4096,
    most_flattened_trips: 32,
    most_unrolled_taps: 32,
    most_stencil_ops: 1536,
};

/// Hopper's numbers, for a multiprocessor whose `mma.sync` does this many multiply-adds in a cycle.
const fn with_multiply_adds(of_f16: f32, of_f64: f32) -> Tuned {
    Tuned { cycles: Cycles { mma_rate: 2.0 * of_f16, f64_mma_rate: 8.0 * of_f64, ..HOPPER.cycles }, ..HOPPER }
}

pub(super) const A100: Tuned = with_multiply_adds(1024.0, 64.0);
pub(super) const ORIN: Tuned = with_multiply_adds(1024.0, 2.0);
/// Turing, and the graphics chips of Ampere, Ada and Blackwell. GeForce cards have half this rate for sums in `f32`.
pub(super) const RTX: Tuned = with_multiply_adds(512.0, 2.0);
/// The specifications give only the rate of `tcgen05` for 16 bits, so that of `mma.sync` is taken to be Hopper's.
pub(super) const B200: Tuned = with_multiply_adds(HOPPER.cycles.mma_rate / 2.0, 64.0);
pub(super) const B300: Tuned = with_multiply_adds(HOPPER.cycles.mma_rate / 2.0, 2.0);
