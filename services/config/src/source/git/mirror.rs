//! A bare copy of the repository, and the git commands that run on it. Only hashes and fixed words
//! become arguments; paths follow `--`, or go by standard input.

use std::{
    collections::BTreeMap, fs, os::unix::fs::DirBuilderExt, path::PathBuf, process::Stdio, time::Duration,
};

use bytes::Bytes;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{io::AsyncWriteExt, process::Command, time};
use weft_proto::config::Commit;

use super::remote;
use crate::settings::GitSettings;

const LOCAL_TIME: Duration = Duration::from_secs(120);
const MAX_CAUSE_CHARS: usize = 500;
/// Set around a git hook, where they point at another repository.
const FOREIGN_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

pub(super) struct Mirror(PathBuf);

/// A file of a commit.
pub(super) struct Entry {
    pub(super) path: String,
    /// Nothing for a link that leads to no file of the commit.
    pub(super) blob: Option<Blob>,
    pub(super) is_link: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Blob {
    pub(super) id: String,
    pub(super) size: u64,
}

pub(super) struct Logged {
    pub(super) commit: Commit,
    pub(super) parent: Option<String>,
    pub(super) paths: Vec<String>,
}

/// Ends git's helpers too, such as ssh, when a command is given up.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = self.0.map(|group| killpg(group, Signal::SIGTERM));
    }
}

impl Mirror {
    pub(super) async fn open(path: PathBuf) -> Result<Self, String> {
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.map_err(|error| format!("cannot make {}: {error}", path.display()))?;
        let mirror = Self(path);
        let _lock = mirror.lock().await?;
        mirror.local(&["init", "--bare", "--quiet", "--template="], String::new()).await?;
        Ok(mirror)
    }

    pub(super) async fn fetch(&self, settings: &GitSettings) -> Result<(), String> {
        let _lock = self.lock().await?;
        let mut command = self.command();
        remote::authorize(&mut command, settings);
        // A pinned commit must outlive a forced push.
        command.args([
            "-c",
            "gc.pruneExpire=never",
            "-c",
            "gc.autoDetach=false",
            "-c",
            "maintenance.autoDetach=false",
        ]);
        command.args([
            "fetch",
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-recurse-submodules",
            "--",
            &settings.uri.uri,
        ]);
        command.args(["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]);
        run(command, String::new(), settings.timeout)
            .await
            .map(drop)
            .inspect_err(|_| self.remove_stale_locks())
    }

    /// The commit of each branch and tag, by `heads/NAME` or `tags/NAME`.
    pub(super) async fn refs(&self) -> Result<BTreeMap<String, String>, String> {
        let format = "--format=%(refname:lstrip=1) %(objectname) %(*objectname)";
        let output = self.local(&["for-each-ref", format], String::new()).await?;
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            Some((words.next()?.to_owned(), words.next_back()?.to_owned()))
        };
        Ok(String::from_utf8_lossy(&output).lines().filter_map(entry).collect())
    }

    /// The commit that these hexadecimal digits start.
    pub(super) async fn commit(&self, digits: &str) -> Result<Option<String>, String> {
        let output = self.local(&["cat-file", "--batch-check"], format!("{digits}^{{commit}}\n")).await?;
        Ok(String::from_utf8_lossy(&output).split_once(" commit ").map(|(id, _)| id.to_owned()))
    }

    /// Leaves out hidden files and submodules.
    pub(super) async fn entries(&self, commit: &str) -> Result<Vec<Entry>, String> {
        let output = self.local(&["ls-tree", "-r", "-l", "-z", commit], String::new()).await?;
        let entry = |line: &[u8]| {
            let (details, path) = str::from_utf8(line).ok()?.split_once('\t')?;
            let [mode, "blob", id, size] = Vec::from_iter(details.split_whitespace())[..] else {
                return None;
            };
            let is_hidden =
                path.split('/').any(|name| name.starts_with('.')) || path.contains(char::is_control);
            let blob = Some(Blob { id: id.to_owned(), size: size.parse().ok()? });
            (!is_hidden).then(|| Entry { path: path.to_owned(), blob, is_link: mode == "120000" })
        };
        let mut entries: Vec<_> = output.split(|&byte| byte == 0).filter_map(entry).collect();
        let links =
            entries.iter().filter(|entry| entry.is_link).map(|link| format!("{commit}:{}", link.path));
        let targets = self.find(links.collect()).await?;
        entries
            .iter_mut()
            .filter(|entry| entry.is_link)
            .zip(targets)
            .for_each(|(link, target)| link.blob = target);
        Ok(entries)
    }

    /// The blob of each `COMMIT:PATH`. Git follows links, but only within the commit.
    pub(super) async fn find(&self, names: Vec<String>) -> Result<Vec<Option<Blob>>, String> {
        let mut output = self.batch(&["cat-file", "--batch-check", "--follow-symlinks"], &names).await?;
        let mut next = || {
            let header = take_line(&mut output)?;
            match Vec::from_iter(header.split(' '))[..] {
                [id, "blob", size] => Some(Blob { id: id.to_owned(), size: size.parse().ok()? }),
                ["symlink" | "dangling" | "loop" | "notdir", size] => {
                    take(&mut output, size.parse().ok()?).and(None)
                }
                _ => None,
            }
        };
        Ok(names.iter().map(|_| next()).collect())
    }

    pub(super) async fn read(&self, ids: Vec<String>) -> Result<Vec<Bytes>, String> {
        let mut output = self.batch(&["cat-file", "--batch"], &ids).await?;
        let mut next = || {
            let size = take_line(&mut output)?.rsplit_once(" blob ")?.1.parse().ok()?;
            // A slice would keep the whole output alive.
            take(&mut output, size).map(|content| Bytes::copy_from_slice(&content))
        };
        ids.iter().map(|id| next().ok_or_else(|| format!("the copy of the repository lacks {id}"))).collect()
    }

    /// The commits up to `commit` that touch `pathspecs`, newest first, as its branch saw them.
    pub(super) async fn log(
        &self,
        commit: &str,
        pathspecs: &[String],
        skip: usize,
        count: usize,
    ) -> Result<Vec<Logged>, String> {
        let (skip, count) = (format!("--skip={skip}"), format!("--max-count={count}"));
        let mut arguments =
            vec!["-c", "core.quotePath=false", "-c", "log.follow=false", "log", "--first-parent", "-m"];
        arguments.extend([
            "--root",
            "--name-only",
            "--no-renames",
            "--no-show-signature",
            "--format=%x00%H%n%P%n%ct%n%an%n%s",
        ]);
        arguments
            .extend([&skip, &count, commit, "--"].into_iter().chain(pathspecs.iter().map(String::as_str)));
        let output = self.local(&arguments, String::new()).await?;
        let entry = |text: &str| {
            let mut lines = text.split('\n').map(|line| line.replace(char::is_control, " "));
            let (id, parents, seconds) = (lines.next()?, lines.next()?, lines.next()?.parse().ok()?);
            let create_time = Some(prost_types::Timestamp { seconds, nanos: 0 });
            let commit = Commit { id, author: lines.next()?, subject: lines.next()?, create_time };
            let parent = parents.split_whitespace().next().map(String::from);
            Some(Logged { commit, parent, paths: lines.filter(|path| !path.is_empty()).collect() })
        };
        Ok(String::from_utf8_lossy(&output).split('\0').filter_map(entry).collect())
    }

    async fn batch(&self, arguments: &[&str], lines: &[String]) -> Result<Bytes, String> {
        if lines.is_empty() { Ok(Bytes::new()) } else { self.local(arguments, lines.join("\n") + "\n").await }
    }

    async fn local(&self, arguments: &[&str], input: String) -> Result<Bytes, String> {
        let mut command = self.command();
        command.args(arguments);
        run(command, input, LOCAL_TIME).await
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        FOREIGN_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        command.env("LC_ALL", "C").arg("--git-dir").arg(&self.0);
        command
    }

    /// Replicas on one machine can share a data folder.
    async fn lock(&self) -> Result<fs::File, String> {
        let file = fs::File::create(self.0.join("weft-writer")).map_err(|error| error.to_string())?;
        while let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            time::sleep(Duration::from_millis(20)).await;
        }
        Ok(file)
    }

