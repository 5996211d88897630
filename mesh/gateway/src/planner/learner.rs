//! Keeps one instance's schema current.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, mpsc},
    time,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};
use weft_client::{
    Channel,
    schema::{Schema, learn},
    transport::{Endpoint, Transport},
};
use weft_proto::discovery::{Instance, Protocol, TlsPolicy};
use weft_tls::Connector;
use weft_wire::AddressGuard;

use super::BackendId;

/// A redeploy closes the connection, which is noticed at once. This is for one behind a load balancer.
const INTERVAL: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(2);
const TIME_LIMIT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 64;

/// The result of asking an instance.
pub(crate) struct Lesson {
    pub(super) backend: BackendId,
    pub(super) instance: String,
    /// Nothing if it could not be asked.
    pub(super) schema: Option<Schema>,
}

pub(crate) struct Learners {
    /// Apart from that of calls, so that asking neither shares their connections nor ejects an instance.
    transport: Transport,
    turns: Arc<Semaphore>,
    lessons: mpsc::Sender<Lesson>,
}

impl Learners {
    pub(crate) fn new(guard: AddressGuard, tls: Connector) -> (Self, mpsc::Receiver<Lesson>) {
        let (lessons, receiver) = mpsc::channel(AT_ONCE);
        let transport = Transport::for_checks(guard, tls);
        (Self { transport, turns: Arc::new(Semaphore::new(AT_ONCE)), lessons }, receiver)
    }

    /// Nothing for an instance without a gRPC port.
    pub(super) fn start(
        &self,
        backend: &BackendId,
        instance: &Instance,
        tls: Option<&TlsPolicy>,
    ) -> Option<AbortOnDropHandle<()>> {
        let endpoint = self
            .transport
            .endpoint_of(instance, None, tls)
            .filter(|endpoint| endpoint.protocol() == Protocol::Grpc)?;
        let learner = Learner {
            backend: backend.clone(),
            instance: instance.id.clone(),
            is_exposed: instance.exposed,
            endpoint,
            turns: self.turns.clone(),
            lessons: self.lessons.clone(),
        };
        Some(AbortOnDropHandle::new(tokio::spawn(learner.run())))
    }
}

struct Learner {
    backend: BackendId,
    instance: String,
    is_exposed: bool,
    endpoint: Endpoint,
    turns: Arc<Semaphore>,
    lessons: mpsc::Sender<Lesson>,
}

impl Learner {
    async fn run(self) {
        let channel = Channel::to_endpoints(vec![self.endpoint.clone()]);
        let (mut retry, mut last_problem) = (FIRST_RETRY, None);
        loop {
            let turn = self.turns.acquire().await;
            let learned = time::timeout(TIME_LIMIT, Box::pin(learn(channel.clone()))).await;
            let learned = learned.unwrap_or_else(|_| Err(Status::deadline_exceeded("it does not answer")));
            drop(turn);
            let problem = learned.as_ref().err().map(Status::code);
            if let Err(status) = &learned
                && self.is_exposed
                && problem != last_problem
            {
                self.warn(status);
            }
            last_problem = problem;
            let schema =
                learned.ok().or_else(|| (problem == Some(Code::Unimplemented)).then(Schema::default));
            let _ = self
                .lessons
                .send(Lesson { backend: self.backend.clone(), instance: self.instance.clone(), schema })
                .await;
            time::sleep(FIRST_RETRY).await;
            if problem == Some(Code::Unavailable) {
                time::sleep(retry).await;
                retry = (2 * retry).min(LAST_RETRY);
            } else {
                retry = FIRST_RETRY;
                let _ = time::timeout(INTERVAL, self.endpoint.disconnected()).await;
            }
        }
    }

    fn warn(&self, status: &Status) {
        let (service, id) = (self.backend.to_string(), &self.instance);
        match status.code() {
            // Its health check reports that.
            Code::Unavailable => {}
            Code::Unimplemented => {
                tracing::warn!(
                    service,
                    id,
                    "an exposed instance has no gRPC reflection: turn it on there, or write a route"
                );
            }
            _ => tracing::warn!(
                service,
                id,
                cause = status.message(),
                "cannot learn an exposed instance's services"
            ),
        }
    }
}
