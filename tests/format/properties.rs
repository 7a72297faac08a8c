//! What must hold for any input. The fuzz targets use this file too.

use tegula::bytecode;
use tegula::ir::{self, Verified, Version};

/// Text, and bytecode of every version that holds the module, read back as what was written.
pub fn assert_round_trips(module: &Verified) {
    let text = module.display().locations(true).to_string();
    let parsed = ir::parse(&text)
        .and_then(|module| Ok(module.verify()?))
        .unwrap_or_else(|error| panic!("{error} in\n{text}"));
    assert_eq!(parsed.display().locations(true).to_string(), text);
    if module.entries().iter().any(|entry| module.check_kernel(entry).is_err()) {
        assert!(bytecode::write(module).is_err());
        return;
    }
    for &version in Version::ALL {
        let written = bytecode::write_as(module, version);
        assert_eq!(written.is_ok(), version >= bytecode::lowest_version(module), "{version}");
        let Ok(bytes) = written else { continue };
        assert!(
            bytecode::write_as(&parsed, version).unwrap() == bytes,
            "text changed the bytecode of {version}"
        );
        let mut read = bytecode::read(&bytes).unwrap();
        read.name = module.name.clone();
        let read = read.verify().unwrap();
        assert_eq!(read.to_string(), module.to_string());
        assert!(
            bytecode::write_as(&read, version).unwrap() == bytes,
            "reading changed the bytecode of {version}"
        );
    }
}

/// Any bytes give an error or a module that prints, and one that verifies makes its round trips.
pub fn assert_handled(input: &[u8]) {
    match tegula::load("input", input) {
        Err(error) => assert!(!error.render(ir::decode_text(input).ok().as_deref()).is_empty()),
        Ok(module) => {
            assert!(!module.display().locations(true).to_string().is_empty());
            match module.clone().verify() {
                Ok(module) => assert_round_trips(&module),
                Err(_) => drop(tegula::passes::infer_types(&mut { module })),
            }
        }
    }
}
