//! Writes lines on a thread of its own, so that a slow reader holds up no call.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;

/// Past this, lines are dropped and counted.
const MAX_WAITING_BYTES: usize = 8 << 20;
/// A pipe takes this much in one piece, so that another writer cannot cut into a line.
const PIPE_BUF: usize = 4096;
/// Under load, lines gather for this long and share a wake-up.
const REST: Duration = Duration::from_millis(2);
const FLUSH_TIME: Duration = Duration::from_secs(1);

static ALL: Mutex<Vec<Sink>> = Mutex::new(Vec::new());

/// Lasts as long as the process. Clones share everything.
#[derive(Clone)]
pub struct Sink(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_changed: Condvar,
    dropped: Counter,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    is_writing: bool,
}

impl Sink {
    /// One that writes to this file.
    pub fn new(file: impl Write + Send + 'static) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let sink = Self(shared.clone());
        thread::Builder::new().name("weft-log".into()).spawn(move || shared.run(file))?;
        ALL.lock().push(sink.clone());
        Ok(sink)
    }

    /// For standard output or error. It bypasses their locks, which a stalled write would hold for ever.
    pub fn of_stream(stream: impl AsFd) -> io::Result<Self> {
        Self::new(File::from(stream.as_fd().try_clone_to_owned()?))
    }

    /// Adds a line with its line end, unless too many wait.
    pub fn write(&self, line: &[u8]) {
        let mut queue = self.0.queue.lock();
        if queue.lines.len() + line.len() > MAX_WAITING_BYTES {
            self.0.dropped.inc();
        } else {
            queue.lines.extend_from_slice(line);
            self.0.has_changed.notify_all();
        }
    }

    /// Counts the lines that found no room, or could not be written.
    pub fn dropped(&self) -> Counter {
        self.0.dropped.clone()
    }
}

impl Shared {
    fn run(&self, mut file: impl Write) {
        loop {
            let mut queue = self.queue.lock();
            queue.is_writing = false;
            self.has_changed.notify_all();
            self.has_changed.wait_while(&mut queue, |queue| queue.lines.is_empty());
            let lines = std::mem::replace(&mut *queue, Queue { lines: Vec::new(), is_writing: true }).lines;
            drop(queue);

            let mut rest = &lines[..];
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(piece_length(rest));
                if file.write_all(piece).is_err() {
                    self.dropped.inc_by(piece.iter().filter(|&&byte| byte == b'\n').count() as u64);
                }
            }
            thread::sleep(REST);
        }
    }
}

/// As many whole lines as a pipe takes in one piece, or else the first alone.
fn piece_length(lines: &[u8]) -> usize {
    let is_end = |byte: &u8| *byte == b'\n';
    let fitting = &lines[..lines.len().min(PIPE_BUF)];
    let end = fitting.iter().rposition(is_end).or_else(|| lines.iter().position(is_end));
    end.map_or(lines.len(), |end| end + 1)
}

pub(super) fn flush_all() {
    let deadline = Instant::now() + FLUSH_TIME;
    for Sink(shared) in &*ALL.lock() {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.lines.is_empty();
        shared.has_changed.wait_while_until(&mut shared.queue.lock(), is_busy, deadline);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_reader_that_stalls_costs_whole_lines_and_holds_up_nobody() {
        let (reader, writer) = io::pipe().unwrap();
        let (sink, line) = (Sink::new(writer).unwrap(), format!("{}\n", "x".repeat(999)));
        (0..30_000).for_each(|_| sink.write(line.as_bytes()));
        let kept = 30_000 - sink.dropped().get() as usize;
        assert!((8_000..18_000).contains(&kept), "{kept}");
        assert!(BufReader::new(reader).lines().take(kept).all(|read| read.unwrap() == line.trim_end()));
    }
}
