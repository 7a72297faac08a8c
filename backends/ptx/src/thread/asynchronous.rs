//! `cp.async`, `mbarrier`, TMA and `wgmma`. A `guard` of `true` means none.

use super::{AtomOp, Builder, Class, MapField, Op, Operand, Prefetch, Space, Wgmma};

impl Builder {
    /// Copies 4, 8 or 16 bytes. With `source_bytes`, only that many are read and the rest are zero.
    #[track_caller]
    pub fn cp_async(
        &mut self,
        guard: impl Into<Operand>,
        bytes: u32,
        shared: impl Into<Operand>,
        global: impl Into<Operand>,
        source_bytes: Option<Operand>,
        prefetch: Prefetch,
    ) {
        let mut src = [self.address(Space::Shared, shared), self.address(Space::Global, global)].concat();
        src.extend(source_bytes.map(|size| size.fit(Class::B32)).filter(|&size| size != bytes.into()));
        self.emit(guard, Op::CpAsync { bytes: bytes as u8, prefetch }, &[], &src);
    }

    pub fn cp_async_commit(&mut self) {
        self.mark(Op::CpAsyncCommit);
    }

    /// Waits until at most `pending` of this thread's groups are incomplete.
    pub fn cp_async_wait(&mut self, pending: u32) {
        self.mark(Op::CpAsyncWait(pending));
    }

    /// Arrives once this thread's earlier copies are complete (`.noinc`).
    pub fn cp_async_arrive(&mut self, guard: impl Into<Operand>, barrier: impl Into<Operand>) {
        self.on_shared(guard, Op::CpAsyncArrive, barrier, None);
    }

    #[track_caller]
    fn on_shared(
        &mut self,
        guard: impl Into<Operand>,
        op: Op,
        address: impl Into<Operand>,
        value: Option<Operand>,
    ) {
        let mut src = self.address(Space::Shared, address).to_vec();
        src.extend(value);
        self.emit(guard, op, &[], &src);
    }

    pub fn mbarrier_init(&mut self, guard: impl Into<Operand>, barrier: impl Into<Operand>, count: u32) {
        self.on_shared(guard, Op::MbarrierInit, barrier, Some(count.into()));
    }

    pub fn mbarrier_arrive(&mut self, guard: impl Into<Operand>, barrier: impl Into<Operand>) {
        self.on_shared(guard, Op::MbarrierArrive { remote: false }, barrier, None);
    }

    /// Arrives at an address from [`Builder::mapa`].
    pub fn mbarrier_arrive_remote(&mut self, guard: impl Into<Operand>, barrier: impl Into<Operand>) {
        self.on_shared(guard, Op::MbarrierArrive { remote: true }, barrier, None);
    }

    pub fn mbarrier_arrive_expect_tx(
        &mut self,
        guard: impl Into<Operand>,
        barrier: impl Into<Operand>,
        bytes: impl Into<Operand>,
    ) {
        self.on_shared(guard, Op::MbarrierArriveExpectTx, barrier, Some(bytes.into().fit(Class::B32)));
    }

    /// Counts `bytes` as delivered. It orders nothing, so a fence must go before it if threads have written them.
    pub fn mbarrier_complete_tx(&mut self, guard: Operand, barrier: Operand, bytes: impl Into<Operand>) {
        self.on_shared(guard, Op::MbarrierCompleteTx, barrier, Some(bytes.into().fit(Class::B32)));
    }

    /// Spins until the phase with this parity (0 or 1, in a `B32`) is complete.
    #[track_caller]
    pub fn mbarrier_wait(&mut self, barrier: impl Into<Operand>, parity: impl Into<Operand>) {
        let [base, offset] = self.address(Space::Shared, barrier);
        let again = self.new_label();
        self.mark(Op::Label(again));
        let src = [base, offset, parity.into().fit(Class::B32)];
        let done = self.produce(Op::MbarrierTryWait, Class::Pred, 1, &src)[0];
        let waiting = self.not(Class::Pred, done);
        self.branch(waiting, again, false);
    }

