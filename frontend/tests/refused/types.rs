use tegula::frontend::prelude::*;

#[kernel]
fn wrong_types(out: &mut Out<f32, S2<4, 8>>, x: &Tensor<f32, 2>, n: Scalar<i32>) {
    let tile = x.load_like(out);
    let _ = tile + tile.cast::<f64>();
    let _ = tile + tile.transpose();
    let _ = n.exp();
    let _ = mma(tile, tile, tile);
    let _ = tile.sum::<2>();
    let _ = x.tiles(S1::<4>);
    if tile.gt(0) {}
    out.store(tile.cast::<bf16>());
}

fn main() {}
