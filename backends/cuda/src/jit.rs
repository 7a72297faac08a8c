//! The driver's compiler: PTX to a loaded module, or to a cubin.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use crate::Gpu;
use crate::error::{Doing, Error};
use crate::ptx::{has_line_info, moves_registers};
use crate::sys::{self, CUjit_option};

const LOG_SIZE: usize = 16 * 1024;

/// Added to a target's number for its architecture-specific variant, such as `sm_90a`.
const SPECIFIC_TARGET: usize = 0x10000;

/// Numbers travel among the options in place of pointers.
fn number(value: usize) -> *mut c_void {
    without_provenance_mut(value)
}

/// Options and log buffers. The driver writes to all of them, until the call returns or the link is destroyed.
struct JitOptions {
    keys: Vec<CUjit_option>,
    values: Vec<*mut c_void>,
    logs: [Vec<u8>; 2],
}

impl JitOptions {
    fn new(target: Option<usize>, line_info: bool) -> JitOptions {
        let mut logs = [vec![0u8; LOG_SIZE], vec![0u8; LOG_SIZE]];
        let mut options = vec![
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER, logs[0].as_mut_ptr().cast()),
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, number(LOG_SIZE)),
            (CUjit_option::CU_JIT_INFO_LOG_BUFFER, logs[1].as_mut_ptr().cast()),
            (CUjit_option::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, number(LOG_SIZE)),
            (CUjit_option::CU_JIT_LOG_VERBOSE, number(1)),
        ];
        options.extend(target.map(|target| (CUjit_option::CU_JIT_TARGET, number(target))));
        options.extend(line_info.then(|| (CUjit_option::CU_JIT_GENERATE_LINE_INFO, number(1))));
        let (keys, values) = options.into_iter().unzip();
        JitOptions { keys, values, logs }
    }

    fn log(&self) -> String {
        let text =
            |log: &[u8]| String::from_utf8_lossy(log.split(|&b| b == 0).next().unwrap_or(log)).into_owned();
        format!("{}\n{}", text(&self.logs[0]).trim(), text(&self.logs[1]).trim()).trim().to_owned()
    }
}

/// The driver's number for an architecture.
fn jit_target(name: &str) -> Option<usize> {
    let name = name.strip_prefix("sm_")?;
    match name.strip_suffix('a') {
        Some(number) => number.parse::<u16>().ok().map(|number| usize::from(number) + SPECIFIC_TARGET),
        None => name.parse::<u16>().ok().map(usize::from),
    }
}

fn terminated(ptx: &str) -> Result<CString, Error> {
    CString::new(ptx).map_err(|_| Error::new("the PTX holds a NUL byte"))
}

/// Code loaded into a context. It is unloaded once it and its [`Function`](crate::Function)s are dropped.
#[derive(Debug)]
pub struct Module {
    pub(crate) gpu: Gpu,
    pub(crate) handle: sys::CUmodule,
    /// The library that owns the module, if it came from one.
    library: Option<sys::Library>,
}

// SAFETY: a module handle may be used from any thread that has made its context current, as every use here does.
unsafe impl Send for Module {}
// SAFETY: as above; the driver locks for itself.
unsafe impl Sync for Module {}

impl Drop for Module {
    fn drop(&mut self) {
        if self.gpu.synchronize_context().is_ok() {
            // SAFETY: the handles are this module's own, and no kernel of it is running.
            let _ = unsafe {
                match self.library {
                    Some(library) => sys::cuLibraryUnload(library),
                    None => sys::cuModuleUnload(self.handle),
                }
            };
        }
    }
}

impl Gpu {
    /// Compiles PTX for this card and loads it, without holding up other threads. An error carries the compiler's log.
    pub fn load_ptx(&self, ptx: &str) -> Result<Arc<Module>, Error> {
        self.bind()?;
        let (text, line_info) = (terminated(ptx)?, has_line_info(ptx));
        // Only loading it as a module tells what is wrong with it.
        self.load_as_library(&text, line_info)
            .or_else(|_| self.load_as_module(text.as_ptr().cast(), line_info))
    }

    /// Loads a cubin.
    ///
    /// # Safety
    /// The driver trusts the sizes inside it, so it must be whole, as an assembler gave it.
    pub unsafe fn load_cubin(&self, cubin: &[u8]) -> Result<Arc<Module>, Error> {
        if cubin.len() < 64 || !cubin.starts_with(b"\x7fELF") {
            return Err(Error::new("the image is not a cubin"));
        }
        // The driver reads the ELF headers in place, so they must be aligned.
        let mut words = vec![0u64; cubin.len() / 8 + 1];
        for (word, chunk) in words.iter_mut().zip(cubin.chunks(8)) {
            let mut bytes = [0; 8];
            bytes[..chunk.len()].copy_from_slice(chunk);
            *word = u64::from_ne_bytes(bytes);
        }
        self.load_as_module(words.as_ptr().cast(), false)
    }

