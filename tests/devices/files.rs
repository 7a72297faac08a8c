//! `.safetensors` and `.npy`.

use std::collections::BTreeMap;

use tegula::runtime::{Array, DType, read_npy, read_safetensors, write_safetensors};

use crate::support::assert_says;

pub fn npy(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn mixed() -> BTreeMap<String, Array> {
    let array = |dtype, shape: &[usize]| Array::from_fn(dtype, shape, |i| i as f64).unwrap();
    let tensors = [
        ("a \"b\"", array(DType::F8E4M3, &[3])),
        ("c", array(DType::F64, &[])),
        ("d", array(DType::Bool, &[2, 0])),
    ];
    tensors.map(|(name, array)| (name.to_owned(), array)).into()
}

#[test]
fn safetensors_round_trip() {
    assert_eq!(read_safetensors(&write_safetensors(&mixed()).unwrap()).unwrap(), mixed());
}

#[test]
fn safetensors_that_could_not_be_read_back_are_not_written() {
    let named =
        |name: &str| write_safetensors(&[(name.to_owned(), mixed()["c"].clone())].into()).unwrap_err();
    assert_says(named("__metadata__"), &["can be named"]);
    assert_says(named(&"x".repeat(1 << 24)), &["header would be over"]);
}

#[test]
fn safetensors_cannot_claim_more_bytes_than_the_file_has() {
    let entry = r#"{"dtype":"U8","shape":[4],"data_offsets":[0,4]}"#;
    let header = format!(r#"{{"a":{entry},"b":{entry}}}"#);
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 4]].concat();
    assert_says(read_safetensors(&file).unwrap_err(), &["\"b\"", "overlaps"]);
}

#[test]
fn npy_in_fortran_order_or_big_endian_is_converted() {
    let want = Array::from_slice(&[2, 3], &[1i16, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!(read_npy(&npy("'<i2'", "False", "(2, 3)", want.bytes())).unwrap(), want);
    assert_eq!(
        read_npy(&npy("'>i2'", "True", "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6])).unwrap(),
        want
    );
    assert_eq!(read_npy(&npy("'|b1'", "False", "()", &[1])).unwrap().to_vec::<bool>().unwrap(), [true]);
}

#[test]
fn other_npy_files_are_refused_by_name() {
    assert_says(
        read_npy(&npy("'<c8'", "False", "(1,)", &[0; 8])).unwrap_err(),
        &["\"<c8\" is not supported"],
    );
    assert_says(read_npy(&npy("[('x', '<f4')]", "False", "(1,)", &[0; 4])).unwrap_err(), &["structured"]);
    assert_says(
        read_npy(&npy("'<f4'", "False", "(99999999999, 99999999999)", &[])).unwrap_err(),
        &["0 bytes of data"],
    );
}

#[test]
fn every_truncation_is_an_error_and_no_changed_byte_panics() {
    let readers: [fn(&[u8]) -> bool; 2] =
        [|file| read_safetensors(file).is_ok(), |file| read_npy(file).is_ok()];
    for (file, reads) in
        [write_safetensors(&mixed()).unwrap(), npy("'>i2'", "True", "(2, 3)", &[7; 12])].iter().zip(readers)
    {
        for at in 0..file.len() {
            assert!(!reads(&file[..at]));
            for byte in 0..=255 {
                reads(&[&file[..at], &[byte], &file[at + 1..]].concat());
            }
        }
    }
}
