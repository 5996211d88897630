//! `weft protos`.

use std::{fs, path::Path};

use anyhow::Context;

use crate::output::say;

pub(super) fn write(folder: &Path) -> anyhow::Result<()> {
    for (name, text) in weft_proto::SOURCES {
        let path = folder.join(name);
        let written =
            fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    say(format_args!("Wrote {} files under {}.", weft_proto::SOURCES.len(), folder.display()));
    Ok(())
}
