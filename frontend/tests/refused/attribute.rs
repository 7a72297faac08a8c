use tegula::frontend::kernel;

#[kernel(unchecked_accesses)]
fn safe() {}

#[kernel(hints(default(ocupancy = 2)))]
fn misspelt() {}

#[kernel]
fn gives() -> i32 {
    1
}

#[kernel]
fn writes_an_input(x: &mut Tensor<f32, 1>) {}

fn main() {}
