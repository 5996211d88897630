//! `weft up`, in a folder of its own.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use super::{ANY_PORT, ClosedPort, Output, Process, http_get, weft_command};

/// The secret of the admin token that [`Setup::admin_token`] declares.
pub const ADMIN_TOKEN: &str = "the-tests-admin-secret";

const PORTS: [&str; 3] = ["gateway", "mesh", "admin"];

/// Settings that send every call to these addresses. More keys of `gateway` may follow, indented.
/// With one worker, all callers meet on the same connections to a backend.
pub fn route_all_to(addresses: &[SocketAddr]) -> String {
    let route = format!("{{name: all, match: /**, addresses: {addresses:?}}}");
    format!("gateway:\n  workers: 1\n  routes: [{route}]\n")
}

/// How to start a [`Weft`].
pub struct Setup {
    folder: TempDir,
    yaml: String,
    listen: [SocketAddr; 3],
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    token: Option<&'static str>,
}

impl Setup {
    /// `yaml` is the start of the settings file, and has anything but `listen`.
    pub fn new(yaml: &str) -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            yaml: yaml.to_owned(),
            listen: [ANY_PORT; 3],
            arguments: Vec::new(),
            environment: Vec::new(),
            token: None,
        }
    }

    /// More arguments for `weft up`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn listen(mut self, port: &str, address: impl ToString) -> Self {
        let index = PORTS.iter().position(|name| *name == port).unwrap();
        self.listen[index] = address.to_string().parse().unwrap();
        self
    }

    /// Declares [`ADMIN_TOKEN`], which the [`Weft`]'s commands and clients then send.
    pub fn admin_token(self) -> Self {
        Self { token: Some(ADMIN_TOKEN), ..self }
    }

    /// Returns once the banner is out.
    pub async fn start(mut self) -> Weft {
        let (process, [gateway, mesh, admin]) = self.launch().await;
        Weft { process, gateway, mesh, admin, held_ports: Vec::new(), setup: self }
    }

    /// The message of a start that must fail.
    pub async fn refusal(self) -> String {
        self.spawn().exit().await.failure()
    }

    fn write_settings(&self) {
        let [gateway, mesh, admin] = self.listen;
        let mut text =
            format!("{}\nlisten: {{gateway: {gateway}, mesh: {mesh}, admin: {admin}}}\n", self.yaml);
        if let Some(secret) = self.token {
            text += &format!("tokens: [{{name: root, kind: admin, secret: {secret}}}]\n");
        }
        // Swapped whole, so that a running process never reads half of it.
        let draft = self.folder.path().join("draft");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.folder.path().join("weft.yaml")).unwrap();
    }

    fn spawn(&self) -> Process {
        self.write_settings();
        let mut command = weft_command(&["up"]);
        Process::spawn(command.args(&self.arguments).envs(self.environment.clone()).current_dir(&self.folder))
    }

    async fn launch(&mut self) -> (Process, [SocketAddr; 3]) {
        let mut process = self.spawn();
        process.prints("Try:").await;
        for line in process.stdout().lines() {
            if let Some((name, address)) = line.trim().split_once(' ')
                && let Some(index) = PORTS.iter().position(|port| *port == name)
            {
                self.listen[index] = address.trim().parse().unwrap();
            }
        }
        (process, self.listen.map(|address| (Ipv4Addr::LOCALHOST, address.port()).into()))
    }
}

/// A running `weft up`. The port of a role that does not run is 0.
pub struct Weft {
    pub process: Process,
    pub gateway: SocketAddr,
    pub mesh: SocketAddr,
    pub admin: SocketAddr,
    held_ports: Vec<ClosedPort>,
    setup: Setup,
}

impl Weft {
    pub async fn up(yaml: &str) -> Self {
        Setup::new(yaml).start().await
    }

    /// One that requires tokens.
    pub async fn guarded() -> Self {
        Setup::new("require_tokens: true").admin_token().start().await
    }

    pub fn token(&self) -> Option<&'static str> {
        self.setup.token
    }

    pub fn data(&self) -> PathBuf {
        self.setup.folder.path().join("weft-data")
    }

    /// `kill -9`. Its ports are kept from other tests, for a restart.
    pub fn kill(&mut self) {
        self.process.kill();
        let ports = [self.gateway, self.mesh, self.admin].into_iter().filter(|address| address.port() > 0);
        self.held_ports = ports.map(ClosedPort::at).collect();
    }

    /// Kills it if it runs, and starts it on the same ports and data.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = self.setup.launch().await.0;
        self.held_ports.clear();
    }

    /// Replaces the YAML that it was started with.
    pub fn rewrite(&mut self, yaml: &str) {
        self.setup.yaml = yaml.to_owned();
        self.setup.write_settings();
    }

    /// A command that is pointed at this mesh.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = weft_command(arguments);
        command.env("WEFT_MESH", self.mesh.to_string()).envs(self.token().map(|token| ("WEFT_TOKEN", token)));
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(&mut self.command(arguments))
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        self.spawn(arguments).exit().await
    }

    pub async fn metrics(&self) -> String {
        let bearer = self.token().map(|token| format!("Bearer {token}"));
        let headers = Vec::from_iter(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        let page = http_get(self.admin, "/metrics", &headers).await;
        assert_eq!(page.status(), 200);
        page.into_body()
    }

    /// The value of a series, written with its labels as `/metrics` has it. One that is absent is 0.
    pub async fn metric(&self, series: &str) -> f64 {
        let metrics = self.metrics().await;
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }
}
