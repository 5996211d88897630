//! `weft services`.

use anyhow::ensure;
use clap::{Args, Subcommand};
use weft_proto::discovery::*;

use super::{PAGE_SIZE, Remote};
use crate::output::{is_json, list, say, warn_if_stale, words};

#[derive(Args)]
pub(super) struct Services {
    /// Show this service's instances
    service: Option<String>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Take an instance out of service, also across its restarts
    Disable {
        /// The service's name
        service: String,
        /// The instance's id
        id: String,
        /// Shown with the instance
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// Put an instance back in service
    Enable {
        /// The service's name
        service: String,
        /// The instance's id
        id: String,
    },
    /// Free the gRPC service names that a service holds at the gateway
    Release {
        /// The service's name
        service: String,
    },
}

impl Services {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let (mut discovery, mut is_stale) = (remote.connect()?.discovery(), false);
        let result = match (self.action, self.service) {
            (Some(Action::Disable { service, id, reason }), _) => {
                let done = format!("{id} of {service} is out of service.");
                let request = SetOutOfServiceRequest { service, id, out_of_service: true, reason };
                remote.ask(discovery.set_out_of_service(request)).await.map(|_| say(done))
            }
            (Some(Action::Enable { service, id }), _) => {
                let done = format!("{id} of {service} is back in service.");
                let request = SetOutOfServiceRequest { service, id, ..Default::default() };
                remote.ask(discovery.set_out_of_service(request)).await.map(|_| say(done))
            }
            (Some(Action::Release { service }), _) => {
                let done = format!(
                    "{service} holds no gRPC names now. It claims again what its exposed instances offer."
                );
                let request = ClaimGrpcServicesRequest { service, names: Vec::new(), release_others: true };
                remote.ask(discovery.claim_grpc_services(request)).await.map(|_| say(done))
            }
            (None, Some(service)) => {
                let instances = remote.pages(async |page_token| {
                    let request = ListInstancesRequest {
                        service: service.clone(),
                        page_size: PAGE_SIZE,
                        page_token,
                        ..Default::default()
                    };
                    let page = discovery.list_instances(request).await?;
                    is_stale |= page.get_ref().stale;
                    Ok(page.map(|page| (page.instances, page.next_page_token)))
                });
                show_instances(&service, instances.await?)
            }
            (None, None) => {
                let services = remote.pages(async |page_token| {
                    let page = discovery
                        .list_services(ListServicesRequest {
                            page_size: PAGE_SIZE,
                            page_token,
                            ..Default::default()
                        })
                        .await?;
                    is_stale |= page.get_ref().stale;
                    Ok(page.map(|page| (page.services, page.next_page_token)))
                });
                services.await.map(show_services)
            }
        };
        warn_if_stale(is_stale);
        result
    }
}

fn show_services(services: Vec<ServiceSummary>) {
    if services.is_empty() && !is_json() {
        return say("No service is registered. Add one with `weft register NAME HOST:PORT --expose`.");
    }
    list(["SERVICE", "SERVING", "VERSIONS", "EXPOSED"], services, |service| {
        let exposed = match (service.exposed, &service.grpc_services[..]) {
            (false, _) => "no".to_owned(),
            (true, []) => format!("yes, but no route yet: see `weft events {}`", service.name),
            (true, names) => names.join(", "),
        };
        [
            service.name,
            format!("{}/{}", service.serving_count, service.instance_count),
            service.versions.join(", "),
            exposed,
        ]
    });
}

fn show_instances(service: &str, instances: Vec<Instance>) -> anyhow::Result<()> {
    ensure!(
        !instances.is_empty(),
        "no instance of {service} is registered: `weft services` lists those that are"
    );
    list(["ID", "ADDRESS", "VERSION", "ZONE", "WEIGHT", "STATUS"], instances, |instance| {
        let status = status(&instance);
        [instance.id, instance.address, instance.version, instance.zone, instance.weight.to_string(), status]
    });
    Ok(())
}

pub(super) fn status(instance: &Instance) -> String {
    let status = words(instance.status().as_str_name(), "INSTANCE_STATUS_");
    if instance.status_reason.is_empty() { status } else { format!("{status}: {}", instance.status_reason) }
}
