//! Loads, stores, atomics, fences and calls into the driver. A `guard` of `true` means none.

use smallvec::SmallVec;

use super::{Access, AtomOp, Builder, Class, Fence, Op, Operand, Operands, Reg, Space, Symbol, Ty, eval};

impl Builder {
    /// An address as a base register and an immediate offset.
    #[track_caller]
    pub(super) fn address(&mut self, space: Space, address: impl Into<Operand>) -> [Operand; 2] {
        let class = space.address_class();
        let address = self.in_register(class, address);
        let (base, offset) = self.split_offset(address);
        let offset = eval::extend(class.signed(), offset) as i64;
        if i32::try_from(offset).is_ok() { [base, offset.into()] } else { [address, Operand::ZERO] }
    }

    /// Loads 1, 2 or 4 elements of `bits` each. Bytes arrive zero-extended in `B16` registers.
    #[track_caller]
    pub fn ld(&mut self, access: Access, bits: u32, count: usize, address: impl Into<Operand>) -> Operands {
        let src = self.address(access.space, address);
        let values = self.produce(Op::Ld { access, bits: bits as u8 }, Class::holding(bits), count, &src);
        values.into_iter().map(|value| self.limit_ones(value, u64::MAX >> (64 - bits))).collect()
    }

    /// Loads as many elements as `otherwise` has, which are the result where `guard` is false.
    #[track_caller]
    pub fn ld_if(
        &mut self,
        guard: impl Into<Operand>,
        access: Access,
        bits: u32,
        address: impl Into<Operand>,
        otherwise: &[Operand],
    ) -> Operands {
        let class = Class::holding(bits);
        match guard.into().fit(Class::Pred) {
            Operand::TRUE => self.ld(access, bits, otherwise.len(), address),
            Operand::FALSE => otherwise.iter().map(|value| self.snapshot(value.fit(class))).collect(),
            guard => {
                let src = self.address(access.space, address);
                let dst: SmallVec<[Reg; 4]> =
                    otherwise.iter().map(|&value| self.preset(class, value)).collect();
                self.emit(guard, Op::Ld { access, bits: bits as u8 }, &dst, &src);
                dst.into_iter().map(Operand::Reg).collect()
            }
        }
    }

    /// A register that holds `value` until a guarded instruction overwrites it.
    #[track_caller]
    fn preset(&mut self, class: Class, value: Operand) -> Reg {
        let reg = self.fresh(class);
        self.emit(true, Op::Mov, &[reg], &[value.fit(class)]);
        reg
    }

    /// Stores 1, 2 or 4 elements of `bits` each.
    #[track_caller]
    pub fn st(
        &mut self,
        guard: impl Into<Operand>,
        access: Access,
        bits: u32,
        address: impl Into<Operand>,
        values: &[Operand],
    ) {
        let src = self.address_and(access.space, address, Class::holding(bits), values);
        self.emit(guard, Op::St { access, bits: bits as u8 }, &[], &src);
    }

    #[track_caller]
    pub(super) fn address_and(
        &mut self,
        space: Space,
        address: impl Into<Operand>,
        class: Class,
        values: &[Operand],
    ) -> SmallVec<[Operand; 6]> {
        let mut src = SmallVec::from_slice(&self.address(space, address));
        for &value in values {
            src.push(self.in_register(class, value));
        }
        src
    }

    /// An atomic that the target must have; `values` is `[expected, new]` for `Cas`. Returns the old
    /// value, or zero where `guard` is false. If that is unused it becomes `red` where PTX allows.
    #[track_caller]
    pub fn atom(
        &mut self,
        guard: impl Into<Operand>,
        access: Access,
        op: AtomOp,
        ty: Ty,
        address: impl Into<Operand>,
        values: &[Operand],
    ) -> Operand {
        self.atom_vector(guard.into(), access, op, ty, address.into(), values)[0]
    }

