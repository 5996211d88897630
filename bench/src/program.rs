//! Finds programs and runs short commands.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// A file under the repository's target folder.
pub fn built(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target").join(path)
}

pub fn weft(chosen: Option<&Path>) -> Result<PathBuf> {
    let path = chosen.map_or_else(|| built("release/weft"), Path::to_owned);
    path.canonicalize().with_context(|| format!("no Weft binary at {}", path.display()))
}

pub fn debian(name: &str, package: &str) -> Result<PathBuf> {
    find(name).with_context(|| format!("{name} is missing: install the Debian package {package}"))
}

/// Also looks in /usr/sbin, which Debian leaves off an ordinary user's PATH.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(name)).find(|file| file.is_file())
}

pub fn version(program: &Path, flag: &str) -> Option<String> {
    let output = Command::new(program).arg(flag).output().ok().filter(|run| run.status.success())?;
    let text = String::from_utf8([output.stdout, output.stderr].concat()).ok()?;
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    text.split([' ', '/', '=', '\n'])
        .map(|word| word.trim_start_matches('v'))
        .find(is_version)
        .map(str::to_owned)
}

pub fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
