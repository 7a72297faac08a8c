//! Elementary functions whose bits are PyTorch's.

use tegula::runtime::{Device, args};

use crate::support::kernel;

/// Random arguments, and what PyTorch 2.11 gives for them on an H100. None of these is the correctly rounded result.
const RECORDED: [(&str, [u32; 4], [u32; 4]); 4] = [
    (
        "sin",
        [0xbf33_42f9, 0xc115_f092, 0xc11f_59fa, 0x4284_0444],
        [0xbf24_f784, 0xbd5b_3727, 0x3f02_7367, 0xbd0e_dcc2],
    ),
    (
        "cos",
        [0x3f38_828b, 0x40fb_bcaf, 0x4008_0d61, 0xc284_c780],
        [0x3f40_5645, 0xbc51_b9f4, 0xbf06_e6e3, 0xbf6a_253e],
    ),
    (
        "log",
        [0x3e4a_535c, 0x3fe2_1dc0, 0x3fcd_73b7, 0x3ebf_e298],
        [0xbfcf_9060, 0x3f11_ab38, 0x3ef2_44f0, 0xbf7b_3ed8],
    ),
    (
        "log2",
        [0x3e39_2505, 0x40b3_7602, 0x411f_59fa, 0x428d_54b6],
        [0xc01d_eb60, 0x401f_33a2, 0x4054_3a78, 0x40c4_92e8],
    ),
];

on_emulator_and_gpu!(f32_functions_give_pytorchs_bits);
fn f32_functions_give_pytorchs_bits(device: &Device) {
    for (function, arguments, results) in RECORDED {
        let (tensor, tile) = ("tensor_view<4xf32, strides=[1]>", "tile<4xf32>");
        let view = format!("partition_view<tile=(4), {tensor}>");
        let text = format!(
                "entry @apply(%data: tile<ptr<f32>>) {{
                   %tensor = make_tensor_view %data, shape = [4], strides = [1] : {tensor}
                   %view = make_partition_view %tensor : {view}
                   %zero = constant <i32: 0> : tile<i32>
                   %x, %read = load_view_tko weak %view[%zero] : {view}, tile<i32> -> {tile}, token
                   %y = {function} %x : {tile}
                   %done = store_view_tko weak %y, %view[%zero] token = %read : {tile}, {view}, tile<i32> -> token
                   return
                 }}"
            );
        let data = device.tensor(&[4], &arguments.map(f32::from_bits)).unwrap();
        unsafe { kernel(device, &text).launch([1, 1, 1], &args![&data]) }.unwrap();
        assert_eq!(data.to_vec::<f32>().unwrap(), results.map(f32::from_bits), "{function} on {device}");
    }
}
