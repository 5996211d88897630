//! Seeing the mesh: the monitor, the console's API, logs, traces and `weft status`.

mod commands;
mod console;
mod logs;
mod monitor;
mod replicas;
mod rust_client;
mod sampling;

use serde_json::Value;
use weft_proto::admin::{monitor_service_client::MonitorServiceClient, *};

use crate::support::*;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const PARENT: (&str, &str) = ("traceparent", "00-0123456789abcdef0123456789abcdef-00000000000000a1-01");

fn monitor(weft: &Weft) -> MonitorServiceClient<Client> {
    MonitorServiceClient::new(with_token(weft.mesh, weft.token()))
}

async fn nodes(weft: &Weft) -> Vec<Node> {
    monitor(weft).list_nodes(ListNodesRequest::default()).await.unwrap().into_inner().nodes
}

async fn events(weft: &Weft, search: &str) -> Vec<Event> {
    let request = ListEventsRequest { search: search.into(), ..Default::default() };
    monitor(weft).list_events(request).await.unwrap().into_inner().events
}

/// Waits for one that holds this text.
async fn event(weft: &Weft, search: &str) -> Event {
    eventually(&format!("an event has {search:?}"), async || !events(weft, search).await.is_empty()).await;
    events(weft, search).await.remove(0)
}

/// Waits until the charts of each version add up to this many calls and errors.
async fn counts_come_to(weft: &Weft, kind: TrafficKind, name: &str, expected: &[(&str, u32, u32)]) {
    let mut seen = Vec::new();
    let sum = |points: &[Rates], rate: fn(&Rates) -> f32| (2.0 * points.iter().map(rate).sum::<f32>()) as u32;
    let waiting = async {
        while !seen
            .iter()
            .map(|(version, calls, errors): &(String, _, _)| (&**version, *calls, *errors))
            .eq(expected.iter().copied())
        {
            sleep(ms(50)).await;
            let request = GetTrafficRequest { kind: kind.into(), name: name.into() };
            let traffic = monitor(weft).get_traffic(request).await.unwrap().into_inner().traffic.into_iter();
            seen = traffic
                .map(|it| (it.version, sum(&it.points, |at| at.calls), sum(&it.points, |at| at.errors)))
                .collect();
        }
    };
    assert!(tokio::time::timeout(PATIENCE, waiting).await.is_ok(), "{name}: {seen:?}, not {expected:?}");
}

/// The lines of a log, each of which must be a JSON object.
fn objects(log: &str) -> Vec<Value> {
    log.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}
