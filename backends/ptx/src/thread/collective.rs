//! Instructions that threads execute together. Warp-wide ones need all 32 lanes.

use smallvec::SmallVec;

use super::{Builder, Class, Cmp, IntOp, Mma, Op, Operand, Operands, Shuffle, Space, Ty, Vote};

impl Builder {
    /// Barrier 0, for the whole block.
    pub fn sync_block(&mut self) {
        self.emit(true, Op::BarSync, &[], &[Operand::ZERO]);
    }

    pub fn bar_sync(&mut self, id: impl Into<Operand>, threads: u32) {
        self.emit(true, Op::BarSync, &[], &[id.into().fit(Class::B32), threads.into()]);
    }

    pub fn bar_arrive(&mut self, id: impl Into<Operand>, threads: u32) {
        self.emit(true, Op::BarArrive, &[], &[id.into().fit(Class::B32), threads.into()]);
    }

    pub fn sync_warp(&mut self) {
        self.mark(Op::WarpSync);
    }

    /// Unless `relaxed`, the arrival releases earlier accesses to the cluster.
    pub fn cluster_arrive(&mut self, relaxed: bool) {
        self.mark(Op::ClusterArrive { relaxed });
    }

    pub fn cluster_wait(&mut self) {
        self.mark(Op::ClusterWait);
    }

    /// Shuffles a value of any class. A lane whose source is out of range keeps its own value.
    pub fn shfl(&mut self, mode: Shuffle, value: impl Into<Operand>, lane: impl Into<Operand>) -> Operand {
        let (value, lane) = (value.into(), lane.into().fit(Class::B32));
        let Operand::Reg(reg) = value else { return value };
        if lane == Operand::ZERO && mode != Shuffle::Idx {
            return self.snapshot(value);
        }
        match reg.class() {
            Class::B32 => {
                let result = self.produce(Op::Shfl(mode), Class::B32, 1, &[value, lane])[0];
                self.limit_ones(result, self.possible_ones(value))
            }
            Class::Pred => {
                let word = self.selp(Class::B32, value, 1, 0);
                let word = self.shfl(mode, word, lane);
                self.setp(Cmp::Ne, Ty::U32, word, 0)
            }
            Class::B16 => {
                let word = self.cvt(Ty::U32, Ty::U16, value);
                let word = self.shfl(mode, word, lane);
                self.cvt(Ty::U16, Ty::U32, word)
            }
            Class::B64 => {
                let [low, high] = self.split(Class::B64, value).map(|half| self.shfl(mode, half, lane));
                self.join(Class::B64, low, high)
            }
        }
    }

    pub fn vote(&mut self, mode: Vote, predicate: impl Into<Operand>) -> Operand {
        let predicate = self.in_register(Class::Pred, predicate);
        self.produce(
            Op::Vote(mode),
            if mode == Vote::Ballot { Class::B32 } else { Class::Pred },
            1,
            &[predicate],
        )[0]
    }

    /// `Add`, `Min`, `Max`, `And`, `Or` or `Xor` of 32-bit integers over the warp; from sm_80.
    pub fn redux(&mut self, op: IntOp, ty: Ty, value: impl Into<Operand>) -> Operand {
        let value = self.in_register(Class::B32, value);
        self.produce(Op::Redux(op, ty), Class::B32, 1, &[value])[0]
    }

    /// True in one lane of the warp, always the same; from sm_90.
    pub fn elect(&mut self) -> Operand {
        self.produce(Op::Elect, Class::Pred, 1, &[])[0]
    }

    /// Loads 1, 2 or 4 matrices of 8×8 16-bit elements.
    #[track_caller]
    pub fn ldmatrix(&mut self, count: usize, trans: bool, address: impl Into<Operand>) -> Operands {
        let src = self.address(Space::Shared, address);
        self.produce(Op::Ldmatrix { trans }, Class::B32, count, &src)
    }

    #[track_caller]
    pub fn stmatrix(&mut self, trans: bool, address: impl Into<Operand>, fragments: &[Operand]) {
        let src = self.address_and(Space::Shared, address, Class::B32, fragments);
        self.emit(true, Op::Stmatrix { trans }, &[], &src);
    }

    /// Returns `a * b + c`.
    #[track_caller]
    pub fn mma(&mut self, shape: Mma, a: &[Operand], b: &[Operand], c: &[Operand]) -> Operands {
        debug_assert_eq!([a.len(), b.len(), c.len()], shape.register_counts());
        let class = shape.acc.class();
        let src: SmallVec<[Operand; 10]> =
            a.iter().chain(b).chain(c).map(|&x| self.in_register(class, x)).collect();
        self.produce(Op::Mma(shape), class, c.len(), &src)
    }

    pub fn setmaxnreg(&mut self, increase: bool, count: u32) {
        self.mark(Op::SetMaxNReg { increase, count });
    }

    /// `griddepcontrol.launch_dependents`; from sm_90.
    pub fn launch_dependents(&mut self) {
        self.mark(Op::LaunchDependents);
    }

    /// `griddepcontrol.wait`; from sm_90.
    pub fn wait_for_prerequisites(&mut self) {
        self.mark(Op::WaitForPrerequisites);
    }

    pub fn nanosleep(&mut self, nanoseconds: impl Into<Operand>) {
        self.emit(true, Op::Nanosleep, &[], &[nanoseconds.into().fit(Class::B32)]);
    }
}
