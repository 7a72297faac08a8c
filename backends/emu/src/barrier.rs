//! Named barriers, the cluster's barrier, `setmaxnreg`, and the exit of threads.

use std::rc::Rc;

use tegula_ptx::thread::{Inst, Op};

use crate::clock::{Clock, View};
use crate::fault::{Result, fault, require};
use crate::machine::{Block, Machine};
use crate::memory::Place;
use crate::shadow::{Manner, Touch};
use crate::warp::{Mask, Warp};

#[derive(Default)]
pub(crate) struct Barrier {
    arrived_warps: u32,
    /// `None` for all the warps that have not exited.
    expected_warps: Option<u32>,
    /// The warps that wait for it.
    waiting: Vec<usize>,
    clock: Clock,
    /// For the cluster's barrier, how many phases are complete and the clock of the last.
    completed: (u32, Clock),
}

impl Block {
    fn settle_barrier(&mut self, id: usize) {
        let barrier = &mut self.barriers[id];
        if barrier.arrived_warps > 0
            && barrier.arrived_warps == barrier.expected_warps.unwrap_or(self.live_warps)
        {
            let Barrier { waiting, clock, .. } = std::mem::take(barrier);
            let clock = Rc::new(clock);
            waiting.into_iter().for_each(|warp| self.released[warp] = Some(clock.clone()));
        }
    }
}

impl Machine<'_> {
    pub fn named_barrier(&mut self, warp: &mut Warp, inst: &Inst) -> Result<bool> {
        if !warp.arrived {
            let lane = warp.live.trailing_zeros() as usize;
            let id = warp.regs.lane(inst.src[0], lane) as usize;
            let threads = inst.src.get(1).map(|&count| warp.regs.lane(count, lane) as u32);
            require!(id < 16, "there is no barrier {id}");
            require!(
                threads.is_none_or(|count| count.is_multiple_of(32)),
                "a barrier must count whole warps"
            );
            let block = &mut self.blocks[warp.block];
            let (barrier, expected) = (&mut block.barriers[id], threads.map(|count| count / 32));
            let agreed = barrier.arrived_warps == 0 || barrier.expected_warps == expected;
            require!(agreed, "warps disagree on how many threads barrier {id} counts");
            (barrier.arrived_warps, barrier.expected_warps) = (barrier.arrived_warps + 1, expected);
            warp.knowledge.release(warp.live, &mut barrier.clock);
            warp.arrived = inst.op == Op::BarSync;
            barrier.waiting.extend(warp.arrived.then_some(warp.index));
            block.settle_barrier(id);
            self.progress();
        }
        if let Some(clock) = self.blocks[warp.block].released[warp.index].take() {
            warp.knowledge.adopt(warp.live, &clock);
            warp.arrived = false;
        }
        Ok(!warp.arrived)
    }

    pub fn cluster_arrive(&mut self, warp: &mut Warp, relaxed: bool) -> Result {
        require!(
            warp.cluster_phase.is_none(),
            "a warp arrives at the cluster's barrier twice without waiting"
        );
        // A relaxed arrival releases nothing, except the barriers that a thread has initialised and fenced.
        let releasing = if relaxed { std::mem::take(&mut warp.fenced_inits) } else { warp.live };
        warp.knowledge.release(releasing, &mut self.cluster_barrier.clock);
        warp.cluster_phase = Some(self.cluster_barrier.completed.0);
        self.cluster_barrier.arrived_warps += 1;
        self.settle_cluster_barrier();
        Ok(())
    }

    fn settle_cluster_barrier(&mut self) {
        let barrier = &mut self.cluster_barrier;
        if barrier.arrived_warps == self.blocks.iter().map(|block| block.live_warps).sum() {
            barrier.arrived_warps = 0;
            barrier.completed = (barrier.completed.0 + 1, std::mem::take(&mut barrier.clock));
        }
    }

    pub fn cluster_wait(&mut self, warp: &mut Warp) -> Result<bool> {
        let phase = warp
            .cluster_phase
            .ok_or_else(|| fault("a warp waits at the cluster's barrier without arriving"))?;
        let (completed, clock) = &self.cluster_barrier.completed;
        if *completed > phase {
            warp.knowledge.acquire(warp.live, clock);
            warp.cluster_phase = None;
        }
        Ok(*completed > phase)
    }

    pub fn set_register_budget(&mut self, warp: &mut Warp, increase: bool, count: u32) -> Result<bool> {
        require!(warp.register_budget != 0, "`setmaxnreg` in a kernel without `.maxnreg`");
        let legal = (24..=256).contains(&count) && count.is_multiple_of(8);
        let right_way = count == warp.register_budget || increase == (count > warp.register_budget);
        require!(
            legal && right_way,
            "`setmaxnreg` cannot go from {} to {count} registers",
            warp.register_budget
        );
        let spare = &mut self.blocks[warp.block].spare_registers;
        let Some(left) = (*spare + warp.register_budget).checked_sub(count) else { return Ok(false) };
        (*spare, warp.register_budget) = (left, count);
        Ok(true)
    }

    /// Notes an access to shared memory that its block could exit without having waited for.
    #[inline]
    pub fn visit(&mut self, warp: &Warp, place: Place, touch: &Touch) -> Result {
        if let Place::Shared { block, .. } = place
            && (block != warp.block || touch.manner == Manner::AsyncProxy)
        {
            require!(
                self.blocks[block].live_warps > 0,
                "access to the shared memory of rank {block}, which has exited"
            );
            self.blocks[block].visitors.insert(touch.agent, (touch.time, touch.site));
        }
        Ok(())
    }

    pub fn exit(&mut self, warp: &mut Warp, mask: Mask) -> Result {
        let block = &mut self.blocks[warp.block];
        warp.knowledge.release(mask, &mut block.parting);
        warp.live &= !mask;
        if warp.live != 0 {
            return Ok(());
        }
        block.live_warps -= 1;
        (0..16).for_each(|id| block.settle_barrier(id));
        let unawaited =
            |&(&agent, &(time, _)): &(&u32, &(u32, u32))| block.parting.time(agent, View::Ordered) < time;
        if let Some((_, &(_, site))) = block.visitors.iter().find(unawaited).filter(|_| block.live_warps == 0)
        {
            let message = "missing wait: a block exits while its shared memory may still be in use";
            return Err(fault(message).note(site, "by"));
        }
        if warp.cluster_phase == Some(self.cluster_barrier.completed.0) {
            self.cluster_barrier.arrived_warps -= 1;
        }
        if self.cluster_barrier.arrived_warps > 0 {
            self.settle_cluster_barrier();
        }
        Ok(())
    }
}
