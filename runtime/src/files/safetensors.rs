//! The `.safetensors` format: a length, a JSON header, and the tensors' bytes.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use tegula_ir::limits::MAX_TENSOR_HEADER_BYTES;

use super::damaged;
use crate::{Array, DType, Error};

const METADATA: &str = "__metadata__";

fn type_name(dtype: DType) -> String {
    dtype.to_string().to_uppercase().replace("F8E", "F8_E")
}

/// Reads every tensor of a `.safetensors` file.
pub fn read_safetensors(file: &[u8]) -> Result<BTreeMap<String, Array>, Error> {
    let (length, rest) =
        file.split_first_chunk().ok_or_else(|| damaged("the file is too short to be .safetensors"))?;
    let length = u64::from_le_bytes(*length);
    let (header, data) = usize::try_from(length)
        .ok()
        .filter(|&length| length <= MAX_TENSOR_HEADER_BYTES)
        .and_then(|length| rest.split_at_checked(length))
        .ok_or_else(|| {
            damaged(format!("not .safetensors, or cut short: it claims a header of {length} bytes"))
        })?;
    let mut header: Map<String, Value> = serde_json::from_slice(header)
        .map_err(|error| damaged(format!("bad .safetensors header: {error}")))?;
    header.remove(METADATA);
    let mut unclaimed = data.len();
    let mut tensors = BTreeMap::new();
    for (name, entry) in header {
        let array = read_tensor(&entry, data, &mut unclaimed);
        let array = array.map_err(|error| damaged(format!("tensor {name:?}: {error}")))?;
        tensors.insert(name, array);
    }
    Ok(tensors)
}

fn read_tensor(entry: &Value, data: &[u8], unclaimed: &mut usize) -> Result<Array, Error> {
    let numbers = |key: &str| {
        let number = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let list = entry[key].as_array().and_then(|list| list.iter().map(number).collect::<Option<Vec<_>>>());
        list.ok_or_else(|| damaged(format!("`{key}` is not a list of sizes")))
    };
    let dtype = DType::ALL
        .into_iter()
        .find(|&dtype| entry["dtype"] == type_name(dtype))
        .ok_or_else(|| damaged(format!("element type {} is not supported", entry["dtype"])))?;
    let bytes = match numbers("data_offsets")?[..] {
        [start, end] => data.get(start..end),
        _ => None,
    };
    let bytes =
        bytes.ok_or_else(|| damaged(format!("its data lies outside the file's {} bytes", data.len())))?;
    // Otherwise a small file could claim the same bytes without end.
    *unclaimed = unclaimed.checked_sub(bytes.len()).ok_or_else(|| damaged("its data overlaps another's"))?;
    Array::from_bytes(dtype, &numbers("shape")?, bytes.to_vec())
}

/// The `.safetensors` file that holds `tensors`. One that [`read_safetensors`] would not read whole is refused.
pub fn write_safetensors(tensors: &BTreeMap<String, Array>) -> Result<Vec<u8>, Error> {
    if tensors.contains_key(METADATA) {
        return Err(damaged(format!("no tensor of a .safetensors file can be named {METADATA:?}")));
    }
    // The format allows no gaps, so the widest elements go first to keep every tensor aligned.
    let mut ordered: Vec<_> = tensors.iter().collect();
    ordered.sort_by_key(|(_, array)| std::cmp::Reverse(array.dtype().size()));
    let (mut header, mut end) = (Map::new(), 0);
    for &(name, array) in &ordered {
        let offsets = [end, end + array.bytes().len()];
        let entry =
            json!({"dtype": type_name(array.dtype()), "shape": array.shape(), "data_offsets": offsets});
        header.insert(name.clone(), entry);
        end = offsets[1];
    }
    let mut header = Value::Object(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() > MAX_TENSOR_HEADER_BYTES {
        return Err(damaged(format!(
            "the .safetensors header would be over {MAX_TENSOR_HEADER_BYTES} bytes"
        )));
    }
    let mut file = Vec::with_capacity(8 + header.len() + end);
    file.extend((header.len() as u64).to_le_bytes());
    file.extend(header);
    ordered.iter().for_each(|(_, array)| file.extend(array.bytes()));
    Ok(file)
}