    /// A git that was killed leaves them, and they would fail every later fetch.
    fn remove_stale_locks(&self) {
        let root = glob::Pattern::escape(&self.0.to_string_lossy());
        let patterns = ["*.lock", "refs/**/*.lock"].map(|pattern| glob::glob(&format!("{root}/{pattern}")));
        for paths in patterns.into_iter().flatten() {
            paths.flatten().for_each(|lock| drop(fs::remove_file(lock)));
        }
    }
}

fn take_line(output: &mut Bytes) -> Option<String> {
    let length = output.iter().position(|&byte| byte == b'\n')?;
    take(output, length).map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// Takes `length` bytes, and drops the newline after them.
fn take(output: &mut Bytes, length: usize) -> Option<Bytes> {
    (length < output.len()).then(|| output.split_to(length + 1).slice(..length))
}

async fn run(mut command: Command, input: String, limit: Duration) -> Result<Bytes, String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child =
        command.spawn().map_err(|error| format!("cannot run git, which must be installed: {error}"))?;
    let mut group = ProcessGroup(child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw));
    let stdin = child.stdin.take();
    let write = async move {
        if let Some(mut stdin) = stdin {
            // If git stops reading, its status says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let both = time::timeout(limit, async { tokio::join!(write, child.wait_with_output()).1 }).await;
    let output =
        both.map_err(|_| format!("git did not finish in {limit:?}"))?.map_err(|error| error.to_string())?;
    group.0 = None;
    if output.status.success() {
        return Ok(output.stdout.into());
    }
    let words = String::from_utf8_lossy(&output.stderr).replace(char::is_control, " ");
    Err(format!("git failed: {:.MAX_CAUSE_CHARS$}", Vec::from_iter(words.split_whitespace()).join(" ")))
}
