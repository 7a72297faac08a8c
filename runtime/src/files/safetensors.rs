//! The `.safetensors` format.

use std::collections::BTreeMap;

use safetensors::tensor::{Dtype, SafeTensors, TensorView};

use super::{damaged, refuse_archives};
use crate::{Array, DType, Error};

/// What a `.safetensors` file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TensorFile {
    /// Its tensors. One of a type that [`DType`] lacks, such as `F4` or `C64`, is here as a row of `U8` bytes.
    pub tensors: BTreeMap<String, Array>,
    /// Its `__metadata__`.
    pub metadata: BTreeMap<String, String>,
    /// The type and shape of each tensor that is held as bytes, with which it is written again.
    foreign: BTreeMap<String, (Dtype, Vec<usize>)>,
}

fn stored_type(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::F8E4M3 => Dtype::F8_E4M3,
        DType::F8E5M2 => Dtype::F8_E5M2,
        DType::F8E8M0 => Dtype::F8_E8M0,
    }
}

impl TensorFile {
    /// Reads a `.safetensors` file.
    pub fn read(file: &[u8]) -> Result<TensorFile, Error> {
        let (header_size, header) = SafeTensors::read_metadata(file).map_err(|error| {
            refuse_archives(file).unwrap_or_else(|| damaged(format!("not .safetensors, or damaged: {error}")))
        })?;
        let (data, metadata) =
            (&file[8 + header_size..], header.metadata().clone().into_iter().flatten().collect());
        let mut read = TensorFile { metadata, ..TensorFile::default() };
        for (name, info) in header.tensors() {
            let bytes = data[info.data_offsets.0..info.data_offsets.1].to_vec();
            let array = match DType::ALL.into_iter().find(|&dtype| stored_type(dtype) == info.dtype) {
                Some(dtype) => Array::from_bytes(dtype, &info.shape, bytes),
                None => {
                    read.foreign.insert(name.clone(), (info.dtype, info.shape.clone()));
                    Array::from_bytes(DType::U8, &[bytes.len()], bytes)
                }
            };
            let array = array.map_err(|error| damaged(format!("tensor {name:?}: {error}")))?;
            read.tensors.insert(name, array);
        }
        Ok(read)
    }

    /// The file's own name for the type of a tensor that is held as bytes.
    pub fn foreign_type(&self, tensor: &str) -> Option<String> {
        self.foreign.get(tensor).map(|(dtype, _)| dtype.to_string())
    }

    /// Takes in another file's tensors, none of whose names may be here yet, and its metadata, which wins.
    pub fn merge(&mut self, other: TensorFile) -> Result<(), Error> {
        if let Some(name) = other.tensors.keys().find(|name| self.tensors.contains_key(*name)) {
            return Err(damaged(format!("a tensor named {name:?} is given twice")));
        }
        self.tensors.extend(other.tensors);
        self.metadata.extend(other.metadata);
        self.foreign.extend(other.foreign);
        Ok(())
    }

    /// It, as a `.safetensors` file. One that could not be read back is refused.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.serialize(&self.tensors)
    }

    fn serialize(&self, tensors: &BTreeMap<String, Array>) -> Result<Vec<u8>, Error> {
        if tensors.contains_key("__metadata__") {
            return Err(damaged("no tensor of a .safetensors file can be named \"__metadata__\""));
        }
        let views = tensors.iter().map(|(name, array)| {
            let foreign = self.foreign.get(name).filter(|_| array.dtype() == DType::U8).cloned();
            let (dtype, shape) =
                foreign.unwrap_or_else(|| (stored_type(array.dtype()), array.shape().to_vec()));
            Ok((name, TensorView::new(dtype, shape, array.bytes())?))
        });
        let metadata = (!self.metadata.is_empty()).then(|| self.metadata.clone().into_iter().collect());
        let file =
            views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, metadata));
        file.map_err(|error| damaged(format!("cannot make a .safetensors file: {error}")))
    }
}

/// The [tensors](TensorFile::tensors) of a `.safetensors` file.
pub fn read_safetensors(file: &[u8]) -> Result<BTreeMap<String, Array>, Error> {
    Ok(TensorFile::read(file)?.tensors)
}

/// The `.safetensors` file that holds `tensors`. One that [`read_safetensors`] would not read whole is refused.
pub fn write_safetensors(tensors: &BTreeMap<String, Array>) -> Result<Vec<u8>, Error> {
    TensorFile::default().serialize(tensors)
}
