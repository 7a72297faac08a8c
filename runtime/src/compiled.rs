//! Compiling without a device, and the stored form of the result.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use tegula_cuda::ptx_target;
use tegula_ir::{Origin, Verified};

use crate::cache::Key;
use crate::signature::parameters;
use crate::{Arch, Device, Error, ErrorKind, Options, Parameter};

const MAGIC: &[u8; 8] = b"\x7fTegulaK";
const FORMAT_VERSION: u32 = 1;

/// Names this build of the compiler. Two builds with one name give the same code.
///
/// A published version is its own name. A build from a checkout adds the size and time of the running program.
pub fn compiler_version() -> &'static str {
    static VERSION: OnceLock<String> = OnceLock::new();
    VERSION.get_or_init(|| {
        let version = env!("CARGO_PKG_VERSION");
        if env!("CARGO_MANIFEST_DIR").ends_with(concat!("tegula-runtime-", env!("CARGO_PKG_VERSION"))) {
            return version.to_owned();
        }
        let program = std::env::current_exe().and_then(std::fs::metadata);
        let stamp = program.and_then(|file| Ok((file.len(), file.modified()?)));
        // A build that cannot be told from others shares nothing with them.
        let stamp = stamp.unwrap_or_else(|_| (std::process::id().into(), std::time::SystemTime::now()));
        format!("{version}+{}", &Key::of(&[format!("{stamp:?}").as_bytes()]).hex()[..16])
    })
}

/// A hash of all in a module that its code depends on.
pub(crate) fn fingerprint(module: &Verified) -> Result<Key, Error> {
    // Asserts and line tables quote places in text, which bytecode does not hold.
    let in_text = |op| match module.origin(op) {
        Origin::Text { line, column } => Some([line.to_le_bytes(), column.to_le_bytes()]),
        _ => None,
    };
    let places: Vec<u8> = module.walk_all().filter_map(in_text).flatten().flatten().collect();
    let file = module.source_name.as_deref().filter(|_| !places.is_empty()).unwrap_or_default();
    Ok(Key::of(&[&tegula_bytecode::write(module)?, file.as_bytes(), &places]))
}

/// How to launch one kernel of a [`Compiled`] module: with one grid point for each tile block, and its parameters in order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelInfo {
    /// The name in Tile IR.
    pub name: String,
    /// The name in PTX: the same, unless that is no PTX identifier.
    pub symbol: String,
    /// The parameters.
    pub parameters: Vec<Parameter>,
    /// Threads for each thread block; the PTX declares them with `.reqntid`.
    pub threads: u32,
    /// Thread blocks for each tile block; the PTX declares a cluster if there are several.
    pub cluster: u32,
    /// Bytes of static shared memory.
    pub shared_bytes: u32,
}

/// A module compiled to PTX for one architecture. No GPU is needed to make one.
///
/// [`Compiled::to_bytes`] saves it, and [`Device::load_compiled`] loads it anywhere.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub(crate) module: Arc<Verified>,
    arch: Arch,
    ptx: String,
    kernels: Vec<KernelInfo>,
    pub(crate) cubin: Option<Vec<u8>>,
}

impl Compiled {
    /// Compiles every kernel of `module`.
    pub fn new(module: &Verified, options: &Options) -> Result<Compiled, Error> {
        Compiled::shared(Arc::new(module.clone()), options)
    }

    pub(crate) fn shared(module: Arc<Verified>, options: &Options) -> Result<Compiled, Error> {
        let program = tegula_ptx::compile(&module, options)?;
        let mut kernels = Vec::new();
        for kernel in &program.kernels {
            kernels.push(KernelInfo {
                name: kernel.name.clone(),
                symbol: kernel.symbol(),
                parameters: parameters_of(&module, &kernel.name)?,
                threads: kernel.threads,
                cluster: kernel.cluster,
                shared_bytes: kernel.shared_bytes,
            });
        }
        Ok(Compiled { module, arch: program.arch, ptx: program.ptx(), kernels, cubin: None })
    }

    /// The architecture that it is for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The PTX of the whole module.
    pub fn ptx(&self) -> &str {
        &self.ptx
    }

    /// Each kernel's name, with the PTX that defines it. The kernels of a module share one text, as they share globals.
    pub fn ptx_by_kernel(&self) -> BTreeMap<&str, &str> {
        self.kernels.iter().map(|kernel| (&*kernel.name, &*self.ptx)).collect()
    }

    /// How to launch each kernel.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    /// Machine code, if [`Compiled::assemble`] has made it.
    pub fn cubin(&self) -> Option<&[u8]> {
        self.cubin.as_deref()
    }

