//! Puts an instance in the registry and keeps it there.

use std::{pin::pin, time::Duration};

use tokio::{net::TcpListener, sync::oneshot, time};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Code, Response, Status,
    transport::server::{Router, TcpIncoming},
};
use weft_proto::discovery::{DeregisterRequest, Instance, Port, RegisterRequest, RenewRequest};

use crate::{Error, Mesh};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const REQUEST_TIME: Duration = Duration::from_secs(3);
/// Between leaving the registry and closing the port, for callers to hear of it.
const NOTICE: Duration = Duration::from_millis(250);
/// tonic alone would wait for ever on a silent socket or an endless stream.
const DRAIN_TIME: Duration = Duration::from_secs(20);

/// Describes an instance. For fields without a method, convert from an [`Instance`].
#[derive(Clone, Debug)]
pub struct Registration(Instance);

impl Registration {
    /// An instance of `service`.
    pub fn new(service: impl Into<String>) -> Self {
        Self(Instance { service: service.into(), ..Instance::default() })
    }

    /// Where callers reach it, as `HOST:PORT`. [`Mesh::serve`] takes this from its listener by default.
    pub fn address(self, address: impl ToString) -> Self {
        Self(Instance { address: address.to_string(), ..self.0 })
    }

    /// Lets the gateway route to its gRPC services, which it must offer by reflection.
    pub fn expose(self) -> Self {
        Self(Instance { exposed: true, ..self.0 })
    }

    /// The version of its software.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self(Instance { version: version.into(), ..self.0 })
    }

    /// Its share of calls relative to the other instances. The default is 1.
    pub fn weight(self, weight: u32) -> Self {
        Self(Instance { weight, ..self.0 })
    }

    /// Adds an entry to its metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.metadata.insert(key.into(), value.into());
        self
    }
}

impl From<Instance> for Registration {
    fn from(instance: Instance) -> Self {
        Self(instance)
    }
}

/// A registration that is being renewed. Dropping it lets the lease run out.
pub struct Registered {
    lease: Lease,
    renewals: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Lease {
    mesh: Mesh,
    instance: Instance,
    id: String,
}

impl Mesh {
    /// Registers an instance, and renews its lease in the background.
    ///
    /// It waits while the mesh is unreachable, and fails only if the mesh refuses.
    pub async fn register(&self, registration: Registration) -> Result<Registered, Error> {
        let mut instance = registration.0;
        if instance.zone.is_empty() {
            instance.zone = self.transport().zone().to_owned();
        }
        let mut lease = Lease { mesh: self.clone(), instance, id: uuid::Uuid::new_v4().to_string() };
        let mut complaint = Complaint::default();
        lease.instance = loop {
            match lease.register().await {
                Ok(instance) => break instance,
                Err(status) if is_passing(&status) => complaint.log("cannot register yet", &status),
                Err(status) => return Err(Error::Refused(Box::new(status))),
            }
            time::sleep(RETRY_PAUSE).await;
        };
        let renewals = AbortOnDropHandle::new(tokio::spawn(lease.clone().keep()));
        Ok(Registered { lease, renewals })
    }

    /// Serves `router` on `listener` as a registered instance.
    ///
    /// When `shutdown` completes it deregisters, then gives calls in flight 20 s to end.
    pub async fn serve(
        &self,
        mut registration: Registration,
        router: Router,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let (instance, local) = (&mut registration.0, listener.local_addr()?);
        if instance.address.is_empty() && instance.ports.is_empty() {
            instance.ports.push(Port { number: local.port().into(), ..Port::default() });
            if instance.host.is_empty() && !local.ip().is_unspecified() {
                instance.host = local.ip().to_string();
            }
        }
        let (stop, stopped) = oneshot::channel::<()>();
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let mut server = pin!(router.serve_with_incoming_shutdown(incoming, async { drop(stopped.await) }));
        let membership = async {
            let mut shutdown = pin!(shutdown);
            let registered = tokio::select! {
                registered = self.register(registration) => registered?,
                () = &mut shutdown => return Ok(()),
            };
            shutdown.await;
            registered.deregister().await;
            Ok::<_, Error>(())
        };
        tokio::select! {
            result = &mut server => return Ok(result?),
            result = membership => result?,
        }
        drop(stop);
        Ok(time::timeout(DRAIN_TIME, server).await.unwrap_or(Ok(()))?)
    }
}

impl Registered {
    /// The instance as the registry took it.
    pub fn instance(&self) -> &Instance {
        &self.lease.instance
    }

    /// Leaves the registry, and waits a moment for callers to hear of it.
    /// If the mesh is unreachable, the lease runs out by itself.
    pub async fn deregister(self) {
        let Self { lease: Lease { mesh, instance, id }, renewals } = self;
        drop(renewals);
        let request = DeregisterRequest { service: instance.service, id: instance.id, lease_id: id };
        match within(REQUEST_TIME, mesh.discovery().deregister(request)).await {
            Ok(_) => time::sleep(NOTICE).await,
            Err(status) => {
                tracing::warn!(cause = status.message(), "cannot deregister; the lease will run out")
            }
        }
    }
}

impl Lease {
    async fn register(&self) -> Result<Instance, Status> {
        let request = RegisterRequest { instance: Some(self.instance.clone()), lease_id: self.id.clone() };
        Ok(within(REQUEST_TIME, self.mesh.discovery().register(request)).await?.instance.unwrap_or_default())
    }

    async fn keep(self) {
        let lease = self.instance.lease.and_then(|lease| Duration::try_from(lease).ok());
        let period = lease.unwrap_or(REQUEST_TIME) / 3;
        let (mut pause, mut complaint) = (period, Complaint::default());
        loop {
            time::sleep(pause).await;
            pause = period;
            match self.renew(period.min(REQUEST_TIME)).await {
                Ok(()) => complaint = Complaint::default(),
                Err(status) => {
                    complaint.log("cannot renew the registration", &status);
                    if is_passing(&status) {
                        pause = RETRY_PAUSE;
                    }
                }
            }
        }
    }

    /// A lease that a newer registration replaced is not taken back until that one ends.
    async fn renew(&self, limit: Duration) -> Result<(), Status> {
        let Instance { service, id, .. } = &self.instance;
        let request = RenewRequest { service: service.clone(), id: id.clone(), lease_id: self.id.clone() };
        match within(limit, self.mesh.discovery().renew(request)).await {
            Err(status) if status.code() == Code::NotFound => self.register().await.map(drop),
            other => other.map(drop),
        }
    }
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let reply =
        time::timeout(limit, call).await.map_err(|_| Status::unavailable("the mesh does not answer"))?;
    reply.map(Response::into_inner)
}

fn is_passing(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled | Code::ResourceExhausted
    )
}

/// Logs a failure once, not on every retry.
#[derive(Default)]
struct Complaint(Option<Code>);

impl Complaint {
    fn log(&mut self, what: &str, status: &Status) {
        if self.0.replace(status.code()) != Some(status.code()) {
            tracing::warn!(cause = status.message(), "{what}; still trying");
        }
    }
}
