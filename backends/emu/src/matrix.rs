//! `ldmatrix`, `stmatrix` and `mma.sync`, and the fragment layouts that `wgmma` shares with them.
//!
//! Products are summed in `f64` and rounded once for each instruction. The hardware's own order and
//! rounding are unspecified.

use tegula_ir::scalar::Float;
use tegula_ptx::thread::{Inst, Mma, MmaTy, Operand, Reg, Space};

use crate::fault::{Result, require};
use crate::machine::Machine;
use crate::memory::little_endian;
use crate::shadow::Manner;
use crate::warp::{Mask, Registers, Warp};

fn format(ty: MmaTy) -> Option<Float> {
    match ty {
        MmaTy::F16 => Some(Float::F16),
        MmaTy::BF16 => Some(Float::BF16),
        MmaTy::TF32 => Some(Float::TF32),
        MmaTy::E4m3 => Some(Float::E4M3),
        MmaTy::E5m2 => Some(Float::E5M2),
        MmaTy::F32 => Some(Float::F32),
        MmaTy::F64 => Some(Float::F64),
        MmaTy::S8 | MmaTy::U8 | MmaTy::S32 => None,
    }
}

/// The value of the low bits of `bits`.
#[inline]
pub(crate) fn decode(ty: MmaTy, bits: u64) -> f64 {
    match (ty, format(ty)) {
        (_, Some(format)) => format.to_f64(bits & u64::MAX >> (64 - ty.bits())),
        (MmaTy::S8, _) => (bits as i8).into(),
        (MmaTy::U8, _) => (bits as u8).into(),
        _ => (bits as i32).into(),
    }
}

fn encode(ty: MmaTy, value: f64) -> u64 {
    format(ty).map_or_else(|| (value as i64 as u32).into(), |format| format.from_f64(value))
}

/// The rows of an operand, each `k` long, from its fragments. Each register holds, for every four lanes,
/// a run of one row; successive registers go down `row_blocks` blocks of eight rows, then along K.
pub(crate) fn operand_rows(
    regs: &Registers,
    fragments: &[Operand],
    ty: MmaTy,
    row_blocks: usize,
    k: usize,
) -> Vec<f64> {
    let per_register = (32 / ty.bits()).max(1) as usize;
    let mut rows = vec![0.0; 8 * row_blocks * k];
    for (index, &fragment) in fragments.iter().enumerate() {
        for (lane, bits) in regs.get(fragment).into_iter().enumerate() {
            let (row, run) = (index % row_blocks * 8 + lane / 4, index / row_blocks * 4 + lane % 4);
            for element in 0..per_register {
                rows[row * k + run * per_register + element] =
                    decode(ty, bits >> (element as u32 * ty.bits()));
            }
        }
    }
    rows
}

/// A warp's product of the rows of `a` with the rows of `b`, which are the result's columns.
pub(crate) struct Product<'a> {
    pub a: &'a [f64],
    pub b: &'a [f64],
    pub k: usize,
    pub acc: MmaTy,
}

impl Product<'_> {
    /// Sets the accumulator's `index`th register to the product plus `addend`. A lane's elements go along
    /// two columns, then down eight rows, then eight columns on.
    pub fn accumulate(&self, regs: &mut Registers, index: usize, dst: Reg, addend: Operand) {
        let (addend, k, bits) = (regs.get(addend), self.k, self.acc.bits());
        let per_register = (32 / bits).max(1) as usize;
        regs.set(dst, Mask::MAX, |lane| {
            (0..per_register).fold(0, |register, part| {
                let (element, shift) = (index * per_register + part, part as u32 * bits);
                let (row, column) =
                    (lane / 4 + element / 2 % 2 * 8, lane % 4 * 2 + element % 2 + element / 4 * 8);
                let terms = self.a[row * k..][..k].iter().zip(&self.b[column * k..][..k]);
                let start = decode(self.acc, addend[lane] >> shift);
                let sum = match self.acc {
                    MmaTy::F64 => terms.fold(start, |sum, (a, b)| a.mul_add(*b, sum)),
                    _ => terms.fold(start, |sum, (a, b)| sum + a * b),
                };
                register | encode(self.acc, sum) << shift
            })
        });
    }
}

pub(crate) fn mma(warp: &mut Warp, inst: &Inst, shape: Mma) -> Result {
    require!(warp.live == Mask::MAX, "`mma` needs all 32 lanes");
    let ([a_count, b_count, _], k) = (shape.register_counts(), usize::from(shape.k));
    let a = operand_rows(&warp.regs, &inst.src[..a_count], shape.a, usize::from(shape.m / 8), k);
    let b = operand_rows(&warp.regs, &inst.src[a_count..][..b_count], shape.b, 1, k);
    let product = Product { a: &a, b: &b, k, acc: shape.acc };
    for (index, (&dst, &addend)) in inst.dst.iter().zip(&inst.src[a_count + b_count..]).enumerate() {
        product.accumulate(&mut warp.regs, index, dst, addend);
    }
    Ok(())
}

impl Machine<'_> {
    /// `ldmatrix` or `stmatrix`. Lane `8 * m + r` gives the address of row `r` of matrix `m`.
    pub fn move_matrices(&mut self, warp: &mut Warp, inst: &Inst, trans: bool) -> Result {
        require!(warp.live == Mask::MAX, "`ldmatrix` and `stmatrix` need all 32 lanes");
        // The row and the byte in it of half of a lane's register.
        let position = |lane: usize, half: usize| {
            let (group, pair) = (lane / 4, lane % 4 * 2 + half);
            if trans { (pair, 2 * group) } else { (group, 2 * pair) }
        };
        let addresses: [u64; 32] = std::array::from_fn(|lane| warp.regs.address(&inst.src, lane));
        for matrix in 0..inst.dst.len().max(inst.src.len() - 2) {
            let mut rows = [[0; 16]; 8];
            if let Some(&fragment) = inst.src.get(2 + matrix) {
                for (lane, half) in (0..64).map(|index| (index / 2, index % 2)) {
                    let (row, byte) = position(lane, half);
                    rows[row][byte..][..2]
                        .copy_from_slice(&warp.regs.lane(fragment, lane).to_le_bytes()[2 * half..][..2]);
                }
            }
            for (row, data) in rows.iter_mut().enumerate() {
                let touch = warp.touch(8 * matrix + row, Manner::Plain);
                let place = self.place(warp, Space::Shared, addresses[touch.lane])?.aligned(16)?;
                if inst.dst.is_empty() {
                    self.write(&touch, place, data)?
                } else {
                    self.read(&touch, place, data)?
                }
            }
            if let Some(&dst) = inst.dst.get(matrix) {
                let element = |(row, byte): (usize, usize)| little_endian(&rows[row][byte..][..2]);
                warp.regs.set(dst, Mask::MAX, |lane| {
                    element(position(lane, 0)) | element(position(lane, 1)) << 16
                });
            }
        }
        Ok(())
    }
}
