//! Health checks are shared out.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::relayed_pair;
use crate::support::*;

const INSTANCES: usize = 24;

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn each_instance_is_checked_by_one_replica_and_by_the_other_when_that_dies() {
    let [(mut one, _first), (two, _second)] = relayed_pair().await;
    let checks = Arc::new(Mutex::new(BTreeMap::<String, Vec<Instant>>::new()));
    let own = checks.clone();
    let backend = http_backend(move |request| {
        own.lock().unwrap().entry(request.uri().path().to_owned()).or_default().push(Instant::now());
        (200, String::new())
    })
    .await;
    for id in 0..INSTANCES {
        let port = Port {
            number: backend.address.port().into(),
            protocol: Protocol::Http.into(),
            ..Port::default()
        };
        let check = Some(HealthCheck { http_path: format!("/{id}"), ..HealthCheck::default() });
        one.join(Instance {
            id: id.to_string(),
            ports: vec![port],
            check,
            ..instance("web", backend.address)
        })
        .await;
    }
    // One replica leaves at least 0.8 s between two checks. Two would leave at most half a second somewhere.
    let has_one_checker = |times: &Vec<Instant>| {
        times.last_chunk::<4>().is_some_and(|last| last.windows(2).all(|pair| pair[1] - pair[0] > ms(600)))
    };
    let all_have_one =
        async || checks.lock().unwrap().values().filter(|times| has_one_checker(times)).count() == INSTANCES;
    eventually("each is checked once a second", all_have_one).await;
    let probed = async |weft: &Weft| weft.metric("weft_discovery_checked_instances").await as usize;
    assert!(probed(&one).await > 0 && probed(&two).await > 0);
    assert_eq!(probed(&one).await + probed(&two).await, INSTANCES);

    one.kill();
    checks.lock().unwrap().clear();
    eventually("the other has taken over", all_have_one).await;
}
