//! Registering, resolving and listing.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn an_instance_is_resolved_as_it_was_registered_until_it_deregisters() {
    let weft = Weft::up("").await;
    let ports = vec![
        Port { name: "grpc".into(), number: 9, protocol: Protocol::Grpc.into() },
        Port { name: "web".into(), number: 10, protocol: Protocol::Http.into() },
    ];
    let sent = Instance {
        ports,
        zone: "west".into(),
        version: "v7".into(),
        weight: 3,
        metadata: [("team".into(), "shop".into())].into(),
        ..unchecked("orders", "one")
    };
    let lease = weft.register(sent.clone()).await;
    let resolved = weft.discovery().resolve(ResolveRequest { service: "orders".into() }).await.unwrap();
    let Instance { check, status_time, .. } = lease.instance.clone();
    let status = InstanceStatus::Serving.into();
    let expected = Instance { host: "127.0.0.1".into(), check, status, status_time, ..sent };
    assert_eq!(resolved.into_inner().instances, [expected]);

    weft.discovery().renew(lease.renewal()).await.unwrap();
    assert!(weft.deregister(&lease).await);
    assert!(weft.resolve("orders").await.is_empty());
    assert!(!weft.deregister(&lease).await);
    assert_eq!(error_kind(weft.discovery().renew(lease.renewal()).await), ErrorKind::LeaseEnded);
}

#[tokio::test]
async fn a_port_is_enough_and_the_rest_has_defaults() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    let ports = vec![Port { number: backend.address.port().into(), ..Port::default() }];
    let taken =
        weft.register(Instance { service: "orders".into(), ports, ..Instance::default() }).await.instance;
    assert_eq!([&taken.id, &taken.address], [&backend.address.to_string(); 2]);
    assert_eq!((taken.weight, taken.exposed, taken.lease), (1, false, secs(10).try_into().ok()));
    assert_eq!(taken.check.unwrap().kind(), CheckKind::Grpc);
}

#[tokio::test]
async fn service_names_ignore_letter_case() {
    let weft = Weft::up("").await;
    let first = weft.register(unchecked("Orders", "1")).await;
    weft.register(unchecked("ORDERS", "2")).await;
    assert_eq!(weft.resolve("oRdErS").await, ["1", "2"]);

    weft.discovery()
        .deregister(DeregisterRequest { service: "ORDERS".into(), ..first.ending() })
        .await
        .unwrap();
    assert_eq!(weft.resolve("orders").await, ["2"]);
}

