//! Pages of the registry, for operators.

use std::collections::BTreeSet;

use weft_proto::{Search, discovery::*, page};
use weft_store::{Key, View};

use crate::record::{self, CLAIMS, INSTANCES, Record};

pub(crate) fn services(view: &View<Record>, request: &ListServicesRequest) -> ListServicesResponse {
    let search = Search::new(&request.search);
    let is_troubled =
        |service: &str| record::instances(view, service, "").any(|instance| !is_serving(instance));
    let found = view
        .groups(INSTANCES, &request.page_token)
        .filter(|service| search.finds([service]) && (!request.only_troubled || is_troubled(service)));
    let summaries = found.map(|service| summary(view, service));
    let (services, next_page_token) = page(summaries, request.page_size, |service| &service.name);
    let size = request.page_token.is_empty().then(|| size(view));
    ListServicesResponse { services, next_page_token, size, stale: false }
}

/// Across services, a page token is `SERVICE/ID`.
pub(crate) fn instances(
    view: &View<Record>,
    service: Option<&str>,
    request: &ListInstancesRequest,
) -> ListInstancesResponse {
    let (search, token) = (Search::new(&request.search), &*request.page_token);
    let (first, after) =
        service.map(|service| (service, token)).or(token.split_once('/')).unwrap_or_default();
    let later = view.groups(INSTANCES, first).take_while(|_| service.is_none());
    let all =
        record::instances(view, first, after).chain(later.flat_map(|name| record::instances(view, name, "")));
    let found = all.filter(|instance| {
        let Instance { service, id, address, version, zone, metadata, .. } = instance;
        let texts =
            [service, id, address, version, zone].into_iter().chain(metadata.keys()).chain(metadata.values());
        !(request.only_troubled && is_serving(instance)) && search.finds(texts)
    });
    let (instances, mut next_page_token) = page(found.cloned(), request.page_size, |instance| &instance.id);
    if let Some(last) = instances.last().filter(|_| service.is_none() && !next_page_token.is_empty()) {
        next_page_token = format!("{}/{}", last.service, last.id);
    }
    ListInstancesResponse { instances, next_page_token, stale: false }
}

fn is_serving(instance: &Instance) -> bool {
    instance.status() == InstanceStatus::Serving
}

fn size(view: &View<Record>) -> RegistrySize {
    let mut size =
        RegistrySize { service_count: view.groups(INSTANCES, "").count() as u32, ..Default::default() };
    for entry in record::entries(view) {
        size.instance_count += 1;
        size.serving_count += u32::from(is_serving(&entry.instance));
    }
    size
}

fn summary(view: &View<Record>, service: &str) -> ServiceSummary {
    let instances = || record::instances(view, service, "");
    let versions: BTreeSet<_> =
        instances().map(|instance| &instance.version).filter(|version| !version.is_empty()).collect();
    ServiceSummary {
        name: service.to_owned(),
        instance_count: instances().count() as u32,
        serving_count: instances().filter(|instance| is_serving(instance)).count() as u32,
        versions: versions.into_iter().cloned().collect(),
        exposed: instances().any(|instance| instance.exposed),
        grpc_services: view
            .get(&Key::new(CLAIMS, service))
            .and_then(|record| record.claims.clone())
            .unwrap_or_default()
            .names,
    }
}
