//! `.safetensors` and `.npy`.

use std::collections::BTreeMap;

use tegula::runtime::{Array, DType, TensorFile, read_npy, read_safetensors, write_npy, write_safetensors};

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
    assert_says(named(&"x".repeat(tegula::ir::limits::MAX_TENSOR_HEADER_BYTES)), &["header too large"]);
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn a_large_header_is_read() {
    let header = format!(r#"{{"__metadata__":{{"notes":"{}"}}}}"#, "x".repeat(20 << 20));
    assert_eq!(TensorFile::read(&safetensors(&header, &[])).unwrap().metadata["notes"].len(), 20 << 20);
}

#[test]
fn npy_round_trips_and_takes_what_numpy_makes_of_narrow_floats() {
    for shape in [&[][..], &[3], &[2, 0], &[1, 2, 3]] {
        for dtype in [DType::Bool, DType::U8, DType::I64, DType::BF16, DType::F32] {
            let array = Array::from_fn(dtype, shape, |at| at as f64).unwrap();
            let file = write_npy(&array);
            assert_eq!(((file.len() - array.bytes().len()) % 64, read_npy(&file).unwrap()), (0, array));
        }
    }
    let read = |descr, data: &[u8]| read_npy(&npy(descr, "False", "(1,)", data)).unwrap();
    assert_eq!(
        (read("'<V2'", &[0x40, 0x40]).to_f64(), read("'<f1'", &[0x42]).to_f64()),
        (vec![3.0], vec![3.0])
    );
    assert_eq!(read("'<V1'", &[7]).to_vec::<u8>().unwrap(), [7]);
}

#[test]
fn archives_are_refused_by_name() {
    for (file, names) in
        [(&b"PK\x03\x04 and more"[..], &[".npz", ".pt"][..]), (b"\x80\x02\x8a\x0a and more", &["pickle"])]
    {
        assert_says(read_npy(file).unwrap_err(), names);
        assert_says(read_safetensors(file).unwrap_err(), names);
    }
}

#[test]
fn safetensors_cannot_claim_more_bytes_than_the_file_has() {
    let entry = r#"{"dtype":"U8","shape":[4],"data_offsets":[0,4]}"#;
    let header = format!(r#"{{"a":{entry},"b":{entry}}}"#);
    assert_says(read_safetensors(&safetensors(&header, &[0; 4])).unwrap_err(), &["invalid offset"]);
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
