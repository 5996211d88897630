//! Keeps the load and the server on different cores.

use anyhow::{Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

pub struct Cores {
    pub load: usize,
    spare: Vec<usize>,
}

impl Cores {
    /// Pins this thread, and those it starts later, to the first core that it may use.
    pub fn claim() -> Result<Self> {
        let this_thread = Pid::from_raw(0);
        let allowed = sched_getaffinity(this_thread)?;
        let mut spare: Vec<_> =
            (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect();
        ensure!(spare.len() >= 2, "two cores are needed: one for the server and one for the load");
        let load = spare.remove(0);
        let mut pinned = CpuSet::new();
        pinned.set(load)?;
        sched_setaffinity(this_thread, &pinned)?;
        Ok(Self { load, spare })
    }

    /// The cores for a server with this many workers, as `taskset` lists them.
    pub fn for_server(&self, workers: u16) -> String {
        let cores: Vec<_> = self.spare.iter().take(workers.into()).map(usize::to_string).collect();
        cores.join(",")
    }

    /// A server's core and the load's, for a JVM that is not being measured yet.
    pub fn both(&self) -> String {
        format!("{},{}", self.load, self.for_server(1))
    }
}

pub fn model() -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    model.map_or("unknown", |(_, model)| model).to_owned()
}
