//! Names the shared library, so that programs record that name and not the path that they were linked with.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The name has no version, because every release keeps the interface.
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux" | "android" | "freebsd") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtegula_capi.so")
        }
        Ok("macos") => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libtegula_capi.dylib"),
        _ => {}
    }
}
