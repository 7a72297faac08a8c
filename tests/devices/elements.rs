//! Host elements, and conversions on the host and on the device.

use tegula::runtime::half::{bf16, f16};
use tegula::runtime::{Arch, Array, DType, Device, HostElement, Jit};

use crate::support::{assert_says, host_devices};

const TYPES: [DType; 16] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3, F8E5M2, F8E8M0]
};

#[test]
fn halves_and_types_of_one_s_own_are_elements() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Wide(u64);
    impl HostElement for Wide {
        const DTYPE: DType = DType::BF16;
        fn to_raw(self) -> u64 {
            self.0
        }
        fn from_raw(bits: u64) -> Wide {
            Wide(bits)
        }
    }
    for device in host_devices() {
        let x = device.tensor(&[3], &[1.0, -2.0, 0.5].map(bf16::from_f32)).unwrap();
        x.write(2, &[Wide(0x4040)]).unwrap();
        assert_eq!(x.to_vec::<Wide>().unwrap(), [0x3f80, 0xc000, 0x4040].map(Wide));
        let mut last = [bf16::ZERO; 2];
        x.read(1, &mut last).unwrap();
        assert_eq!(last.map(bf16::to_f32), [-2.0, 3.0]);
        assert_says(x.read(2, &mut last).unwrap_err(), &["lie outside"]);
        assert_says(x.to_vec::<f16>().unwrap_err(), &["holds bf16, not f16"]);
        assert_says(device.pinned::<Wide>(1).unwrap_err(), &["pinned memory holds"]);
    }
}

#[test]
fn the_host_saturates_as_kernels_do() {
    let values = [1e6, f64::NEG_INFINITY, 465.0, 3.9];
    let convert = |dtype| Array::from_fn(dtype, &[4], |at| values[at]).unwrap().to_f64();
    assert_eq!(convert(DType::F8E4M3), [448.0, -448.0, 448.0, 4.0]);
    assert_eq!(convert(DType::F8E5M2), [57344.0, -57344.0, 448.0, 4.0]);
    assert_eq!(convert(DType::F16), [f64::INFINITY, f64::NEG_INFINITY, 465.0, 3.900390625]);
}

/// Casting `f64` to each float type must give what the host does, and every pair of types must keep what both hold.
fn casts_agree_with_the_host(device: &Device, pairs: impl Iterator<Item = (DType, DType)>) {
    let jit = Jit::new(device).with_disk_cache(None);
    let edges = [0.3, -0.0, 1e-9, 3.9, 465.0, 6e4, -1e6, 1e300, f64::INFINITY, f64::NEG_INFINITY];
    let wide = device.tensor(&[edges.len()], &edges).unwrap();
    for dtype in TYPES.into_iter().filter(|dtype| dtype.is_float()) {
        let on_host = Array::from_fn(dtype, &[edges.len()], |at| edges[at]).unwrap();
        assert_eq!(jit.cast(&wide, dtype).unwrap().download().unwrap(), on_host, "{dtype}");
    }
    assert_eq!(jit.cast(&wide, DType::I8).unwrap().to_vec::<i8>().unwrap(), edges.map(|x| x as i8));
    assert_eq!(jit.cast(&wide, DType::U32).unwrap().to_vec::<u32>().unwrap(), edges.map(|x| x as u32));
    for (from, to) in pairs {
        let has_bool = from == DType::Bool || to == DType::Bool;
        let powers = |dtype| {
            Array::from_fn(dtype, &[3, 700], |at| if has_bool { 1.0 } else { f64::from(1 << (at % 7)) })
                .unwrap()
        };
        let cast = jit
            .cast(&device.upload(&powers(from)).unwrap(), to)
            .unwrap_or_else(|error| panic!("{from} to {to}: {error}"));
        assert!(cast.download().unwrap() == powers(to), "{from} to {to}");
    }
    assert_eq!(jit.cast(&device.zeros(DType::F32, &[0]).unwrap(), DType::F16).unwrap().shape(), [0]);
}

fn pairs() -> impl Iterator<Item = (DType, DType)> {
    TYPES.into_iter().flat_map(|from| TYPES.map(|to| (from, to)))
}

#[test]
fn tensors_are_cast_on_their_device() {
    casts_agree_with_the_host(&Device::cpu_checked(), pairs());
    casts_agree_with_the_host(&Device::emu(Arch::Sm90), pairs().step_by(7));
}

#[test]
#[ignore = "needs a GPU"]
fn tensors_are_cast_on_the_gpu() {
    casts_agree_with_the_host(&Device::cuda(0).unwrap(), pairs().step_by(7));
}