#[tokio::test]
async fn lists_come_in_pages_with_nothing_lost_or_repeated() {
    let weft = Weft::up("").await;
    let names = ["a", "a-b", "a.b", "ab", "b", "c", "d"];
    join_all(names.map(|name| weft.register(unchecked(name, "a")))).await;
    join_all(names.map(|name| weft.register(unchecked("d", name)))).await;

    let (mut pages, mut page_token) = (Vec::new(), String::new());
    while pages.is_empty() || !page_token.is_empty() {
        let request = ListServicesRequest { page_size: 3, page_token, ..Default::default() };
        let page = weft.discovery().list_services(request).await.unwrap().into_inner();
        pages.push(page.services.into_iter().map(|service| service.name).collect::<Vec<_>>());
        page_token = page.next_page_token;
    }
    assert_eq!(pages, names.chunks(3).collect::<Vec<_>>());

    pages.clear();
    while pages.is_empty() || !page_token.is_empty() {
        let request =
            ListInstancesRequest { service: "d".into(), page_size: 3, page_token, ..Default::default() };
        let page = weft.discovery().list_instances(request).await.unwrap().into_inner();
        pages.push(page.instances.into_iter().map(|instance| instance.id).collect());
        page_token = page.next_page_token;
    }
    assert_eq!(pages, names.chunks(3).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_late_deregistration_cannot_remove_a_newer_registration() {
    let weft = Weft::up("").await;
    let old = weft.register(unchecked("orders", "1")).await;
    let new = weft.register(unchecked("orders", "1")).await;

    assert!(!weft.deregister(&old).await);
    assert_eq!(error_kind(weft.discovery().renew(old.renewal()).await), ErrorKind::LeaseReplaced);
    assert_eq!(weft.instances("orders").await, [new.instance]);
}

#[tokio::test]
async fn out_of_service_survives_registering_again_and_a_restart() {
    let mut weft = Weft::up("").await;
    let lease = weft.register(unchecked("orders", "1")).await;
    weft.run(&["services", "disable", "orders", "1", "--reason", "repairs"]).await.success();
    assert!(weft.resolve("orders").await.is_empty());

    weft.deregister(&lease).await;
    weft.restart().await;
    let again = weft.register(unchecked("orders", "1")).await.instance;
    assert_eq!((again.status(), &*again.status_reason), (InstanceStatus::OutOfService, "repairs"));
    assert!(weft.resolve("orders").await.is_empty());

    weft.run(&["services", "enable", "orders", "1"]).await.success();
    assert_eq!(weft.resolve("orders").await, ["1"]);
}

#[tokio::test]
async fn a_registration_that_breaks_a_rule_is_refused_with_the_cause() {
    let weft = Weft::up("").await;
    // Unchecked and not exposed, so that nothing would connect to one that was let in by mistake.
    let good = || unchecked("orders", "1");
    let at = |address: &str| Instance { address: address.into(), ..good() };
    let port = |number: u32| Port { name: format!("p{number}"), number, ..Port::default() };
    for (instance, cause) in [
        (at("169.254.10.20:50051"), "link-local"),
        (at("[::ffff:169.254.10.20]:50051"), "link-local"),
        (at("[fe80::1234]:50051"), "link-local"),
        (at("0.0.0.0:50051"), "one host"),
        (at(&weft.mesh.to_string()), "own ports"),
        (at(&weft.gateway.to_string()), "own ports"),
        (at(&format!("localhost:{}", weft.admin.port())), "own ports"),
        (Instance { ports: vec![port(9), port(weft.mesh.port().into())], ..good() }, "own ports"),
        (at("127.0.0.1"), "address"),
        (at(""), "address"),
        (unchecked("weft.discovery", "1"), "Weft's own"),
        (unchecked("WEFT.anything", "1"), "Weft's own"),
        (unchecked("two words", "1"), "service"),
        (unchecked(&"x".repeat(64), "1"), "service"),
        (unchecked("orders", "line\nbreak"), "id"),
        (Instance { weight: 10_001, ..good() }, "weight"),
        (Instance { lease: secs(1).try_into().ok(), ..good() }, "lease"),
        (Instance { lease: secs(3601).try_into().ok(), ..good() }, "lease"),
        (Instance { ports: (9..26).map(port).collect(), ..good() }, "ports"),
        (Instance { metadata: [("big".into(), "x".repeat(8192))].into(), ..good() }, "metadata"),
        (
            Instance { metadata: (0..65).map(|n| (n.to_string(), String::new())).collect(), ..good() },
            "metadata",
        ),
    ] {
        let refusal = weft.try_register(instance).await.expect_err(cause);
        assert_has(refusal.message(), &[cause]);
        assert_eq!(error_kind(Err::<(), _>(refusal)), ErrorKind::RegistrationRefused);
    }
    assert_has(&weft.run(&["services"]).await.success(), &["No service is registered"]);
}

pub async fn survives_kill_9(mut weft: Weft) {
    let ids: Vec<_> = (10..60).map(|id| id.to_string()).collect();
    let leases = join_all(ids.iter().map(|id| weft.register(unchecked("orders", id)))).await;
    weft.deregister(&leases[0]).await;

    weft.restart().await;
    assert_eq!(weft.resolve("orders").await, ids[1..]);
    weft.discovery().renew(leases[1].renewal()).await.unwrap();
}

#[tokio::test]
async fn acknowledged_registrations_survive_kill_9() {
    survives_kill_9(Weft::up("").await).await;
}
