//! NumPy's `.npy` format: a magic string, a Python dictionary, and the elements.

use super::damaged;
use crate::{Array, DType, Error};

/// Reads a `.npy` file of booleans, integers or floats. Big-endian and Fortran-order files are converted.
pub fn read_npy(file: &[u8]) -> Result<Array, Error> {
    let (header, data) = split(file)?;
    let descr = field(header, "descr")?;
    let code = descr.strip_prefix(['\'', '"']).and_then(|rest| rest.split(['\'', '"']).next());
    let code = code.ok_or_else(|| damaged("structured .npy arrays are not supported"))?;
    let dtype = element_type(code.trim_start_matches(['<', '>', '|', '=']))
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

fn split(file: &[u8]) -> Result<(&str, &[u8]), Error> {
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]).into(), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return Err(damaged("not a .npy file of version 1, 2 or 3")),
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

fn element_type(code: &str) -> Option<DType> {
    Some(match code {
        "b1" => DType::Bool,
        "i1" => DType::I8,
        "i2" => DType::I16,
        "i4" => DType::I32,
        "i8" => DType::I64,
        "u1" => DType::U8,
        "u2" => DType::U16,
        "u4" => DType::U32,
        "u8" => DType::U64,
        "f2" => DType::F16,
        "f4" => DType::F32,
        "f8" => DType::F64,
        _ => return None,
    })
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
