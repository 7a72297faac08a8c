//! Tiles that reach past the last row of their tensor, whose padding a producer leaves in its stages.

use tegula::ptx::{Arch, Convention, Options, Overrides, explain};
use tegula::runtime::{Array, DType, Device, args};

use crate::matrices::matmul_text;
use crate::support::{assert_says, module};

const SIZE: usize = 320;

/// A product whose A has only `height` rows, so that the other rows of the result show its padding. One block makes every
/// band of the result, and leaves the rows of one in the stages for the next.
fn low_matmul(height: &str) -> String {
    matmul_text(64, 64, 64)
        .replace("%size: tile<i32>)", "%size: tile<i32>, %given: tile<i32>)")
        .replace("%n = assume", "%block, %y, %z = get_tile_block_id : tile<i32>\n%n = assume")
        .replace("%a_base = ", &format!("%height = {height} : tile<i32>\n%a_base = "))
        .replace("%a_base, shape = [%n,", "%a_base, shape = [%height,")
        .replace("), tensor_view", "), padding_value = zero, tensor_view")
        .replace("%total = for", "for %band in (%zero to %steps, step %one) : tile<i32> {\n%total = for")
        .replace("[%i, ", "[%band, ")
        .replace("return", "continue\n}\nreturn")
}

fn product(device: &Device, options: &Options, text: &str, heights: &[u32]) -> Vec<Vec<f32>> {
    let kernel = device.load(&module(text), options).unwrap().only_kernel().unwrap();
    let [a, b] = [101, 67].map(|period| {
        let numbers = Array::from_fn(DType::F16, &[SIZE, SIZE], |at| (at % period % 5 + 1) as f64);
        device.upload(&numbers.unwrap()).unwrap()
    });
    let launch = |&height: &u32| {
        let c = device.full(DType::F32, &[SIZE, SIZE], -1).unwrap();
        unsafe { kernel.launch([1, 1, 1], &args![&a, &b, &c, SIZE, height]) }.unwrap();
        c.to_vec().unwrap()
    };
    heights.iter().map(launch).collect()
}

fn assert_right(device: &Device, text: &str, how: &str) {
    // Either side of where a short map is worth using, whole boxes, and none.
    let heights = [1, 64 + 13, 64 + 47, 64 + 48, 128, 0];
    let expected = product(&Device::cpu(), &Options::new(Arch::Sm90), text, &heights);
    for convention in [Convention::Tile, Convention::Native] {
        let overrides = Overrides::default().with_stages(3);
        let options = Options::new(Arch::Sm90).with_overrides(overrides).with_convention(convention);
        assert_says(&explain(&module(text), &options).unwrap()[0], &[how]);
        assert!(product(device, &options, text, &heights) == expected, "{convention}, on {device}");
    }
}

on_emulator_and_gpu!(rows_outside_a_tensor_stay_zero);
fn rows_outside_a_tensor_stay_zero(device: &Device) {
    assert_right(device, &low_matmul("assume bounded<0, ?>, %given"), "swizzle, padded once for each stage");
    // An extent that may be beyond TMA's reach.
    assert_right(device, &low_matmul("assume div_by<1>, %given"), "swizzle, padded once for each stage");
}

on_emulator_and_gpu!(rows_outside_a_slice_stay_zero);
fn rows_outside_a_slice_stay_zero(device: &Device) {
    // The last trip's box is past the last column, and so goes to the stand-in.
    let text = low_matmul("addi %given, %block")
        .replace("%total = for", "%more = addi %steps, %one : tile<i32>\n%total = for")
        .replace("%k in (%zero to %steps", "%k in (%zero to %more");
    assert_right(device, &text, "that the producer builds, padded once for each stage");
}

#[test]
fn tiles_whose_rows_change_are_always_padded() {
    let text = low_matmul("assume bounded<0, ?>, %given").replace("%a[%band, %k]", "%a[%k, %band]");
    let explained = explain(&module(&text), &Options::new(Arch::Sm90)).unwrap()[0].to_string();
    assert!(explained.contains("by TMA") && !explained.contains("padded once"), "{explained}");
}
