//! Cargo follows the files that are embedded. This has it notice a new one too.

fn main() {
    println!("cargo::rerun-if-changed=assets");
}
