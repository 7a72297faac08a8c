//! The PTX version and target that a program needs. Versions are written in tenths: 78 is 7.8.

use tegula_passes::target::Arch;

use super::{Evict, Fence, FloatOp, Inst, MmaTy, Op, Prefetch, Program, Ty};

const PORTABLE_SHARED_BYTES: u32 = 48 * 1024;
/// More than this needs PTX 8.1.
const PORTABLE_PARAMETER_BYTES: usize = 4096;

#[doc(hidden)]
impl Program {
    pub(super) fn instructions(&self) -> impl Iterator<Item = &Inst> {
        let bodies = self.kernels.iter().map(|kernel| &kernel.body);
        bodies.chain(self.functions.iter().map(|function| &function.body)).flat_map(|body| &body.insts)
    }

    /// Whether the target needs its `a` suffix, which ties the PTX to one architecture.
    pub fn is_architecture_specific(&self) -> bool {
        let specific = |inst: &Inst| {
            matches!(inst.op, Op::Wgmma(_) | Op::WgmmaFence | Op::WgmmaCommit | Op::WgmmaWait(_))
                || matches!(inst.op, Op::SetMaxNReg { .. } | Op::TensorMapReplace(_))
        };
        self.arch >= Arch::Sm90
            && (self.kernels.iter().any(|kernel| kernel.shared_bytes > PORTABLE_SHARED_BYTES)
                || self.instructions().any(specific))
    }

    /// The lowest PTX version that will do, as major and minor.
    pub fn ptx_version(&self) -> (u32, u32) {
        let target = match self.arch.number() {
            _ if self.kernels.iter().any(|kernel| kernel.cluster > 1) => 90,
            75 => 63,
            80 => 70,
            86 => 71,
            90 if self.is_architecture_specific() => 80,
            89 | 90 => 78,
            100 => 86,
            _ => 87,
        };
        let is_long = self.kernels.iter().any(|kernel| kernel.parameter_bytes() > PORTABLE_PARAMETER_BYTES);
        let versions = self.instructions().map(|inst| first_version(inst.op, self.arch));
        let version = versions.chain(is_long.then_some(81)).fold(target, u32::max);
        (version / 10, version % 10)
    }
}

/// Zero where the instruction is as old as every target that has it.
fn first_version(op: Op, arch: Arch) -> u32 {
    let is_fp8 = |ty| matches!(ty, Ty::E4m3x2 | Ty::E5m2x2);
    match op {
        Op::Mma(shape) if matches!(shape.a, MmaTy::E4m3 | MmaTy::E5m2) => {
            if shape.acc == MmaTy::F16 {
                87
            } else {
                84
            }
        }
        Op::Mma(_) | Op::Ldmatrix { .. } | Op::Float(FloatOp::Abs, Ty::F16 | Ty::F16x2, _) => 65,
        Op::Float(FloatOp::Tanh, ..) | Op::Float(FloatOp::Ex2, Ty::F16 | Ty::F16x2, _) => 70,
        Op::MbarrierArrive { remote: false } | Op::MbarrierTryWait => 71,
        Op::Ld { access, .. } | Op::St { access, .. }
            if access.l1 != Evict::Normal || access.prefetch != Prefetch::None =>
        {
            74
        }
        Op::CpAsync { prefetch: Prefetch::Bytes128 | Prefetch::Bytes256, .. } | Op::CreatePolicy(_) => 74,
        Op::Elect | Op::ClusterArrive { .. } | Op::MbarrierArrive { .. } | Op::MbarrierArriveExpectTx => 80,
        Op::TensorLoad { .. }
        | Op::TensorStore
        | Op::BulkCommit
        | Op::BulkWait { .. }
        | Op::PrefetchTensorMap => 80,
        Op::Fence(
            Fence::ProxyAsync | Fence::ProxyAsyncShared | Fence::ProxyAsyncGlobal | Fence::MbarrierInit,
        ) => 80,
        Op::Cvt { to, from, .. } if arch == Arch::Sm89 && (is_fp8(to) || is_fp8(from)) => 81,
        Op::Fence(Fence::ProxyAlias) => 75,
        Op::Multimem { .. } => 81,
        Op::Fence(Fence::TensorMapRelease) | Op::TensorMapPublish | Op::TensorMapAcquire => 83,
        Op::Wgmma(shape) if shape.acc == MmaTy::S32 && shape.a != shape.b => 84,
        // It exists from 8.3, but the assemblers that stop short of 8.6 may read strides in units of 16 bytes.
        Op::TensorMapReplace(_) => 86,
        _ => 0,
    }
}
