//! Compiles `proto/` with protox, so that building Weft needs no protoc.

use std::{env, error::Error, fs, path::Path};

const CONTRACTS: &[&str] =
    &["weft/admin/v1/admin.proto", "weft/discovery/v1/discovery.proto", "demo/v1/echo.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(CONTRACTS)?;
    let descriptors = Path::new(&env::var("OUT_DIR")?).join("descriptors.bin");
    fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure()
        .build_transport(false)
        .btree_map(".")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
