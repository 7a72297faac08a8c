//! What the kernels of a module share: names, globals and pools of scratch.

use rustc_hash::FxHashMap;
use tegula_ir::{Module, Visibility};

use crate::thread::{Global, GlobalId, Program, symbols};

pub(crate) struct ModuleScope<'m> {
    pub(super) symbols: FxHashMap<&'m str, String>,
    pub(super) globals: FxHashMap<&'m str, GlobalId>,
    /// By the number, size and alignment of their slots: the flags and the slots.
    pub(crate) pools: FxHashMap<(u32, u32, u32), [GlobalId; 2]>,
}

impl<'m> ModuleScope<'m> {
    /// Adds the module's globals to `program`.
    pub fn declare(m: &'m Module, program: &mut Program) -> ModuleScope<'m> {
        let entries = m.entries().iter().map(|entry| &*entry.name);
        let symbols = symbols(entries.chain(m.globals().iter().map(|global| &*global.name)));
        let declare = |global: &'m tegula_ir::Global| {
            let (element, count) =
                (global.value.element(), m.type_data(global.ty).shape().iter().product::<usize>());
            let size = if element.bits() == 4 { count.div_ceil(2) } else { count * element.bytes() };
            let mut init = vec![0; if global.value.splat_bits() == Some(0) { 0 } else { size }];
            for at in (0..count).filter(|_| global.value.splat_bits() != Some(0)) {
                let bits = global.value.bits(at);
                match element.bits() {
                    4 => init[at / 2] |= (bits as u8) << (at % 2 * 4),
                    _ => init[at * element.bytes()..][..element.bytes()]
                        .copy_from_slice(&bits.to_le_bytes()[..element.bytes()]),
                }
            }
            let visible_as =
                (global.visibility == Visibility::Public).then(|| symbols[&*global.name].clone());
            let align = global.alignment.clamp(16, 1 << 30) as u32;
            (&*global.name, program.add_global(Global { visible_as, size: size as u64, align, init }))
        };
        let globals = m.globals().iter().map(declare).collect();
        ModuleScope { symbols, globals, pools: FxHashMap::default() }
    }
}
