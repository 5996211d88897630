//! A child process of the `weft` binary.

use std::{
    fs,
    net::SocketAddr,
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::NamedTempFile;

use super::eventually;

/// The binary with these arguments, deaf to the `WEFT_` variables of whoever runs the tests.
pub fn weft_command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weft"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"WEFT_")) {
        command.env_remove(name);
    }
    command.args(arguments);
    command
}

#[cfg(target_os = "linux")]
fn status_number(process: u32, field: &str) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}

/// Dropping it kills the process.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Output {
    /// Nothing if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Its input stays open until it is dropped, so a grandchild that reads it ends then too.
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    /// It can lag behind the replies. To expect a line, use [`Process::logs`].
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// The most memory that it has held, in MiB.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        status_number(self.child.id(), "VmHWM:").unwrap() >> 10
    }

    /// The memory that it holds now, in KiB.
    #[cfg(target_os = "linux")]
    pub fn memory(&self) -> usize {
        status_number(self.child.id(), "VmRSS:").unwrap()
    }

    #[cfg(target_os = "linux")]
    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    #[cfg(target_os = "linux")]
    pub fn children(&self) -> Vec<Pid> {
        let ids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let children = ids.filter(|&id| status_number(id, "PPid:") == Some(self.child.id() as usize));
        children.map(|id| Pid::from_raw(id.try_into().unwrap())).collect()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "it has already ended");
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Waits for a whole line of output that has `text`, and gives it.
    pub async fn prints(&mut self, text: &str) -> String {
        let mut found = None;
        eventually(&format!("it prints {text:?}"), async || {
            let (was_running, stdout) = (self.is_running(), self.stdout());
            let mut lines = stdout.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            found = lines.find(|line| line.contains(text)).map(str::to_owned);
            assert!(found.is_some() || was_running, "it ended without printing {text:?}");
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub async fn logs(&self, text: &str) {
        eventually(&format!("it logs {text:?}"), async || self.log().contains(text)).await;
    }

    pub async fn exit(&mut self) -> Output {
        eventually("the process exits", async || !self.is_running()).await;
        Output { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.log() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- process {}\n{}{}", self.child.id(), self.stdout(), self.log());
        }
    }
}

impl Output {
    /// What a command printed that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// The message of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{self:?}");
        self.stderr
    }
}

/// `weft demo`: a backend that can be killed or frozen.
pub struct Demo {
    pub process: Process,
    pub address: SocketAddr,
}

impl Demo {
    pub async fn start(version: &str) -> Self {
        let mut process =
            Process::spawn(&mut weft_command(&["demo", "--listen", "127.0.0.1:0", "--version", version]));
        let address = process.prints("is listening on").await.rsplit(' ').next().unwrap().parse().unwrap();
        Self { process, address }
    }
}
