//! `mbarrier` objects: phases, arrivals and transaction counts.

use tegula_ptx::thread::{Inst, Op, Space};

use crate::clock::{Agent, Clock};
use crate::fault::{Result, fault, require};
use crate::machine::Machine;
use crate::memory::Place;
use crate::shadow::Manner;
use crate::warp::{Mask, Warp, lanes};

/// What the bytes of a valid barrier hold, so that overwriting one is noticed.
const SIGNATURE: [u8; 8] = *b"mbarrier";
/// Arrival and transaction counts have 20 bits.
const COUNT_LIMIT: i64 = 1 << 20;

pub(crate) struct Mbarrier {
    /// The agent of the TMA loads that signal it.
    pub agent: Agent,
    completed_phases: u32,
    expected: u32,
    pending: u32,
    transactions: i64,
    clock: Clock,
    /// The clock at the end of the last complete phase.
    completed: Clock,
}

impl Mbarrier {
    /// The time of the loads that signal the current phase.
    pub fn time(&self) -> u32 {
        self.completed_phases + 1
    }

    /// Adds to the bytes that the phase waits for, or with a negative count delivers some.
    pub fn expect(&mut self, bytes: i64) -> Result {
        self.transactions += bytes;
        require!(self.transactions.abs() < COUNT_LIMIT, "an mbarrier's transaction count overflows");
        self.settle();
        Ok(())
    }

    fn arrive(&mut self) -> Result {
        require!(
            self.pending > 0,
            "more arrivals than the {} that an mbarrier's phase expects",
            self.expected
        );
        self.pending -= 1;
        self.settle();
        Ok(())
    }

    fn settle(&mut self) {
        if self.pending == 0 && self.transactions == 0 {
            self.clock.advance(self.agent, self.time());
            self.completed.clone_from(&self.clock);
            (self.completed_phases, self.pending) = (self.completed_phases + 1, self.expected);
        }
    }
}

impl Machine<'_> {
    pub fn mbarrier_init(&mut self, warp: &Warp, inst: &Inst, mask: Mask) -> Result {
        for lane in lanes(mask) {
            let place = self.place(warp, Space::Shared, warp.regs.address(&inst.src, lane))?.aligned(8)?;
            let Place::Shared { block, address } = place else { continue };
            self.write(&warp.touch(lane, Manner::Plain), place, &SIGNATURE)?;
            let count = warp.regs.lane(inst.src[2], lane) as u32;
            require!((1..COUNT_LIMIT).contains(&count.into()), "an mbarrier cannot count {count} arrivals");
            let (agent, clock, completed) = (self.new_agent(), Clock::default(), Clock::default());
            let barrier = Mbarrier {
                agent,
                completed_phases: 0,
                expected: count,
                pending: count,
                transactions: 0,
                clock,
                completed,
            };
            self.blocks[block].mbarriers.insert(address, barrier);
        }
        Ok(())
    }

    /// The barrier at `place`, whose initialisation must be ordered before this lane.
    pub fn mbarrier(&mut self, warp: &Warp, lane: usize, place: Place) -> Result<&mut Mbarrier> {
        let mut bytes = [0; 8];
        self.read(&warp.touch(lane, Manner::Strong), place.aligned(8)?, &mut bytes)?;
        let barrier = match place {
            Place::Shared { block, address } if bytes == SIGNATURE => {
                self.blocks[block].mbarriers.get_mut(&address)
            }
            _ => None,
        };
        barrier.ok_or_else(|| fault(format_args!("there is no initialised mbarrier at {place}")))
    }

    pub fn mbarrier_arrive(&mut self, warp: &mut Warp, inst: &Inst, mask: Mask) -> Result {
        let space = if inst.op == (Op::MbarrierArrive { remote: true }) {
            Space::SharedCluster
        } else {
            Space::Shared
        };
        for (address, group) in by_address(warp, inst, mask) {
            let place = self.place(warp, space, address)?;
            for lane in lanes(group) {
                self.visit(warp, place, &warp.touch(lane, Manner::Strong))?;
                self.mbarrier(warp, lane, place)?;
            }
            let barrier = self.mbarrier(warp, group.trailing_zeros() as usize, place)?;
            if inst.op == Op::CpAsyncArrive {
                lanes(group).for_each(|lane| barrier.clock.advance(warp.knowledge.copier(lane), warp.copies));
            } else {
                warp.knowledge.release(group, &mut barrier.clock);
            }
            for lane in lanes(group) {
                let bytes = || warp.regs.lane(inst.src[2], lane) as i64;
                match inst.op {
                    Op::MbarrierCompleteTx => barrier.expect(-bytes())?,
                    Op::MbarrierArriveExpectTx => barrier.expect(bytes()).and_then(|()| barrier.arrive())?,
                    _ => barrier.arrive()?,
                }
            }
        }
        Ok(())
    }

    /// Blocks until it would succeed in every lane, which the loop around it comes to anyway.
    pub fn mbarrier_wait(&mut self, warp: &mut Warp, inst: &Inst, mask: Mask) -> Result<bool> {
        let groups = by_address(warp, inst, mask);
        for &(address, group) in &groups {
            for lane in lanes(group) {
                let parity = warp.regs.lane(inst.src[2], lane);
                require!(parity < 2, "{parity} is not a parity");
                let barrier = self.mbarrier(warp, lane, self.place(warp, Space::Shared, address)?)?;
                if u64::from(barrier.completed_phases % 2) == parity {
                    return Ok(false);
                }
            }
        }
        for (address, group) in groups {
            let place = self.place(warp, Space::Shared, address)?;
            let barrier = self.mbarrier(warp, group.trailing_zeros() as usize, place)?;
            warp.knowledge.acquire(group, &barrier.completed);
        }
        warp.regs.set(inst.dst[0], mask, |_| 1);
        Ok(true)
    }
}

/// The lanes that name each barrier.
fn by_address(warp: &Warp, inst: &Inst, mask: Mask) -> Vec<(u64, Mask)> {
    let mut groups: Vec<(u64, Mask)> = vec![];
    for lane in lanes(mask) {
        let address = warp.regs.address(&inst.src, lane);
        match groups.iter_mut().find(|group| group.0 == address) {
            Some(group) => group.1 |= 1 << lane,
            None => groups.push((address, 1 << lane)),
        }
    }
    groups
}
