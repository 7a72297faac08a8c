//! What the builder's tokens leave the back end.

use tegula::ir::ScalarType::{F16, F32, I32};
use tegula::ir::{Assumption, Builder, Diagnostic, Element, Value};
use tegula::runtime::{Arch, Compiled, Options};

const SIZE: i64 = 1024;

/// The PTX of a matmul built with default settings. A persistent one stores inside a loop over tiles.
fn matmul(arch: Arch, is_persistent: bool) -> Result<String, Box<dyn std::error::Error>> {
    let mut b = Builder::new();
    let [halves, floats] = [F16, F32].map(Element::pointer);
    b.kernel("matmul", [halves, halves, floats, I32.into()], |b, [lhs, rhs, out, steps]| {
        if is_persistent {
            b.read_only(lhs)?;
            b.read_only(rhs)?;
        }
        let mut tiles = |data, tile: [usize; 2]| {
            let aligned = b.assume(data, Assumption::div_by(16))?;
            let tensor = b.make_tensor_view(aligned, [SIZE, SIZE], [SIZE, 1])?;
            b.make_partition_view(tensor, &tile)
        };
        let (lhs, rhs, out) = (tiles(lhs, [128, 64])?, tiles(rhs, [64, 128])?, tiles(out, [128, 128])?);
        let ([i, j, _], zero, one) = (b.get_tile_block_id()?, b.scalar(0)?, b.scalar(1)?);
        let tile = |b: &mut Builder, i: Value| -> Result<[Value; 0], Diagnostic> {
            let acc = b.splat(&[128, 128], 0f32)?;
            let [acc] = b.for_loop(zero, steps, one, [acc], |b, k, [acc]| {
                let (lhs, rhs) = (b.load_view(lhs, &[i, k])?, b.load_view(rhs, &[k, j])?);
                Ok([b.mmaf(lhs, rhs, acc)?])
            })?;
            b.store_view(acc, out, &[i, j]).map(|_| [])
        };
        if !is_persistent {
            return tile(b, i).map(drop);
        }
        let (rows, blocks) = (b.scalar(SIZE as i32 / 128)?, b.get_num_tile_blocks()?[0]);
        b.for_loop(i, rows, blocks, [], |b, i, []| tile(b, i)).map(drop)
    })?;
    Ok(Compiled::new(&b.finish()?, &Options::new(arch))?.ptx().to_owned())
}

#[test]
fn a_matmul_keeps_its_pipeline() {
    for is_persistent in [false, true] {
        for (arch, copy) in [(Arch::Sm90, "cp.async.bulk.tensor.2d.shared"), (Arch::Sm80, "cp.async.cg")] {
            let copies = matmul(arch, is_persistent).unwrap().matches(copy).count();
            assert!(copies >= 2, "{copies} of `{copy}` on {arch}; persistent: {is_persistent}");
        }
    }
}
