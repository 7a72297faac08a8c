//! The multimem ops, on the one copy that the emulator has.

use tegula_ir::{Builder, Element, MemoryOrder, MemoryScope, Number, Padding, PointerKind, PointerType};
use tegula_ir::{Reduction, ScalarType, Tiling, Verified};
use tegula_passes::target::Arch;
use tegula_ptx::{Options, compile};

use crate::support::*;

/// Of five elements: `y[1..4] = x[0..3]`, then combines 2 into those of `x`.
fn module(ty: ScalarType, load: Reduction, combine: Reduction) -> Verified {
    let pointer = Element::Pointer(PointerType::new(ty, Some(PointerKind::Multicast)));
    let mut b = Builder::new();
    b.kernel("multimem", [pointer; 2], |b, [x, y]| {
        let (zero, one) = (b.scalar(0)?, b.scalar(1)?);
        let y = b.offset(y, one)?;
        let (x, y) = (b.make_tensor_view(x, [3], [1])?, b.make_tensor_view(y, [3], [1])?);
        let padded = b.make_tiled_view(x, &[4], Tiling::Partition, Some(Padding::Zero), None)?;
        let (x, y) = (b.make_partition_view(x, &[4])?, b.make_partition_view(y, &[4])?);
        let tile = b.with(MemoryOrder::Acquire).with(MemoryScope::System).multimem_load_reduce_view(
            padded,
            &[zero],
            load,
        )?;
        b.multimem_store_view(tile, y, &[zero])?;
        let twos = b.splat(&[4], Number::from_f64(ty, 2.0))?;
        b.multimem_reduce_view(x, &[zero], combine, twos).map(drop)
    })
    .unwrap();
    b.finish().unwrap()
}

#[test]
fn each_type_is_loaded_stored_and_combined_without_touching_its_neighbours() {
    use {Reduction::*, ScalarType::*};
    for (ty, load, combine, combined) in [
        (F16, Max, Add, [3., 4., 5.]),
        (BF16, Add, Add, [3., 4., 5.]),
        (F32, Add, Add, [3., 4., 5.]),
        (F64, Add, Add, [3., 4., 5.]),
        (I32, UMin, Xor, [3., 0., 1.]),
        (I64, And, Max, [2., 2., 3.]),
    ] {
        let bytes = |values: &[f64]| -> Vec<u8> {
            values
                .iter()
                .flat_map(|&value| {
                    Number::from_f64(ty, value).bits.to_le_bytes().into_iter().take(ty.bytes())
                })
                .collect()
        };
        let program = compile(&module(ty, load, combine), &Options::new(Arch::Sm90)).unwrap();
        assemble(&program);
        assert_eq!(program.ptx().contains(".add.acc::f32.bf16x2"), ty == BF16);
        let mut buffers = [bytes(&[1., 2., 3., -0., 5.]), bytes(&[9.; 5])];
        run(&program, 1, &mut buffers).unwrap();
        assert_eq!(
            buffers,
            [bytes(&[&combined[..], &[-0., 5.]].concat()), bytes(&[9., 1., 2., 3., 9.])],
            "{ty}"
        );
    }
    let refusal = compile(&module(F32, Add, Add), &Options::new(Arch::Sm89)).unwrap_err();
    assert!(refusal.message().contains("need sm_90"), "{refusal}");
}
