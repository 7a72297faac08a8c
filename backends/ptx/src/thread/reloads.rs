//! Value numbering of loads from memory that nothing writes. The taps of a stencil overlap, and so load the same elements.

use super::{Access, Builder, Operand, Operands};

/// All that the result of a read-only load depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct LoadKey {
    guard: Operand,
    bits: u32,
    address: Operand,
    otherwise: Operands,
    /// Reusing a load from outside the loop would hold its registers throughout.
    loop_start: usize,
}

/// What a load gave, and the scope in which that is valid.
pub(super) type Loaded = (Operands, Option<u32>);

impl Builder {
    /// [`Builder::ld_if`], unless the same load has been made already.
    pub fn ld_once(
        &mut self,
        guard: Operand,
        access: Access,
        bits: u32,
        address: Operand,
        otherwise: &[Operand],
    ) -> Operands {
        if !access.read_only || [guard, address].iter().chain(otherwise).any(|&operand| self.is_var(operand))
        {
            return self.ld_if(guard, access, bits, address, otherwise);
        }
        let key =
            LoadKey { guard, bits, address, otherwise: otherwise.into(), loop_start: self.loop_start() };
        if let Some((loaded, _)) = self.code.loads.get(&key).filter(|known| self.code.is_open(known.1)) {
            return loaded.clone();
        }
        let loaded = self.ld_if(guard, access, bits, address, otherwise);
        self.code.loads.insert(key, (loaded.clone(), self.code.scope()));
        loaded
    }
}
