//! Compiles `proto/` with protox, so that building Weft needs no protoc.

use std::{env, error::Error, fs, path::Path};

const CONTRACTS: &[&str] = &[
    "weft/admin/v1/admin.proto",
    "weft/admin/v1/gateway.proto",
    "weft/admin/v1/monitor.proto",
    "weft/backup/v1/backup.proto",
    "weft/config/v1/config.proto",
    "weft/discovery/v1/discovery.proto",
    "weft/queue/v1/queue.proto",
    "weft/user/v1/login.proto",
    "weft/user/v1/user.proto",
    "weft/user/v1/user_admin.proto",
    "demo/v1/echo.proto",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(CONTRACTS)?;
    let descriptors = Path::new(&env::var("OUT_DIR")?).join("descriptors.bin");
    fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    list_sources(&compiler)?;
    let mut builder = tonic_prost_build::configure().build_transport(false).btree_map(".");
    // The settings file spells a policy as its message does.
    let policies = compiler.descriptor_pool();
    for message in policies
        .all_messages()
        .filter(|message| message.name().ends_with("Policy") && message.package_name() == "weft.discovery.v1")
    {
        let path = format!(".{}", message.full_name());
        builder = builder
            .message_attribute(&path, "#[derive(serde::Deserialize)] #[serde(default, deny_unknown_fields)]");
        for field in message.fields() {
            let reader = match field.field_descriptor_proto().type_name() {
                ".google.protobuf.Duration" => "policy_duration",
                ".weft.discovery.v1.WaitKind" => "wait_kind",
                ".weft.discovery.v1.TlsPolicy"
                | ".weft.discovery.v1.BreakerPolicy"
                | ".weft.discovery.v1.BulkheadPolicy"
                | ".weft.discovery.v1.RetryPolicy" => "present_section",
                _ => continue,
            };
            builder = builder.field_attribute(
                format!("{path}.{}", field.name()),
                format!(r#"#[serde(deserialize_with = "crate::units::{reader}")]"#),
            );
        }
    }
    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    builder.compile_fds_with_config(compiler.file_descriptor_set(), config)?;
    compile_encoded_servers(&compiler)
}

/// Google's well-known types come with every compiler.
fn list_sources(compiler: &protox::Compiler) -> Result<(), Box<dyn Error>> {
    let mut list = String::new();
    for (name, path) in compiler.files().filter_map(|file| Some((file.name(), file.path()?))) {
        list += &format!("({name:?}, include_str!({:?})),", path.canonicalize()?);
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sources.rs"), format!("&[{list}]"))?)
}

/// A second server for each service whose busiest replies are encoded ahead.
fn compile_encoded_servers(compiler: &protox::Compiler) -> Result<(), Box<dyn Error>> {
    let folder = Path::new(&env::var("OUT_DIR")?).join("encoded");
    fs::create_dir_all(&folder)?;
    tonic_prost_build::configure()
        .build_transport(false)
        .build_client(false)
        .out_dir(folder)
        .extern_path(".weft.config.v1", "crate::config")
        .extern_path(".weft.config.v1.GetConfigResponse", "crate::Encoded")
        .extern_path(".weft.config.v1.WatchResponse", "crate::Encoded")
        .extern_path(".weft.discovery.v1", "crate::discovery")
        .extern_path(".weft.discovery.v1.WatchResponse", "crate::Encoded")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
