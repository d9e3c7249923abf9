//! Tells the build script of `nvkit-trace` where this crate is, to make a shared library of it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("the source's path is UTF-8");
    println!("cargo::metadata=source={folder}");
}