    /// The driver compiles a library without the context's lock, which it holds for all of a module's compilation.
    ///
    /// It is given no log buffers: it may compile a library again for another context, after they are gone.
    fn load_as_library(&self, ptx: &CStr, line_info: bool) -> Result<Arc<Module>, sys::Status> {
        let (mut key, mut value) = (CUjit_option::CU_JIT_GENERATE_LINE_INFO, number(1));
        let (image, count) = (ptx.as_ptr().cast(), u32::from(line_info));
        let (mut library, mut handle) = (null_mut(), null_mut());
        // SAFETY: the text is terminated, the driver copies it, and the other pointers are to live values.
        unsafe {
            sys::cuLibraryLoadData(
                &mut library,
                image,
                &mut key,
                &mut value,
                count,
                null_mut(),
                null_mut(),
                0,
            )
            .result()?;
            if let Err(status) = sys::cuLibraryGetModule(&mut handle, library).result() {
                let _ = sys::cuLibraryUnload(library);
                return Err(status);
            }
        }
        Ok(Arc::new(Module { gpu: self.clone(), handle, library: Some(library) }))
    }

    fn load_as_module(&self, image: *const c_void, line_info: bool) -> Result<Arc<Module>, Error> {
        self.bind()?;
        let mut options = JitOptions::new(None, line_info);
        let (count, keys, values) =
            (options.keys.len() as u32, options.keys.as_mut_ptr(), options.values.as_mut_ptr());
        let mut handle = null_mut();
        // SAFETY: the callers' images are terminated text or an ELF file, and outlive the call, as `options` does.
        unsafe { sys::cuModuleLoadDataEx(&mut handle, image, count, keys, values) }
            .doing("loading the kernel into the driver")
            .map_err(|error| error.with_detail(&options.log()))?;
        Ok(Arc::new(Module { gpu: self.clone(), handle, library: None }))
    }

    /// Compiles PTX to a cubin for an architecture such as `sm_90a`.
    ///
    /// The driver hands out cubins only from its linker, which ignores `setmaxnreg` and then spills, so that a kernel
    /// can be 20 times as slow. Such PTX is refused: [`Gpu::load_ptx`] compiles it properly.
    pub fn assemble(&self, ptx: &str, target: &str) -> Result<Vec<u8>, Error> {
        if moves_registers(ptx) {
            return Err(Error::new(
                "the driver cannot make a cubin of a kernel that uses `setmaxnreg`; load its PTX, or use `ptxas`",
            ));
        }
        let target =
            jit_target(target).ok_or_else(|| Error::new(format!("`{target}` is no architecture")))?;
        let (major, minor) = self.capability();
        self.link(ptx, Some(target)).or_else(|error| {
            // A driver may not know the target's number and still compile for the card that it drives.
            let native = target % SPECIFIC_TARGET == (major * 10 + minor) as usize;
            if native { self.link(ptx, None).map_err(|_| error) } else { Err(error) }
        })
    }

    fn link(&self, ptx: &str, target: Option<usize>) -> Result<Vec<u8>, Error> {
        self.bind()?;
        let mut text = terminated(ptx)?.into_bytes_with_nul();
        let mut options = JitOptions::new(target, has_line_info(ptx));
        let (count, keys, values) =
            (options.keys.len() as u32, options.keys.as_mut_ptr(), options.values.as_mut_ptr());
        let (mut link, mut cubin, mut size) = (null_mut(), null_mut(), 0);
        let (kind, name) = (sys::CUjitInputType::CU_JIT_INPUT_PTX, c"kernel.ptx".as_ptr());
        // SAFETY: `options` and `text` outlive the link, and the cubin, which the link owns, is copied before
        // the link is destroyed.
        let result = unsafe {
            sys::cuLinkCreate_v2(count, keys, values, &mut link).doing("starting the driver's compiler")?;
            let result = sys::cuLinkAddData_v2(
                link,
                kind,
                text.as_mut_ptr().cast(),
                text.len(),
                name,
                0,
                null_mut(),
                null_mut(),
            )
            .result()
            .and_then(|()| sys::cuLinkComplete(link, &mut cubin, &mut size).result())
            .map(|()| std::slice::from_raw_parts(cubin.cast::<u8>(), size).to_vec());
            let _ = sys::cuLinkDestroy(link);
            result
        };
        result.doing("assembling PTX in the driver").map_err(|error| error.with_detail(&options.log()))
    }
}

#[cfg(test)]
mod tests {
    fn jit_target(ptx: &str) -> Option<usize> {
        super::jit_target(crate::ptx_target(ptx)?)
    }

    #[test]
    fn targets_map_to_the_drivers_numbers() {
        assert_eq!(jit_target(".version 8.0\n.target sm_80\n"), Some(80));
        assert_eq!(jit_target("  .target sm_90a, debug\n"), Some(65626));
        assert_eq!(jit_target(".version 8.0\n"), None);
    }
}
