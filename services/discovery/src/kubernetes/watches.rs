//! Watches Services, EndpointSlices and pods, and keeps only what the registry needs of each.

use std::{collections::BTreeSet, fmt::Debug};

use futures_util::{
    StreamExt, future,
    stream::{self, BoxStream},
};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::{Pod, Service},
        discovery::v1::EndpointSlice,
    },
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;

use super::{
    cluster::{Event, Object, Place, Step},
    instances::Slice,
    settings::ALL_NAMESPACES,
};

const SERVICE_LABEL: &str = "weft.io/service";
const EXPOSE: &str = "weft.io/expose";
const VERSION_LABEL: &str = "app.kubernetes.io/version";
const OWNER_LABEL: &str = "kubernetes.io/service-name";
/// A watch whose connection was cut is noticed only when it should have ended.
const WATCH_SECONDS: u32 = 30;

/// The namespace of each watch, and their events.
pub(super) async fn open(namespaces: &[String]) -> Result<(Vec<String>, BoxStream<'static, Event>), String> {
    let client = Client::try_default().await.map_err(|error| error.to_string())?;
    let namespaces = match namespaces {
        [] => BTreeSet::from([client.default_namespace()]),
        _ if namespaces.iter().any(|name| name == ALL_NAMESPACES) => BTreeSet::from([ALL_NAMESPACES]),
        _ => namespaces.iter().map(String::as_str).collect(),
    };
    let (mut watches, mut watched) = (Vec::new(), Vec::new());
    for namespace in namespaces {
        // Kubernetes copies a Service's labels to its slices.
        watches.extend([
            watch(&client, namespace, SERVICE_LABEL, service),
            watch(&client, namespace, SERVICE_LABEL, slice),
            watch(&client, namespace, VERSION_LABEL, pod),
        ]);
        watched.resize(watches.len(), namespace.to_owned());
    }
    let numbered =
        watches.into_iter().enumerate().map(|(watch, steps)| steps.map(move |step| Event { watch, step }));
    Ok((watched, stream::select_all(numbered).boxed()))
}

fn watch<K>(
    client: &Client,
    namespace: &str,
    label: &str,
    reduce: fn(K) -> (Place, Object),
) -> BoxStream<'static, Step>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + 'static,
{
    let api = match namespace {
        ALL_NAMESPACES => Api::all(client.clone()),
        _ => Api::namespaced(client.clone(), namespace),
    };
    let (namespace, mut last_cause) = (namespace.to_owned(), String::new());
    let events =
        watcher(api, watcher::Config::default().labels(label).timeout(WATCH_SECONDS)).default_backoff();
    let steps = events.filter_map(move |event| {
        future::ready(match event {
            Ok(watcher::Event::Init) => Some(Step::ListBegins),
            Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                Some(Step::Put(reduce(object)))
            }
            Ok(watcher::Event::Delete(object)) => Some(Step::Remove(reduce(object).0)),
            Ok(watcher::Event::InitDone) => {
                last_cause.clear();
                Some(Step::ListEnds)
            }
            // The history that the watch needs has been compacted, and it lists again.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => None,
            Err(error) => {
                if std::mem::replace(&mut last_cause, error.to_string()) != last_cause {
                    let kind = &*K::plural(&());
                    tracing::error!(
                        namespace,
                        kind,
                        cause = last_cause,
                        "cannot watch Kubernetes; its instances stay as they are"
                    );
                }
                Some(Step::Fails)
            }
        })
    });
    steps.boxed()
}

fn label(object: &impl ResourceExt, name: &str) -> String {
    object.labels().get(name).cloned().unwrap_or_default()
}

fn service(service: PartialObjectMeta<Service>) -> (Place, Object) {
    let says_yes = |value: &String| value.eq_ignore_ascii_case("true");
    let object = Object::Service {
        name: label(&service, SERVICE_LABEL).to_ascii_lowercase(),
        is_exposed: service.labels().get(EXPOSE).or(service.annotations().get(EXPOSE)).is_some_and(says_yes),
        created: service.creation_timestamp().map_or(0, |time| time.0.as_second()),
    };
    (Place::Service(service.namespace().unwrap_or_default(), service.name_any()), object)
}

fn slice(slice: EndpointSlice) -> (Place, Object) {
    let place =
        Place::Slice(slice.namespace().unwrap_or_default(), label(&slice, OWNER_LABEL), slice.name_any());
    (place, Object::Slice(Slice::from(slice)))
}

fn pod(pod: PartialObjectMeta<Pod>) -> (Place, Object) {
    let version = label(&pod, VERSION_LABEL);
    (Place::Pod(pod.namespace().unwrap_or_default(), pod.name_any()), Object::Pod { version })
}
