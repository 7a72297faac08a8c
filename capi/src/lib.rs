//! The C interface to tegula. `include/tegula.h` declares and documents it; there is no Rust API.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{UnwindSafe, catch_unwind};
use std::ptr;

use tegula::ir::{Diagnostic, Diagnostics, Origin};
use tegula::runtime::{Compiled, KernelInfo, Options};

const LINEINFO: u32 = 1;

/// `tegula_parameter`.
#[repr(C)]
struct CParameter {
    ty: *const c_char,
    size: u32,
    divisor: u64,
}

/// `tegula_kernel`.
#[repr(C)]
struct CKernel {
    name: *const c_char,
    symbol: *const c_char,
    threads: u32,
    cluster: u32,
    shared_bytes: u32,
    parameter_count: usize,
}

/// `tegula_diagnostic`.
#[repr(C)]
struct CDiagnostic {
    text: *const c_char,
    message: *const c_char,
    file: *const c_char,
    line: u32,
    column: u32,
    byte_offset: i64,
}

/// `tegula_result`.
#[derive(Default)]
struct CResult {
    ptx: Option<*const c_char>,
    kernels: Vec<(CKernel, Vec<CParameter>)>,
    diagnostics: Vec<CDiagnostic>,
    /// Owns every string that the other fields point to.
    strings: Vec<CString>,
}

impl CResult {
    fn keep(&mut self, text: &str) -> *const c_char {
        self.strings.push_mut(CString::new(text.replace('\0', "\\0")).unwrap_or_default()).as_ptr()
    }

    fn add_kernel(&mut self, kernel: &KernelInfo) {
        let mut parameters = Vec::new();
        for parameter in &kernel.parameters {
            let (ty, size) =
                (self.keep(&parameter.ty().to_string()), parameter.ty().storage().bytes() as u32);
            parameters.push(CParameter { ty, size, divisor: parameter.divisor() });
        }
        let KernelInfo { threads, cluster, shared_bytes, .. } = *kernel;
        let (name, symbol, parameter_count) =
            (self.keep(&kernel.name), self.keep(&kernel.symbol), parameters.len());
        self.kernels
            .push((CKernel { name, symbol, threads, cluster, shared_bytes, parameter_count }, parameters));
    }

    fn add_diagnostic(&mut self, diagnostic: &Diagnostic) {
        let place = diagnostic.place();
        let input = place.input.as_deref().unwrap_or_default();
        let (file, line, column) = match (&place.source, place.origin) {
            (Some(source), _) => (&*source.file, source.line, source.column),
            (None, Origin::Text { line, column }) => (input, line, column),
            (None, _) => (input, 0, 0),
        };
        let byte_offset = if let Origin::Byte(offset) = place.origin { offset.into() } else { -1 };
        let [text, message, file] =
            [&diagnostic.to_string(), diagnostic.message(), file].map(|text| self.keep(text));
        self.diagnostics.push(CDiagnostic { text, message, file, line, column, byte_offset });
    }

    fn new(outcome: Result<Compiled, Diagnostics>) -> CResult {
        let mut result = CResult::default();
        match outcome {
            Ok(compiled) => {
                result.ptx = Some(result.keep(compiled.ptx()));
                compiled.kernels().iter().for_each(|kernel| result.add_kernel(kernel));
            }
            Err(errors) => errors.iter().for_each(|error| result.add_diagnostic(error)),
        }
        result
    }

    /// The result of `compile`, in which a panic is one more diagnostic.
    fn catching(compile: impl FnOnce() -> Result<Compiled, Diagnostics> + UnwindSafe) -> CResult {
        catch_unwind(|| CResult::new(compile())).unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            let error = Diagnostic::new(format_args!("internal error: {}", cause.unwrap_or("a panic")));
            CResult::new(Err(error.into()))
        })
    }
}

fn compile(
    input: Option<&[u8]>,
    name: &str,
    arch: &str,
    opt_level: u32,
    flags: u32,
) -> Result<Compiled, Diagnostics> {
    let input = input.ok_or_else(|| Diagnostic::new("the input is NULL, or its size is impossible"))?;
    if opt_level > 3 || flags & !LINEINFO != 0 {
        return Err(Diagnostic::new(format_args!(
            "optimization level {opt_level} or flags {flags:#x} are unknown"
        ))
        .into());
    }
    let options = Options::new(arch.parse().map_err(Diagnostic::new)?);
    let options = options.with_opt_level(opt_level as u8).with_lineinfo(flags & LINEINFO != 0);
    Ok(Compiled::new(&tegula::load(name, input)?.verify()?, &options).map_err(Diagnostic::from)?)
}

/// # Safety
/// `text` is null or a terminated string that outlives the result.
unsafe fn string<'a>(text: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy())
}

/// The library's version.
#[unsafe(no_mangle)]
extern "C" fn tegula_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Verifies and compiles bytecode or text.
///
/// # Safety
/// `input` is null or points to `size` bytes. `name` and `arch` are null or terminated strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn tegula_compile(
    input: *const c_void,
    size: usize,
    name: *const c_char,
    arch: *const c_char,
    opt_level: u32,
    flags: u32,
) -> *mut CResult {
    let readable = !input.is_null() && isize::try_from(size).is_ok();
    // SAFETY: the caller's promises.
    let (input, name, arch) = unsafe {
        (readable.then(|| std::slice::from_raw_parts(input.cast(), size)), string(name), string(arch))
    };
    let (name, arch) = (name.as_deref().unwrap_or("<input>"), arch.as_deref().unwrap_or_default());
    Box::into_raw(Box::new(CResult::catching(|| compile(input, name, arch, opt_level, flags))))
}

// A reference that may be absent is a pointer that may be null, so these need no `unsafe`.

/// The PTX, or null.
#[unsafe(no_mangle)]
extern "C" fn tegula_result_ptx(result: Option<&CResult>) -> *const c_char {
    result.and_then(|result| result.ptx).unwrap_or(ptr::null())
}

/// One kernel's launch description.
#[unsafe(no_mangle)]
extern "C" fn tegula_result_kernel(result: Option<&CResult>, index: usize) -> Option<&CKernel> {
    result?.kernels.get(index).map(|(kernel, _)| kernel)
}

/// One parameter of one kernel.
#[unsafe(no_mangle)]
extern "C" fn tegula_result_parameter(
    result: Option<&CResult>,
    kernel: usize,
    index: usize,
) -> Option<&CParameter> {
    result?.kernels.get(kernel)?.1.get(index)
}

/// One error.
#[unsafe(no_mangle)]
extern "C" fn tegula_result_diagnostic(result: Option<&CResult>, index: usize) -> Option<&CDiagnostic> {
    result?.diagnostics.get(index)
}

/// Frees a result.
#[unsafe(no_mangle)]
extern "C" fn tegula_result_free(result: Option<Box<CResult>>) {
    drop(result);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_diagnostic() {
        let result = CResult::catching(|| panic!("a bug"));
        assert!(result.ptx.is_none());
        // SAFETY: the result keeps the string.
        assert_eq!(unsafe { CStr::from_ptr(result.diagnostics[0].message) }, c"internal error: a bug");
    }
}