    /// The same, or from sm_90 an addition of 2 or 4 registers of floats, each of which is atomic by itself.
    #[track_caller]
    pub fn atom_vector(
        &mut self,
        guard: Operand,
        access: Access,
        op: AtomOp,
        ty: Ty,
        address: Operand,
        values: &[Operand],
    ) -> Operands {
        let (class, count) = (ty.class(), if op == AtomOp::Cas { 1 } else { values.len() });
        let src = self.address_and(access.space, address, class, values);
        let old: SmallVec<[Reg; 4]> =
            (0..count)
                .map(|_| {
                    if guard == Operand::TRUE { self.fresh(class) } else { self.preset(class, Operand::ZERO) }
                })
                .collect();
        self.emit(guard, Op::Atom { access, op, ty }, &old, &src);
        old.into_iter().map(Operand::Reg).collect()
    }

    /// `multimem.ld_reduce`, from sm_90; zero where `guard` is false.
    #[track_caller]
    pub fn multimem_load(
        &mut self,
        guard: Operand,
        access: Access,
        op: AtomOp,
        ty: Ty,
        address: Operand,
    ) -> Operand {
        let (src, result) = (self.address(access.space, address), self.preset(ty.class(), Operand::ZERO));
        self.emit(guard, Op::Multimem { access, op, ty }, &[result], &src);
        result.into()
    }

    /// `multimem.red`, or for `Exch` `multimem.st`; from sm_90.
    #[track_caller]
    pub fn multimem_write(
        &mut self,
        guard: Operand,
        access: Access,
        (op, ty): (AtomOp, Ty),
        address: Operand,
        value: Operand,
    ) {
        let src = self.address_and(access.space, address, ty.class(), &[value]);
        self.emit(guard, Op::Multimem { access, op, ty }, &[], &src);
    }

    pub fn prefetch(&mut self, guard: Operand, address: Operand) {
        let src = self.address(Space::Global, address);
        self.emit(guard, Op::PrefetchL2, &[], &src);
    }

    /// Stores a word at an address from [`Builder::mapa`], and signals a `barrier` in the same block.
    #[track_caller]
    pub fn st_async(&mut self, class: Class, address: Operand, value: Operand, barrier: Operand) {
        let mut src = [address, barrier].map(|address| self.address(Space::SharedCluster, address)).concat();
        src.push(self.in_register(class, value));
        self.emit(true, Op::StAsync(class), &[], &src);
    }

    pub fn fence(&mut self, guard: impl Into<Operand>, fence: Fence) {
        self.emit(guard, Op::Fence(fence), &[], &[]);
    }

    /// The address of the same shared location in the cluster's block `rank`.
    #[track_caller]
    pub fn mapa(&mut self, address: impl Into<Operand>, rank: impl Into<Operand>) -> Operand {
        let src = [self.in_register(Class::B32, address), rank.into().fit(Class::B32)];
        self.pure(Op::Mapa, Class::B32, &src)
    }

    /// Calls `vprintf`. Each argument is a `B32` or a `B64`, as C would pass it.
    pub fn vprintf(&mut self, guard: impl Into<Operand>, format: &[u8], arguments: &[(Class, Operand)]) {
        let guard = guard.into();
        let format = self.c_string(format);
        let mut buffer = Operand::ZERO;
        if !arguments.is_empty() {
            let start = self.reserve_local(8 * arguments.len() as u32);
            let base = self.pure(Op::Address(Symbol::Local), Class::B32, &[]);
            let mut offset = start;
            for &(class, value) in arguments {
                offset = offset.next_multiple_of(class.bits() / 8);
                let address = self.add(Ty::U32, base, offset);
                self.st(guard, Access::LOCAL, class.bits(), address, &[value]);
                offset += class.bits() / 8;
            }
            let generic = self.pure(Op::GenericAddress(Symbol::Local), Class::B64, &[]);
            buffer = self.add(Ty::U64, generic, start);
        }
        self.emit(guard, Op::Vprintf, &[], &[format, buffer]);
    }

    /// Calls `__assertfail`, which ends the launch, in the threads where `guard` holds.
    pub fn assert_fail(&mut self, guard: impl Into<Operand>, message: &str, file: &str, line: u32) {
        let function = self.kernel.name.clone();
        let [message, file, function] = [message, file, &function].map(|text| self.c_string(text.as_bytes()));
        self.emit(guard, Op::AssertFail, &[], &[message, file, line.into(), function]);
    }

    fn c_string(&mut self, text: &[u8]) -> Operand {
        let global = self.constant_bytes(&[text, &[0]].concat(), 1);
        self.pure(Op::GenericAddress(Symbol::Global(global)), Class::B64, &[])
    }
}
