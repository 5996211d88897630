//! `redis-server` processes on loopback, in folders of their own.

use std::{
    fs,
    process::{Child, Command, Stdio},
};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{PATIENCE, eventually};

const SAFE: &str = "save ''\nappendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0";
const REPLICATED: &str = "min-replicas-to-write 1";
const SLOTS: usize = 16_384;

/// Dropping it kills the process.
pub struct Node {
    pub port: u16,
    password: Option<String>,
    child: Child,
    folder: TempDir,
    _held: TcpSocket,
}

/// A Redis of any shape. A Cluster's masters come first, and so does the master before its replicas.
pub struct Servers {
    pub url: String,
    pub nodes: Vec<Node>,
    /// The Cluster's own ports.
    _held: Vec<TcpSocket>,
}

/// While the socket lives, only a server that asks for this port gets it.
fn hold_port() -> (u16, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (socket.local_addr().unwrap().port(), socket)
}

impl Node {
    async fn start(config: &str) -> Self {
        let (folder, (port, _held)) = (TempDir::new().unwrap(), hold_port());
        let file = format!("bind 127.0.0.1\nport {port}\nlogfile log\n{config}\n");
        fs::write(folder.path().join("redis.conf"), file).unwrap();
        let mut command = Command::new("redis-server");
        command.arg("redis.conf").args(config.contains("sentinel monitor").then_some("--sentinel"));
        let child = command.current_dir(&folder).spawn().expect("redis-server must be installed");
        let password = config.lines().find_map(|line| line.strip_prefix("requirepass ")).map(str::to_owned);
        let node = Self { port, password, child, folder, _held };
        node.says("PING", "PONG").await;
        node
    }

    fn try_ask<T: FromRedisValue>(&self, words: &str) -> RedisResult<T> {
        let client = redis::Client::open(("127.0.0.1", self.port))?;
        let mut connection = client.get_connection_with_timeout(PATIENCE)?;
        if let Some(password) = &self.password {
            redis::cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        redis::Cmd::new().arg(Vec::from_iter(words.split(' '))).query(&mut connection)
    }

    pub fn ask<T: FromRedisValue>(&self, words: &str) -> T {
        self.try_ask(words).expect(words)
    }

    pub fn run(&self, words: &str) {
        self.ask(words)
    }

    async fn says(&self, words: &str, part: &str) {
        let has_part = async || self.try_ask(words).is_ok_and(|reply: String| reply.contains(part));
        eventually(&format!("{words} says {part}"), has_part).await;
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            eprintln!("--- redis-server on {}\n{log}", self.port);
        }
    }
}

impl Servers {
    /// Each of these is safe, unless `config` says otherwise.
    pub async fn single(config: &str) -> Self {
        let node = Node::start(&format!("{SAFE}\n{config}")).await;
        Self { url: format!("redis://127.0.0.1:{}", node.port), nodes: vec![node], _held: Vec::new() }
    }

    /// The last node is the Sentinel, which starts a failover after `down_ms`.
    pub async fn sentinel(replicas: usize, config: &str, sentinel_config: &str, down_ms: u32) -> Self {
        let config = format!("{SAFE}\n{REPLICATED}\n{config}");
        let mut nodes = vec![Node::start(&config).await];
        let master = format!("127.0.0.1 {}", nodes[0].port);
        for _ in 0..replicas {
            nodes.push(Node::start(&format!("{config}\nreplicaof {master}")).await);
            nodes.last().unwrap().says("INFO replication", "master_link_status:up").await;
        }
        nodes[0].says("INFO replication", &format!("min_slaves_good_slaves:{replicas}")).await;
        let watch = format!(
            "sentinel monitor main {master} 1\nsentinel down-after-milliseconds main {down_ms}\n\
             sentinel failover-timeout main 5000\n{sentinel_config}"
        );
        let sentinel = Node::start(&watch).await;
        sentinel.says("INFO sentinel", &format!("slaves={replicas}")).await;
        let url = format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port);
        nodes.push(sentinel);
        Self { url, nodes, _held: Vec::new() }
    }

    /// Three masters, each with this many replicas.
    pub async fn cluster(replicas: usize, config: &str) -> Self {
        let (buses, _held): (Vec<_>, Vec<_>) = (0..3 * (1 + replicas)).map(|_| hold_port()).unzip();
        let (mut nodes, rule) = (Vec::new(), if replicas > 0 { REPLICATED } else { "" });
        for (index, bus) in buses.iter().enumerate() {
            let node =
                Node::start(&format!("{SAFE}\n{rule}\ncluster-enabled yes\ncluster-port {bus}\n{config}"))
                    .await;
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            if index < 3 {
                node.run(&format!(
                    "CLUSTER ADDSLOTSRANGE {} {}",
                    index * SLOTS / 3,
                    (index + 1) * SLOTS / 3 - 1
                ));
            }
            for (other, bus) in std::iter::zip::<&Vec<Node>, _>(&nodes, &buses) {
                node.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.port));
            }
            nodes.push(node);
        }
        for (index, node) in nodes.iter().enumerate().skip(3) {
            let master: String = nodes[index % 3].ask("CLUSTER MYID");
            node.says(&format!("CLUSTER REPLICATE {master}"), "OK").await;
        }
        for (index, node) in nodes.iter().enumerate() {
            node.says("CLUSTER INFO", "cluster_state:ok").await;
            let knows_all =
                async || node.ask::<String>("CLUSTER NODES").matches("slave").count() == 3 * replicas;
            eventually("a node knows the replicas", knows_all).await;
            if index >= 3 {
                node.says("INFO replication", "master_link_status:up").await;
            } else if replicas > 0 {
                node.says("INFO replication", "state=online").await;
            }
        }
        let hosts = Vec::from_iter(nodes[..3].iter().map(|node| format!("127.0.0.1:{}", node.port)));
        Self { url: format!("redis+cluster://{}", hosts.join(",")), nodes, _held }
    }

    /// Keeps them for all tests, and gives the URL. A static is never dropped, so a shell ends them when
    /// its input closes, which it does however this process ends.
    pub fn share(self) -> String {
        let pids = Vec::from_iter(self.nodes.iter().map(|node| node.child.id().to_string())).join(" ");
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("trap '' INT; read -r _; kill -9 {pids}; rm -rf \"$@\""), "sh"]);
        let reaper =
            shell.args(self.nodes.iter().map(|node| node.folder.path())).stdin(Stdio::piped()).spawn();
        Box::leak(Box::new((self, reaper.unwrap()))).0.url.clone()
    }
}
