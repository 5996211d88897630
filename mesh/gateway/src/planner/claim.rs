//! Asks the registry for the gRPC names that an exposed service offers.

use std::time::Duration;

use tokio::time;
use tokio_util::task::AbortOnDropHandle;
use weft_client::Mesh;
use weft_proto::discovery::ClaimGrpcServicesRequest;

const RETRY: Duration = Duration::from_secs(1);
const REQUEST_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Claim(Option<(ClaimGrpcServicesRequest, AbortOnDropHandle<()>)>);

impl Claim {
    /// Works towards `wanted`, given the names that the service holds. The result comes by the watch.
    pub(super) fn pursue(&mut self, wanted: ClaimGrpcServicesRequest, held: &[String], mesh: &Mesh) {
        let lacks = wanted.names.iter().any(|name| held.binary_search(name).is_err());
        let has_surplus =
            wanted.release_others && held.iter().any(|name| wanted.names.binary_search(name).is_err());
        match &self.0 {
            // Releasing again would fight a gateway that knows better.
            Some((asked, task)) if *asked == wanted && (!lacks || !task.is_finished()) => {}
            _ if lacks || has_surplus => {
                self.0 =
                    Some((wanted.clone(), AbortOnDropHandle::new(tokio::spawn(ask(wanted, mesh.clone())))));
            }
            _ => self.0 = Some((wanted, AbortOnDropHandle::new(tokio::spawn(async {})))),
        }
    }
}

async fn ask(request: ClaimGrpcServicesRequest, mesh: Mesh) {
    let mut has_warned = false;
    loop {
        let cause =
            match time::timeout(REQUEST_TIME, mesh.discovery().claim_grpc_services(request.clone())).await {
                Ok(Ok(reply)) => match reply.into_inner().held_by_others.pop_first() {
                    Some((name, holder)) => {
                        format!("{holder} holds {name}; `weft services release {holder}` frees it")
                    }
                    None => return,
                },
                Ok(Err(status)) => status.message().to_owned(),
                Err(_) => "the registry does not answer".to_owned(),
            };
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                service = request.service,
                cause,
                "cannot route to all that an exposed service offers"
            );
        }
        time::sleep(RETRY).await;
    }
}
