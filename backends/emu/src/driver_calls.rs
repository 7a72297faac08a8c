//! `vprintf` and `__assertfail`.

use tegula_ir::scalar::printf::{Piece, pieces};
use tegula_ptx::thread::{Inst, Operand};

use crate::fault::{Fault, Result, fault};
use crate::machine::Machine;
use crate::memory::{LOCAL_WINDOW, little_endian};
use crate::warp::{Mask, Warp};

impl Machine<'_> {
    fn c_string(&mut self, warp: &Warp, operand: Operand, lane: usize) -> String {
        let bytes = self.global.from(warp.regs.lane(operand, lane)).unwrap_or_default();
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }

    pub fn vprintf(&mut self, warp: &Warp, inst: &Inst, lane: usize) -> Result {
        let format = self.c_string(warp, inst.src[0], lane);
        let mut address = warp.regs.lane(inst.src[1], lane) ^ LOCAL_WINDOW;
        let mut text = String::new();
        for piece in pieces(&format) {
            match piece {
                Piece::Text(literal) => text += literal,
                Piece::Conversion(conversion) => {
                    let size =
                        if conversion.takes_float() || conversion.integer_bits() == 64 { 8 } else { 4 };
                    address = address.next_multiple_of(size);
                    let bits = little_endian(&warp.local[self.local_range(lane, address, size as usize)?]);
                    address += size;
                    text += &match conversion.takes_float() {
                        true => conversion.float(f64::from_bits(bits)),
                        false => conversion.integer(bits, conversion.integer_bits()),
                    };
                }
            }
        }
        // As on a GPU, a kernel does not stop because nobody reads what it prints.
        let _ = self.output.write_all(text.as_bytes());
        Ok(())
    }

    pub fn assertion(&mut self, warp: &Warp, inst: &Inst, mask: Mask) -> Box<Fault> {
        let message = self.c_string(warp, inst.src[0], mask.trailing_zeros() as usize);
        let mut failure = fault(format_args!("assertion failed: {message}"));
        failure.deliberate = true;
        failure
    }
}
