use tegula::frontend::prelude::*;

#[kernel]
fn copy(out: &mut Out<f32, S1<4>>, x: &Tensor<f32, 1>) {
    out.store(x.load_like(out));
}

#[kernel]
fn every_block_writes_tile_zero(out: &mut TensorMut<f32, 1>) {
    out.tiles_mut(S1::<4>).store([0], Tile::zeros());
}

fn overlapping(tensor: &mut tegula::runtime::Tensor) {
    let _ = copy(partition(&mut *tensor, S1), &*tensor);
}

fn main() {}