    /// Copies the box at `coordinates`, innermost first, into shared memory. `multicast` is a `B16`
    /// mask of the cluster's blocks.
    #[track_caller]
    pub fn tensor_load(
        &mut self,
        guard: impl Into<Operand>,
        shared: impl Into<Operand>,
        map: Operand,
        coordinates: &[Operand],
        barrier: impl Into<Operand>,
        multicast: Option<Operand>,
    ) {
        let mut src = [self.address(Space::Shared, shared), self.address(Space::Shared, barrier)].concat();
        src.push(self.in_register(Class::B64, map));
        src.extend(coordinates.iter().map(|&coordinate| self.in_register(Class::B32, coordinate)));
        src.extend(multicast.map(|mask| self.in_register(Class::B16, mask)));
        let (rank, multicast) = (coordinates.len() as u8, multicast.is_some());
        self.emit(guard, Op::TensorLoad { rank, multicast }, &[], &src);
    }

    /// Copies a box out of shared memory or, with a `reduction`, combines it atomically.
    #[track_caller]
    pub fn tensor_store(
        &mut self,
        guard: impl Into<Operand>,
        reduction: Option<AtomOp>,
        shared: impl Into<Operand>,
        map: Operand,
        coordinates: &[Operand],
    ) {
        let mut src = self.address(Space::Shared, shared).to_vec();
        src.push(self.in_register(Class::B64, map));
        src.extend(coordinates.iter().map(|&coordinate| self.in_register(Class::B32, coordinate)));
        self.emit(guard, Op::TensorStore(reduction), &[], &src);
    }

    pub fn bulk_commit(&mut self, guard: impl Into<Operand>) {
        self.emit(guard, Op::BulkCommit, &[], &[]);
    }

    /// With `read`, waits only until the stores have read their shared memory.
    pub fn bulk_wait(&mut self, guard: impl Into<Operand>, pending: u32, read: bool) {
        self.emit(guard, Op::BulkWait { pending, read }, &[], &[]);
    }

    /// Sets a field of the 128-byte map at a shared address.
    #[track_caller]
    pub fn tensor_map_replace(
        &mut self,
        guard: impl Into<Operand>,
        shared: impl Into<Operand>,
        field: MapField,
        value: impl Into<Operand>,
    ) {
        self.on_shared(guard, Op::TensorMapReplace(field), shared, Some(value.into().fit(field.class())));
    }

    /// `tensormap.cp_fenceproxy`: a whole warp copies a map from shared to global memory.
    #[track_caller]
    pub fn tensor_map_publish(
        &mut self,
        guard: Operand,
        global: impl Into<Operand>,
        shared: impl Into<Operand>,
    ) {
        let src = [self.address(Space::Global, global), self.address(Space::Shared, shared)].concat();
        self.emit(guard, Op::TensorMapPublish, &[], &src);
    }

    /// `fence.proxy.tensormap::generic.acquire.gpu`.
    pub fn tensor_map_acquire(&mut self, guard: impl Into<Operand>, map: Operand) {
        let map = self.in_register(Class::B64, map);
        self.emit(guard, Op::TensorMapAcquire, &[], &[map]);
    }

    /// Brings a map to TMA's cache, so that its first use does not wait for that.
    pub fn tensor_map_prefetch(&mut self, guard: Operand, map: Operand) {
        let map = self.in_register(Class::B64, map);
        self.emit(guard, Op::TensorMapPrefetch, &[], &[map]);
    }

    pub fn wgmma_fence(&mut self) {
        self.mark(Op::WgmmaFence);
    }

    pub fn wgmma_commit(&mut self) {
        self.mark(Op::WgmmaCommit);
    }

    pub fn wgmma_wait(&mut self, pending: u32) {
        self.mark(Op::WgmmaWait(pending));
    }

    /// `acc = a * b + (if scale_d { acc } else { 0 })`, in place on variables. `a` is one descriptor
    /// or four registers, and `b` a descriptor.
    #[track_caller]
    pub fn wgmma(
        &mut self,
        shape: Wgmma,
        acc: &[Operand],
        a: &[Operand],
        b: Operand,
        scale_d: impl Into<Operand>,
    ) {
        debug_assert_eq!(acc.len() as u32, u32::from(shape.n) * shape.acc.bits() / 64);
        let dst: Vec<_> = acc.iter().map(|&var| self.variable_reg(var)).collect();
        let class = if a.len() == 1 { Class::B64 } else { Class::B32 };
        let mut src: Vec<_> = a.iter().map(|&operand| self.in_register(class, operand)).collect();
        src.extend([self.in_register(Class::B64, b), scale_d.into().fit(Class::Pred)]);
        self.emit(true, Op::Wgmma(shape), &dst, &src);
    }
}
