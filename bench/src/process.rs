//! A running server: its processes, what they use, and their end.

use std::fs::{self, File};
use std::ops::Add;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, killpg};
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::{Pid, getpgid};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::program;

/// A folder for a server's files, removed when it is dropped.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix("weft-bench-").tempdir()?)
}

/// The load's, since it runs on this thread.
pub fn own_cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

/// A process group, which is killed when this is dropped.
pub struct Process {
    leader: Child,
    group: Pid,
    log: PathBuf,
}

impl Process {
    pub fn start(program: &Path, arguments: &[String], cores: &str, log: &Path) -> Result<Self> {
        let output = File::create(log)?;
        // setpriv has the kernel end the server even if the harness is killed outright.
        let leader = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "taskset", "--cpu-list", cores])
            .arg(program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .process_group(0)
            .spawn()
            .context("cannot run setpriv: install the Debian package util-linux")?;
        Ok(Self { group: Pid::from_raw(leader.id() as i32), leader, log: log.into() })
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.leader.try_wait()? {
            Some(status) => bail!("the server ended with {status}"),
            None => Ok(()),
        }
    }

    /// Lists the group's processes now, so that reading their clocks later is instant.
    pub fn members(&self) -> Result<Members> {
        Members::matching(|pid| getpgid(Some(pid)) == Ok(self.group))
    }

    /// Moves every thread to these cores.
    pub fn move_to(&self, cores: &str) -> Result<()> {
        Members(vec![self.group]).move_to(cores)
    }

    /// Repeats `call` until the server has started and answers it.
    pub async fn first_success<T>(&mut self, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        self.first_success_within(Duration::from_secs(60), call).await
    }

    pub async fn first_success_within<T>(
        &mut self,
        limit: Duration,
        call: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + limit;
        loop {
            self.ensure_running()?;
            match timeout(Duration::from_secs(10), call()).await.context("no reply").flatten() {
                Ok(reply) => return Ok(reply),
                Err(error) if Instant::now() > deadline => return Err(error.context("no call succeeded")),
                Err(_) => sleep(Duration::from_millis(5)).await,
            }
        }
    }

    /// Asks the server to end, and kills it if it takes too long. A failed `outcome` gains the log's end.
    pub async fn stop<T>(mut self, outcome: Result<T>) -> Result<T> {
        let _ = killpg(self.group, Signal::SIGTERM);
        let deadline = Instant::now() + Duration::from_secs(3);
        while self.ensure_running().is_ok() && Instant::now() < deadline {
            sleep(Duration::from_millis(5)).await;
        }
        outcome.map_err(|error| {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            anyhow!("{error:#}\n{}", lines[lines.len().saturating_sub(20)..].join("\n"))
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = killpg(self.group, Signal::SIGKILL);
        let _ = self.leader.wait();
    }
}

pub struct Members(Vec<Pid>);

impl FromIterator<Self> for Members {
    fn from_iter<I: IntoIterator<Item = Self>>(groups: I) -> Self {
        Self(groups.into_iter().flat_map(|group| group.0).collect())
    }
}

impl Members {
    /// A process and its children, for a server whose children leave its group.
    pub fn family(parent: Pid) -> Result<Self> {
        Self::matching(|pid| pid == parent || status(pid, "PPid:") == Some(parent.as_raw()))
    }

    fn matching(belongs: impl Fn(Pid) -> bool) -> Result<Self> {
        let pids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .map(Pid::from_raw);
        Ok(Self(pids.filter(|&pid| belongs(pid)).collect()))
    }

    pub fn move_to(&self, cores: &str) -> Result<()> {
        self.0.iter().try_for_each(|pid| {
            program::run(Command::new("taskset").args([
                "--all-tasks",
                "--cpu-list",
                "--pid",
                cores,
                &pid.to_string(),
            ]))
        })
    }

    /// User and system time. A process's clock counts nanoseconds, and keeps those of ended threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let time = |pid| clock_getcpuclockid(pid).ok()?.now().ok().map(Duration::from);
        self.sum(time).context("cannot read the server's CPU clock")
    }

    pub fn peak_resident_mib(&self) -> Result<f64> {
        let peak = |pid| status::<f64>(pid, "VmHWM:");
        Ok(self.sum(peak).context("cannot read the server's peak memory")? / 1024.0)
    }

    /// Skips a member that has ended, as a short run of git does.
    fn sum<T: Add<Output = T>>(&self, read: impl Fn(Pid) -> Option<T>) -> Option<T> {
        self.0.iter().copied().filter_map(read).reduce(T::add)
    }
}

fn status<T: FromStr>(pid: Pid, key: &str) -> Option<T> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(key))?;
    line.split_whitespace().next()?.parse().ok()
}
