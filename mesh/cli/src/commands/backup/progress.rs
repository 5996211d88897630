//! Says on standard error how far the work is: in place on a terminal, and elsewhere in a line now and then.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

const ON_A_TERMINAL: Duration = Duration::from_millis(100);
const IN_A_LOG: Duration = Duration::from_secs(5);
const CLEAR_LINE: &str = "\r\x1b[K";

pub(super) struct Progress {
    task: String,
    is_terminal: bool,
    started: Instant,
    shown: Instant,
}

impl Progress {
    pub(super) fn start(task: String) -> Self {
        let now = Instant::now();
        let progress = Self { task, is_terminal: io::stderr().is_terminal(), started: now, shown: now };
        progress.show("...");
        progress
    }

    /// `expected` can be a guess.
    pub(super) fn reach(&mut self, done: u64, expected: u64) {
        if self.shown.elapsed() >= if self.is_terminal { ON_A_TERMINAL } else { IN_A_LOG } {
            self.shown = Instant::now();
            let percent = (100 * done / expected.max(1)).min(99);
            self.show(&format!(": {percent}% after {} s", self.started.elapsed().as_secs()));
        }
    }

    pub(super) fn finish(self) {
        self.show(&format!(": done in {:.1} s", self.started.elapsed().as_secs_f64()));
    }

    fn show(&self, state: &str) {
        let (before, after) = if self.is_terminal { (CLEAR_LINE, "") } else { ("", "\n") };
        let _ = write!(io::stderr(), "{before}{}{state}{after}", self.task);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal {
            let _ = writeln!(io::stderr());
        }
    }
}
