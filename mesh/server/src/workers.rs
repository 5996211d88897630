//! The threads that serve a listener's connections.

use std::{io, sync::Arc};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

/// How many tasks run between two looks at the sockets. More than tokio's 61, so that the calls that
/// arrived together also leave together, in few system calls.
const TASKS_PER_TURN: u32 = 1024;

/// A connection and all its calls stay on one worker, which shares no lock of h2's with another.
pub struct Workers(Vec<Worker>);

struct Worker {
    runtime: Handle,
    /// Each of its connections holds a clone.
    connections: Arc<()>,
    _stop: Option<oneshot::Sender<()>>,
}

impl Workers {
    /// Starts `count` threads, which end when this is dropped.
    pub fn spawn(count: usize) -> io::Result<Self> {
        let spawn = |index| {
            let runtime =
                Builder::new_current_thread().enable_all().event_interval(TASKS_PER_TURN).build()?;
            let (stop, stopped) = oneshot::channel();
            let worker =
                Worker { runtime: runtime.handle().clone(), connections: Arc::default(), _stop: Some(stop) };
            std::thread::Builder::new()
                .name(format!("worker-{index}"))
                .spawn(move || runtime.block_on(stopped))?;
            Ok(worker)
        };
        (0..count.max(1)).map(spawn).collect::<io::Result<_>>().map(Self)
    }

    /// Serves on the caller's runtime.
    pub fn current() -> Self {
        Self(vec![Worker { runtime: Handle::current(), connections: Arc::default(), _stop: None }])
    }

    /// Runs a connection on the worker that has fewest. `serve` is told that worker's index.
    pub(crate) fn run<F: Future<Output = ()> + Send + 'static>(&self, serve: impl FnOnce(usize) -> F) {
        let workers = self.0.iter().enumerate();
        if let Some((index, worker)) =
            workers.min_by_key(|(_, worker)| Arc::strong_count(&worker.connections))
        {
            let (counted, connection) = (worker.connections.clone(), serve(index));
            worker.runtime.spawn(async move {
                connection.await;
                drop(counted);
            });
        }
    }
}
