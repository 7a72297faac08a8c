//! Elementary functions.

use tegula_ir::OpKind;

use crate::thread::{Builder, FloatOp, Operand, Round, Ty};

#[derive(Clone, Copy)]
pub(super) struct Accuracy {
    pub approximate: bool,
    pub coarse: bool,
    pub ftz: bool,
}

pub(super) fn emit(
    b: &mut Builder,
    kind: OpKind,
    ty: Ty,
    accuracy: Accuracy,
    x: &[Operand],
) -> Option<Operand> {
    let mode = Round::Approx.ftz(accuracy.ftz);
    Some(match (kind, ty) {
        (OpKind::Exp2, Ty::F32) => b.float(FloatOp::Ex2, ty, mode, x),
        (OpKind::Rsqrt, Ty::F32) => b.float(FloatOp::Rsqrt, ty, mode, x),
        (OpKind::TanH, Ty::F32) if accuracy.approximate => b.float(FloatOp::Tanh, ty, mode, x),
        (OpKind::Exp, Ty::F32) if accuracy.approximate || accuracy.coarse => {
            let scaled = b.float(FloatOp::Mul, ty, Round::Rn, &[x[0], std::f32::consts::LOG2_E.into()]);
            b.float(FloatOp::Ex2, ty, mode, &[scaled])
        }
        _ => return None,
    })
}