    /// Has the driver of a GPU turn the PTX into machine code, which is then saved too and loads faster.
    ///
    /// Kernels that move registers between warps, as most matrix products on Hopper do, are refused: only their PTX
    /// loads at full speed.
    pub fn assemble(&mut self, device: &Device) -> Result<&[u8], Error> {
        let gpu = device
            .gpu()
            .ok_or_else(|| Error::new(ErrorKind::Driver, "only a GPU's driver can assemble PTX"))?;
        Ok(self.cubin.insert(gpu.assemble(&self.ptx, ptx_target(&self.ptx).unwrap_or_default())?))
    }

    /// The saved form: versioned, checksummed, and holding the module's bytecode beside its code.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(self.encode(&tegula_bytecode::write(&self.module)?))
    }

    /// Reads what [`Compiled::to_bytes`] wrote, in this or an earlier version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Compiled, Error> {
        Compiled::decode(bytes, |bytecode| Ok(Arc::new(tegula_bytecode::read(bytecode)?.verify()?)))
    }

    pub(crate) fn encode(&self, bytecode: &[u8]) -> Vec<u8> {
        let describe = |kernel: &KernelInfo| {
            let KernelInfo { name, symbol, threads, cluster, shared_bytes, parameters: _ } = kernel;
            json!({"name": name, "symbol": symbol, "threads": threads, "cluster": cluster, "shared_bytes": shared_bytes})
        };
        let kernels: Vec<_> = self.kernels.iter().map(describe).collect();
        let header = json!({"arch": self.arch.to_string(), "kernels": kernels}).to_string();
        let mut body = Vec::new();
        for section in [header.as_bytes(), self.ptx.as_bytes(), bytecode, self.cubin().unwrap_or_default()] {
            body.extend((section.len() as u64).to_le_bytes());
            body.extend(section);
        }
        [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), Key::of(&[&body]).bytes(), &body].concat()
    }

    /// `module` turns the bytecode section into the module.
    pub(crate) fn decode(
        bytes: &[u8],
        module: impl FnOnce(&[u8]) -> Result<Arc<Verified>, Error>,
    ) -> Result<Compiled, Error> {
        let refuse = |problem: &str| Error::new(ErrorKind::File, problem);
        let damaged = || refuse("the saved kernel is damaged");
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| refuse("this is not a saved tegula kernel"))?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        if version != FORMAT_VERSION {
            return Err(refuse(&format!(
                "the saved kernel has format {version}, and this tegula reads format {FORMAT_VERSION}"
            )));
        }
        let [header, ptx, bytecode, cubin] = sections(rest).ok_or_else(damaged)?;
        let (header, module) =
            (serde_json::from_slice::<Value>(header).map_err(|_| damaged())?, module(bytecode)?);
        let kernel = |kernel: &Value| {
            let number = |key: &str| u32::try_from(kernel[key].as_u64()?).ok();
            let name = kernel["name"].as_str()?;
            Some(KernelInfo {
                name: name.to_owned(),
                symbol: kernel["symbol"].as_str()?.to_owned(),
                parameters: parameters_of(&module, name).ok()?,
                threads: number("threads")?,
                cluster: number("cluster")?,
                shared_bytes: number("shared_bytes")?,
            })
        };
        Ok(Compiled {
            arch: header["arch"].as_str().and_then(|arch| arch.parse().ok()).ok_or_else(damaged)?,
            ptx: String::from_utf8(ptx.to_vec()).map_err(|_| damaged())?,
            kernels: header["kernels"]
                .as_array()
                .and_then(|all| all.iter().map(kernel).collect())
                .ok_or_else(damaged)?,
            cubin: (!cubin.is_empty()).then(|| cubin.to_vec()),
            module,
        })
    }
}

fn parameters_of(module: &Verified, name: &str) -> Result<Vec<Parameter>, Error> {
    let entry = module
        .entry(name)
        .ok_or_else(|| Error::new(ErrorKind::Compile, format_args!("no entry is named {name:?}")))?;
    Ok(parameters(module, entry)?)
}

/// The sections after a checksum, if it matches.
fn sections(bytes: &[u8]) -> Option<[&[u8]; 4]> {
    let (checksum, mut body) = bytes.split_first_chunk()?;
    if Key::of(&[body]).bytes() != checksum {
        return None;
    }
    let mut sections = [&[][..]; 4];
    for section in &mut sections {
        let (length, rest) = body.split_first_chunk()?;
        (*section, body) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    }
    Some(sections)
}
