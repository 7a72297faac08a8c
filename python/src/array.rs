//! Other libraries' arrays, read in place. `tegula._arrays` knows how to ask each library for one.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;
use smallvec::SmallVec;
use tegula::runtime::DType;

use crate::error::{Result, wrong_argument};

/// Each type's name in NumPy and in cuTile, and its `DLDataTypeCode`.
const DTYPES: [(DType, &str, u8); 16] = [
    (DType::I8, "int8", 0),
    (DType::I16, "int16", 0),
    (DType::I32, "int32", 0),
    (DType::I64, "int64", 0),
    (DType::U8, "uint8", 1),
    (DType::U16, "uint16", 1),
    (DType::U32, "uint32", 1),
    (DType::U64, "uint64", 1),
    (DType::F16, "float16", 2),
    (DType::F32, "float32", 2),
    (DType::F64, "float64", 2),
    (DType::BF16, "bfloat16", 4),
    (DType::Bool, "bool", 6),
    (DType::F8E4M3, "float8_e4m3fn", 10),
    (DType::F8E5M2, "float8_e5m2", 12),
    (DType::F8E8M0, "float8_e8m0fnu", 14),
];

pub fn dtype_name(dtype: DType) -> &'static str {
    DTYPES.iter().find(|known| known.0 == dtype).map_or("unknown", |known| known.1)
}

/// DLPack's `DLTensor`, with which a `DLManagedTensor` starts.
#[repr(C)]
struct DlTensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// DLPack's `DLManagedTensorVersioned`.
#[repr(C)]
struct DlVersioned {
    version: [u32; 2],
    manager: [*mut c_void; 2],
    flags: u64,
    tensor: DlTensor,
}

/// DLPack's `DLPackExchangeAPI`, as far as it is used: C functions that a library offers in place of `__dlpack__`.
#[repr(C)]
struct DlExchange {
    version: [u32; 2],
    unused: [*const c_void; 4],
    /// Describes a tensor without copying or keeping anything. It gives 0, or raises.
    view: Option<unsafe extern "C" fn(*mut pyo3::ffi::PyObject, *mut DlTensor) -> c_int>,
}

const DL_CPU: i32 = 1;
const DL_CUDA: i32 = 2;
const DL_CUDA_HOST: i32 = 3;
const DL_CUDA_MANAGED: i32 = 13;
const DL_READ_ONLY: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Host,
    /// With its number, if the array says.
    Gpu(Option<usize>),
    /// Pinned or managed memory, which both can reach.
    Shared,
}

pub type Extents = SmallVec<[i64; 4]>;

pub struct Array {
    /// Of the first element.
    pub address: u64,
    pub dtype: DType,
    pub shape: Extents,
    /// In elements.
    pub strides: Extents,
    pub memory: Memory,
    pub writable: bool,
    _owner: Py<PyAny>,
}

/// A `tegula._arrays.Description`.
#[derive(FromPyObject)]
struct Description {
    address: u64,
    dtype: String,
    shape: Vec<i64>,
    byte_strides: Option<Vec<i64>>,
    on_gpu: bool,
    writable: bool,
}

fn row_major(shape: &[i64]) -> Extents {
    (1..=shape.len())
        .map(|inner| shape[inner..].iter().fold(1i64, |size, &n| size.saturating_mul(n)))
        .collect()
}

impl Array {
    /// `None` if `object` is no array. Work on a GPU array that its library has queued is put before `stream`'s.
    pub fn of(object: &Bound<'_, PyAny>, stream: Option<usize>) -> Result<Option<Array>> {
        if let Some(array) = Array::exchanged(object)? {
            return Ok(Some(array));
        }
        static EXPORTER_FOR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let exporter = EXPORTER_FOR.import(object.py(), "tegula._arrays", "exporter_for")?;
        let exported = exporter.call1((object.get_type(),))?.call1((object, stream))?;
        match exported.cast::<PyCapsule>() {
            Ok(capsule) => Array::of_dlpack(capsule).map(Some),
            Err(_) if exported.is_none() => Ok(None),
            Err(_) => Array::described(&exported).map(Some),
        }
    }

    /// The fastest way, if the object's library has it.
    fn exchanged(object: &Bound<'_, PyAny>) -> Result<Option<Array>> {
        static EXCHANGE_FOR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let found = EXCHANGE_FOR
            .import(object.py(), "tegula._arrays", "exchange_for")?
            .call1((object.get_type(),))?;
        let Ok(capsule) = found.cast::<PyCapsule>() else { return Ok(None) };
        let exchange = capsule.pointer_checked(Some(c"dlpack_exchange_api"))?.cast::<DlExchange>().as_ptr();
        // SAFETY: DLPack fixes what a capsule of that name points at: in every version, the version comes first.
        let Some(view) = (unsafe { if (*exchange).version[0] == 1 { (*exchange).view } else { None } })
        else {
            return Ok(None);
        };
        let mut tensor = MaybeUninit::uninit();
        // SAFETY: the object is of the type that offers the function. The description holds until Python code next runs.
        unsafe {
            if view(object.as_ptr(), tensor.as_mut_ptr()) != 0 {
                // The other way says what is wrong without a trace of C++.
                drop(PyErr::take(object.py()));
                return Ok(None);
            }
            Array::of_tensor(tensor.assume_init_ref(), 0, object).map(Some)
        }
    }

