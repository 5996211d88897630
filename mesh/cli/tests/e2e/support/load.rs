//! Callers that keep calling while a test does something to the mesh.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use weft_proto::demo::EchoRequest;

use super::{echo_client, eventually, soon};

#[derive(Debug, Default)]
pub struct Tally {
    /// By the version that answered.
    pub answers: BTreeMap<String, usize>,
    pub failures: Vec<Status>,
}

pub struct Load {
    tally: Arc<Mutex<Tally>>,
    stop: CancellationToken,
    callers: JoinSet<()>,
}

impl Load {
    /// Keeps `calls` calls in flight, four on each connection.
    pub fn start(address: SocketAddr, calls: usize, request: EchoRequest) -> Self {
        let mut load =
            Self { tally: Arc::default(), stop: CancellationToken::new(), callers: JoinSet::new() };
        let clients = std::iter::repeat_with(|| echo_client(address));
        for mut echo in clients.flat_map(|echo| std::iter::repeat_n(echo, 4)).take(calls) {
            let (tally, stop, request) = (load.tally.clone(), load.stop.clone(), request.clone());
            load.callers.spawn(async move {
                while !stop.is_cancelled() {
                    let reply = echo.echo(request.clone()).await.map(tonic::Response::into_inner);
                    let mut tally = tally.lock().unwrap();
                    match reply {
                        Ok(reply) => {
                            assert_eq!(reply.message, request.message);
                            *tally.answers.entry(reply.version).or_default() += 1;
                        }
                        Err(status) => tally.failures.push(status),
                    }
                }
            });
        }
        load
    }

    /// Waits until this version has answered `count` more calls.
    pub async fn answered_by(&self, version: &str, count: usize) {
        let answers = || self.tally.lock().unwrap().answers.get(version).copied().unwrap_or(0);
        let goal = answers() + count;
        eventually(&format!("{version} answers {count} calls"), async || answers() >= goal).await;
    }

    /// Lets the calls in flight end.
    pub async fn stop(self) -> Tally {
        self.stop.cancel();
        soon(self.callers.join_all()).await;
        std::mem::take(&mut self.tally.lock().unwrap())
    }

    pub async fn assert_no_failure(self) {
        let Tally { answers, failures } = self.stop().await;
        assert!(failures.is_empty(), "{} failed beside {answers:?}, first {:?}", failures.len(), failures[0]);
    }
}
