//! A Redis or a PostgreSQL that belongs to one test, which may kill it.

use std::{
    fs,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use crate::support::*;

const NOBODY: u32 = 65_534;

pub struct Server {
    pub url: String,
    process: Option<Process>,
    command: Command,
    /// What it logs when it is ready.
    greeting: &'static str,
    port: ClosedPort,
    _folder: TempDir,
}

/// Debian keeps the server's programs off PATH, and they refuse to run as root.
fn postgres_program(name: &str, folder: &TempDir) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let program =
        versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    let mut command = Command::new(program.unwrap_or_else(|| PathBuf::from(name)));
    if [0, NOBODY].contains(&folder.path().metadata().unwrap().uid()) {
        chown(folder, Some(NOBODY), None).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).args(["-D", "data"]);
    command
}

impl Server {
    /// One that syncs every write.
    pub async fn redis() -> Self {
        let (port, folder) = (ClosedPort::at(ANY_PORT), TempDir::new().unwrap());
        let mut command = Command::new("redis-server");
        command.current_dir(&folder).args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.address().port().to_string(),
        ]);
        command.args(["--save", "", "--appendonly", "yes", "--appendfsync", "always"]);
        Self::start(
            format!("redis://{}", port.address()),
            command,
            "Ready to accept connections",
            port,
            folder,
        )
        .await
    }

    pub async fn postgres() -> Self {
        let (port, folder) = (ClosedPort::at(ANY_PORT), TempDir::new().unwrap());
        let options = ["--username=weft", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"];
        Process::spawn(postgres_program("initdb", &folder).args(options)).exit().await.success();
        let mut command = postgres_program("postgres", &folder);
        command.args(["-h", "127.0.0.1", "-k", "", "-p", &port.address().port().to_string()]);
        let url = format!("postgres://weft@{}/postgres", port.address());
        Self::start(url, command, "ready to accept connections", port, folder).await
    }

    async fn start(
        url: String,
        command: Command,
        greeting: &'static str,
        port: ClosedPort,
        folder: TempDir,
    ) -> Self {
        let mut server = Self { url, process: None, command, greeting, port, _folder: folder };
        server.restart().await;
        server
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Signals it and its children, each of which PostgreSQL puts in a process group of its own.
    #[cfg(target_os = "linux")]
    pub fn signal_all(&mut self, signal: nix::sys::signal::Signal) {
        let process = self.process.as_mut().unwrap();
        // Stopped, it neither starts a child nor frees the id of one that ends.
        process.signal(SIGSTOP);
        for child in process.children() {
            let _ = nix::sys::signal::kill(child, signal);
        }
        process.signal(signal);
        if ![SIGSTOP, SIGCONT].contains(&signal) {
            process.signal(SIGCONT);
        }
    }

    /// `kill -9`, and a start on the same port and data.
    pub async fn restart(&mut self) {
        self.process = None;
        eventually("the server is ready", async || {
            // PostgreSQL does not start until the children of the old one have noticed its death.
            self.process.take_if(|process| !process.is_running());
            let process = self.process.get_or_insert_with(|| Process::spawn(&mut self.command));
            (process.stdout() + &process.log()).contains(self.greeting)
        })
        .await;
    }
}

impl Drop for Server {
    /// After SIGQUIT, PostgreSQL ends its children and frees its shared memory.
    fn drop(&mut self) {
        #[cfg(target_os = "linux")]
        if self.process.as_mut().is_some_and(Process::is_running) {
            self.signal_all(SIGCONT);
        }
        let Some(process) = self.process.as_mut().filter(|_| self.url.starts_with("postgres")) else {
            return;
        };
        if process.is_running() {
            process.signal(SIGQUIT);
        }
        let started = Instant::now();
        while process.is_running() && started.elapsed() < PATIENCE {
            std::thread::sleep(ms(10));
        }
    }
}
