//! A running proxy: its processes, what they use, and their end.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::time::clock_getcpuclockid;
use nix::unistd::{Pid, getpgid};

/// A process group, which is killed when this is dropped.
pub struct Process {
    leader: Child,
    group: Pid,
}

impl Process {
    pub fn start(program: &Path, arguments: &[String], cores: &str, log: &Path) -> Result<Self> {
        let log = File::create(log)?;
        // setpriv has the kernel end the proxy even if the harness is killed outright.
        let leader = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "taskset", "--cpu-list", cores])
            .arg(program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .context("cannot run setpriv: install the Debian package util-linux")?;
        Ok(Self { group: Pid::from_raw(leader.id() as i32), leader })
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.leader.try_wait()? {
            Some(status) => bail!("the proxy ended with {status}"),
            None => Ok(()),
        }
    }

    /// Lists the group's processes now, so that reading their clocks later is instant.
    pub fn members(&self) -> Result<Members> {
        let pids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .map(Pid::from_raw);
        Ok(Members(pids.filter(|&pid| getpgid(Some(pid)) == Ok(self.group)).collect()))
    }

    /// Asks the proxy to end, and kills it if it takes too long.
    pub async fn stop(mut self) {
        let _ = killpg(self.group, Signal::SIGTERM);
        let deadline = Instant::now() + Duration::from_secs(3);
        while self.ensure_running().is_ok() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = killpg(self.group, Signal::SIGKILL);
        let _ = self.leader.wait();
    }
}

pub struct Members(Vec<Pid>);

impl Members {
    /// User and system time. A process's clock counts nanoseconds, and keeps those of ended threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let times = self.0.iter().map(|&pid| clock_getcpuclockid(pid)?.now().map(Duration::from));
        times.sum::<Result<_, _>>().context("cannot read the proxy's CPU clock")
    }

    pub fn peak_resident_kib(&self) -> Result<u64> {
        let peak = |pid| -> Option<u64> {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
            line.split_whitespace().next()?.parse().ok()
        };
        self.0.iter().map(peak).sum::<Option<_>>().context("cannot read the proxy's peak memory")
    }
}
