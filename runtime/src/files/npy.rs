//! NumPy's `.npy` format: a magic string, a Python dictionary, and the elements.
//!
//! The crate `npyz` is not used, since it refuses `<f1`, which is how NumPy saves e5m2, and a huge shape overflows in it.

use super::{damaged, refuse_archives};
use crate::{Array, DType, Error};

/// NumPy's code for each type. Those of `ml_dtypes` are saved as raw data, but for e5m2, so all that is known of them
/// is their size.
const CODES: [(DType, &str); 17] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::BF16, "V2"),
    (DType::F8E5M2, "f1"),
    (DType::U8, "V1"),
    (DType::F8E4M3, "V1"),
    (DType::F8E8M0, "V1"),
];

/// Reads a `.npy` file of booleans, integers or floats. Big-endian and Fortran-order files are converted.
///
/// Raw elements of two bytes are `BF16`, which NumPy saves so. Those of one byte, such as its e4m3, are `U8`.
pub fn read_npy(file: &[u8]) -> Result<Array, Error> {
    let (header, data) = split(file)?;
    let descr = field(header, "descr")?;
    let code = descr.strip_prefix(['\'', '"']).and_then(|rest| rest.split(['\'', '"']).next());
    let code = code.ok_or_else(|| damaged("structured .npy arrays are not supported"))?;
    let dtype = CODES
        .iter()
        .find(|known| known.1 == code.trim_start_matches(['<', '>', '|', '=']))
        .map(|known| known.0)
        .ok_or_else(|| damaged(format!("the .npy element type {code:?} is not supported")))?;
    let shape = shape(field(header, "shape")?)
        .ok_or_else(|| damaged("bad .npy header: `shape` is no tuple of sizes"))?;
    let fortran_order = match field(header, "fortran_order")? {
        value if value.starts_with("True") => true,
        value if value.starts_with("False") => false,
        _ => return Err(damaged("bad .npy header: `fortran_order` is neither True nor False")),
    };
    if dtype.bytes_for(&shape).ok() != Some(data.len()) {
        return Err(damaged(format!(
            "{} bytes of data do not make {dtype} with shape {shape:?}",
            data.len()
        )));
    }
    let mut bytes = if fortran_order { to_row_major(data, &shape, dtype.size()) } else { data.to_vec() };
    if code.starts_with('>') {
        bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    Array::from_bytes(dtype, &shape, bytes)
}

/// The `.npy` file that holds `array`. bf16 and the 8-bit floats are raw elements, to be viewed as those of `ml_dtypes`.
pub fn write_npy(array: &Array) -> Vec<u8> {
    // NumPy cannot read its own code for e5m2.
    let code =
        CODES.iter().find(|known| known.0 == array.dtype() && known.1 != "f1").map_or("V1", |known| known.1);
    let shape: String = array.shape().iter().map(|extent| format!("{extent}, ")).collect();
    let mut header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64 bytes, after 12 of magic and length and a newline.
    header += &" ".repeat((header.len() + 13).next_multiple_of(64) - header.len() - 13);
    header.push('\n');
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), array.bytes()]
        .concat()
}

fn split(file: &[u8]) -> Result<(&str, &[u8]), Error> {
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]).into(), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => {
            return Err(
                refuse_archives(file).unwrap_or_else(|| damaged("not a .npy file of version 1, 2 or 3"))
            );
        }
    };
    let (header, data) =
        rest.split_at_checked(length as usize).ok_or_else(|| damaged("the .npy header is cut short"))?;
    Ok((str::from_utf8(header).map_err(|_| damaged("the .npy header is not text"))?, data))
}

/// The header from the value of `key` on.
fn field<'a>(header: &'a str, key: &str) -> Result<&'a str, Error> {
    let after_key = header.split_once(key).and_then(|(_, rest)| rest.split_once(':'));
    after_key
        .map(|(_, value)| value.trim_start())
        .ok_or_else(|| damaged(format!("bad .npy header: no `{key}`")))
}

fn shape(text: &str) -> Option<Vec<usize>> {
    let (extents, _) = text.strip_prefix('(')?.split_once(')')?;
    extents.split(',').map(str::trim).filter(|extent| !extent.is_empty()).map(|e| e.parse().ok()).collect()
}

fn to_row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let extents: Vec<usize> = shape.iter().copied().filter(|&extent| extent > 1).collect();
    let mut bytes = vec![0; data.len()];
    for (mut source, element) in data.chunks_exact(size).enumerate() {
        let mut target = 0;
        for extent in &extents {
            target = target * extent + source % extent;
            source /= extent;
        }
        bytes[target * size..][..size].copy_from_slice(element);
    }
    bytes
}
