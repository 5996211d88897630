//! The last good settings in a file, for a start while the mesh is down.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use prost::Message;
use weft_proto::config::{WatchRequest, WatchResponse};

const MAGIC: &[u8] = b"weft config 1\n";

#[derive(Message)]
struct Stored {
    #[prost(string, tag = "1")]
    query: String,
    #[prost(message, required, tag = "2")]
    settings: WatchResponse,
}

fn query(request: &WatchRequest) -> String {
    format!("{}/{}/{}", request.application, request.profiles.join(","), request.label)
}

/// Replaces the file whole. Only its owner can read it.
pub(super) fn save(path: &Path, request: &WatchRequest, settings: WatchResponse) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[MAGIC, &Stored { query: query(request), settings }.encode_to_vec()].concat())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

pub(super) fn load(path: &Path, request: &WatchRequest) -> io::Result<WatchResponse> {
    let bytes = fs::read(path)?;
    match bytes.strip_prefix(MAGIC).and_then(|bytes| Stored::decode(bytes).ok()) {
        Some(stored) if stored.query == query(request) => Ok(stored.settings),
        Some(stored) => Err(io::Error::other(format!("it holds the config of {}", stored.query))),
        None => Err(io::Error::other("it is not a copy of a config")),
    }
}