    /// The capsule is not consumed, so it frees the tensor when this array lets go of it.
    fn of_dlpack(capsule: &Bound<'_, PyCapsule>) -> Result<Array> {
        // SAFETY: DLPack fixes what a capsule of each name points at, and that lives as long as the capsule.
        let (tensor, flags) = unsafe {
            if capsule.is_valid_checked(Some(c"dltensor")) {
                (capsule.pointer_checked(Some(c"dltensor"))?.cast::<DlTensor>().as_ref(), 0)
            } else {
                let versioned =
                    capsule.pointer_checked(Some(c"dltensor_versioned"))?.cast::<DlVersioned>().as_ref();
                if versioned.version[0] != 1 {
                    return Err(wrong_argument(format_args!(
                        "DLPack {} is not supported",
                        versioned.version[0]
                    )));
                }
                (&versioned.tensor, versioned.flags)
            }
        };
        // SAFETY: as above.
        unsafe { Array::of_tensor(tensor, flags, capsule) }
    }

    /// # Safety
    /// `tensor` must be as DLPack says, and `owner` keep its elements alive.
    unsafe fn of_tensor(tensor: &DlTensor, flags: u64, owner: &Bound<'_, PyAny>) -> Result<Array> {
        let DlTensor { code, bits, lanes, .. } = *tensor;
        let dtype =
            DTYPES.iter().find(|known| known.2 == code && (known.0.size() * 8, 1) == (bits.into(), lanes));
        let dtype = dtype.ok_or_else(|| {
            wrong_argument(format_args!(
                "the array's type ({lanes} x {bits} bits, DLPack code {code}) is not supported: view packed types as uint8"
            ))
        })?;
        let memory = match tensor.device_type {
            DL_CPU => Memory::Host,
            DL_CUDA => Memory::Gpu(usize::try_from(tensor.device_id).ok()),
            DL_CUDA_HOST | DL_CUDA_MANAGED => Memory::Shared,
            other => {
                return Err(wrong_argument(format_args!(
                    "the array's device (DLPack type {other}) is not supported"
                )));
            }
        };
        let extents = |first: *const i64| {
            // SAFETY: each list that is there has a number for each dimension.
            (!first.is_null()).then(|| {
                Extents::from_slice(unsafe { std::slice::from_raw_parts(first, tensor.rank as usize) })
            })
        };
        let shape = extents(tensor.shape).unwrap_or_default();
        Ok(Array {
            address: tensor.data as u64 + tensor.byte_offset,
            dtype: dtype.0,
            strides: extents(tensor.strides).unwrap_or_else(|| row_major(&shape)),
            shape,
            memory,
            writable: flags & DL_READ_ONLY == 0,
            _owner: owner.clone().unbind(),
        })
    }

    fn described(description: &Bound<'_, PyAny>) -> Result<Array> {
        let Description { address, dtype, shape, byte_strides, on_gpu, writable } = description.extract()?;
        let known = DTYPES.iter().find(|known| known.1 == dtype);
        let dtype =
            known.ok_or_else(|| wrong_argument(format_args!("arrays of {dtype} are not supported")))?.0;
        let size = dtype.size() as i64;
        let strides = match byte_strides {
            None => row_major(&shape),
            Some(strides)
                if strides.len() == shape.len() && strides.iter().all(|stride| stride % size == 0) =>
            {
                strides.iter().map(|stride| stride / size).collect()
            }
            Some(strides) => {
                return Err(wrong_argument(format_args!("the strides {strides:?} are not whole elements")));
            }
        };
        let memory = if on_gpu { Memory::Gpu(None) } else { Memory::Host };
        Ok(Array {
            address,
            dtype,
            shape: shape.into(),
            strides,
            memory,
            writable,
            _owner: description.clone().unbind(),
        })
    }

    /// The addresses from its lowest element to the end of its highest.
    pub fn span(&self) -> Range<u64> {
        if self.shape.contains(&0) {
            return self.address..self.address;
        }
        let size = self.dtype.size() as i64;
        let reaches =
            || self.shape.iter().zip(&self.strides).map(|(extent, stride)| (extent - 1) * stride * size);
        let below: i64 = reaches().filter(|&reach| reach < 0).sum();
        let above: i64 = reaches().filter(|&reach| reach > 0).sum();
        self.address.wrapping_add_signed(below)..self.address.wrapping_add_signed(above + size)
    }
}

/// A stretch of memory that holds some arrays, and overlaps no other array.
pub struct Stretch {
    pub span: Range<u64>,
    /// Their indices.
    pub arrays: Vec<usize>,
}

pub fn stretches(arrays: &[Array]) -> Vec<Stretch> {
    let mut spans: Vec<_> = arrays.iter().map(Array::span).enumerate().collect();
    // An empty array goes last, since it overlaps nothing wherever it lies.
    spans.sort_by_key(|(_, span)| (span.is_empty(), span.start));
    let mut stretches: Vec<Stretch> = Vec::new();
    for (index, span) in spans {
        match stretches.last_mut() {
            Some(last) if !span.is_empty() && span.start < last.span.end => {
                last.span.end = last.span.end.max(span.end);
                last.arrays.push(index);
            }
            _ => stretches.push(Stretch { span, arrays: vec![index] }),
        }
    }
    stretches
}
