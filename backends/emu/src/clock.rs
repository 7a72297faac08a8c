//! Happens-before, as vector clocks.
//!
//! An *agent* is whatever accesses memory: a thread, a thread's `cp.async` copies, the TMA loads that
//! signal one mbarrier, a warpgroup's `wgmma`s. An access is ordered before a thread once that thread has
//! learnt its agent's time.

use std::rc::Rc;

use crate::warp::{Mask, lanes};

pub(crate) type Agent = u32;

/// Each warp owns 64 agents: its lanes, then their `cp.async` copies.
pub(crate) const AGENTS_PER_WARP: u32 = 64;

/// How well an access is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    Ordered,
    /// Ordered, with a proxy fence for shared memory on the way.
    FencedShared,
    FencedGlobal,
}

type Times = [u32; 3];

#[derive(Clone, Default)]
pub(crate) struct Clock(Vec<Times>);

impl Clock {
    pub fn join(&mut self, other: &Clock) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), [0; 3]);
        }
        for (mine, &theirs) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            *mine = theirs.max(*mine);
        }
    }

    pub fn advance(&mut self, agent: Agent, time: u32) {
        self.merge(agent, [time, 0, 0]);
    }

    fn merge(&mut self, agent: Agent, times: Times) {
        if self.0.len() <= agent as usize {
            self.0.resize((agent as usize + 1).next_multiple_of(64), [0; 3]);
        }
        let mine = &mut self.0[agent as usize];
        *mine = [0, 1, 2].map(|view| mine[view].max(times[view]));
    }

    #[inline]
    pub fn time(&self, agent: Agent, view: View) -> u32 {
        self.0.get(agent as usize).map_or(0, |times| times[view as usize])
    }
}

/// What each lane of a warp knows.
pub(crate) struct Knowledge {
    first: Agent,
    /// The time of the lanes' accesses now.
    pub time: u32,
    /// What a lane knows of its own two agents. Keeping that apart lets lanes share one clock.
    own: [[Times; 2]; 32],
    clocks: [Rc<Clock>; 32],
}

impl Knowledge {
    pub fn new(warp: u32) -> Knowledge {
        let nothing = Rc::new(Clock::default());
        let clocks = std::array::from_fn(|_| nothing.clone());
        Knowledge { first: warp * AGENTS_PER_WARP, time: 1, own: [[[0; 3]; 2]; 32], clocks }
    }

    pub fn thread(&self, lane: usize) -> Agent {
        self.first + lane as u32
    }

    pub fn copier(&self, lane: usize) -> Agent {
        self.thread(lane) + 32
    }

    #[inline]
    pub fn knows(&self, lane: usize, agent: Agent, time: u32, view: View) -> bool {
        self.clocks[lane].time(agent, view) >= time
            || (agent == self.thread(lane)
                && (view == View::Ordered || self.own[lane][0][view as usize] >= time))
            || (agent == self.copier(lane) && self.own[lane][1][view as usize] >= time)
    }

    /// The lanes of `mask` that share a clock with its first.
    fn sharing(&self, mask: Mask) -> (usize, Mask) {
        let first = mask.trailing_zeros() as usize;
        let same = lanes(mask).filter(|&lane| Rc::ptr_eq(&self.clocks[lane], &self.clocks[first]));
        (first, same.fold(0, |group, lane| group | 1 << lane))
    }

    /// Adds all that these lanes have done and learnt to `into`.
    pub fn release(&mut self, mask: Mask, into: &mut Clock) {
        let mut rest = mask;
        while rest != 0 {
            let (first, group) = self.sharing(rest);
            into.join(&self.clocks[first]);
            rest &= !group;
        }
        for lane in lanes(mask) {
            self.own[lane][0][0] = self.time;
            into.merge(self.thread(lane), self.own[lane][0]);
            into.merge(self.copier(lane), self.own[lane][1]);
        }
        self.time += 1;
    }

    pub fn update(&mut self, mut mask: Mask, change: impl Fn(&mut Clock)) {
        while mask != 0 {
            let (first, group) = self.sharing(mask);
            let mut clock = Clock::clone(&self.clocks[first]);
            change(&mut clock);
            self.adopt(group, &Rc::new(clock));
            mask &= !group;
        }
    }

    pub fn acquire(&mut self, mask: Mask, from: &Clock) {
        self.update(mask, |clock| clock.join(from));
    }

    /// Acquires a clock that these lanes have just released into.
    pub fn adopt(&mut self, mask: Mask, clock: &Rc<Clock>) {
        lanes(mask).for_each(|lane| self.clocks[lane] = clock.clone());
    }

    pub fn synchronise(&mut self, mask: Mask) {
        let mut all = Clock::default();
        self.release(mask, &mut all);
        self.adopt(mask, &Rc::new(all));
    }

    /// The lane has waited for its own copies up to `time`.
    pub fn copies_done(&mut self, lane: usize, time: u32) {
        self.own[lane][1][0] = self.own[lane][1][0].max(time);
    }

    /// A proxy fence: all that is ordered before it is now also `view`.
    pub fn fence(&mut self, mask: Mask, view: View) {
        self.update(mask, |clock| clock.0.iter_mut().for_each(|times| times[view as usize] = times[0]));
        for lane in lanes(mask) {
            self.own[lane][0][view as usize] = self.time;
            self.own[lane][1][view as usize] = self.own[lane][1][0];
        }
        self.time += 1;
    }
}
