//! Labelled Services join the registry, and the chart's Secrets are made once.

mod api;

use serde_json::{Value, json};

use self::api::Api;
use crate::support::*;

const EVERYWHERE: &str = "kubernetes: {enabled: true, namespaces: ['*']}\n";

impl Api {
    async fn weft(&self, yaml: &str) -> Weft {
        Setup::new(yaml).env("KUBECONFIG", self.kubeconfig()).start().await
    }

    /// The Service `NAMESPACE/web`, which asks for the name `orders`.
    fn service(&self, namespace: &str, expose: &str) {
        let labels = json!({"weft.io/service": "Orders", "weft.io/expose": expose});
        self.put(&format!("services/{namespace}/web"), json!({"metadata": {"labels": labels}}));
    }

    fn slice(&self, namespace: &str, ports: Value, endpoints: Value) {
        let metadata = json!({"labels": {"kubernetes.io/service-name": "web"}});
        let slice =
            json!({"metadata": metadata, "addressType": "IPv4", "ports": ports, "endpoints": endpoints});
        self.put(&format!("endpointslices/{namespace}/web-x"), slice);
    }

    fn with_one_pod(&self, namespace: &str) {
        self.slice(namespace, json!([{"port": 9}]), json!([pod("a", json!({}))]));
        self.service(namespace, "false");
    }
}

fn pod(name: &str, conditions: Value) -> Value {
    json!({"addresses": ["127.0.0.1"], "zone": "z1", "conditions": conditions, "targetRef": {"name": name}})
}

async fn resolves(weft: &Weft, ids: &[&str]) {
    eventually(&format!("orders has {ids:?}"), async || weft.resolve("orders").await == ids).await;
}

#[tokio::test]
async fn a_service_follows_its_pods_and_is_exposed_only_by_its_label() {
    let (api, backend) = (Api::start().await, Backend::start("a"));
    let ports = json!([{"name": "metrics", "port": 9}, {"name": "grpc-api", "port": backend.address.port()},
        {"name": "dns", "port": 53, "protocol": "UDP"}]);
    api.service("shop", "false");
    api.with_one_pod("unwatched");
    api.put("pods/shop/a", json!({"metadata": {"labels": {"app.kubernetes.io/version": "v7"}}}));
    api.slice(
        "shop",
        ports.clone(),
        json!([pod("a", json!({})), pod("b", json!({"ready": true, "serving": false}))]),
    );
    let weft = api.weft("kubernetes: {enabled: true}").await;
    resolves(&weft, &["shop/a"]).await;
    let [a, b] = <[_; 2]>::try_from(weft.instances("orders").await).unwrap();
    assert_eq!([&*a.version, &*a.zone, &*a.address], ["v7", "z1", &backend.address.to_string()]);
    let kinds = Vec::from_iter(a.ports.iter().map(|port| (&*port.name, port.protocol())));
    assert_eq!(kinds, [("grpc-api", Protocol::Grpc), ("metrics", Protocol::Http)]);
    assert_eq!((a.lease, &*b.status_reason), (None, "its pod is not ready"));
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::NoRoute);

    api.service("shop", "true");
    reaches(weft.gateway, "a").await;
    api.put("pods/shop/a", json!({"metadata": {"labels": {"app.kubernetes.io/version": "v8"}}}));
    eventually("it has the new version", async || weft.instances("orders").await[0].version == "v8").await;
    api.slice("shop", ports.clone(), json!([pod("a", json!({"terminating": true})), pod("b", json!({}))]));
    resolves(&weft, &["shop/b"]).await;
    api.slice("shop", Value::Null, Value::Null);
    resolves(&weft, &[]).await;
    api.slice("shop", ports, json!([pod("c", json!({}))]));
    resolves(&weft, &["shop/c"]).await;
    api.delete_unseen("services/shop/web");
    resolves(&weft, &[]).await;
    assert!(!weft.process.log().contains("ERROR"));
}

#[tokio::test]
async fn a_name_stays_with_its_namespace_until_the_settings_move_it() {
    let api = Api::start().await;
    api.with_one_pod("shop");
    let mut weft = api.weft(EVERYWHERE).await;
    resolves(&weft, &["shop/a"]).await;
    api.with_one_pod("other");
    weft.process.logs("in other: the namespace shop holds the name").await;
    assert_eq!(weft.resolve("orders").await, ["shop/a"]);

    api.delete("services/shop/web");
    resolves(&weft, &[]).await;
    weft.restart().await;
    weft.process.logs("in other: the namespace shop holds the name").await;
    assert_eq!(weft.instances("orders").await, []);

    weft.rewrite("kubernetes: {enabled: true, namespaces: [shop, other], owners: {orders: other}}");
    weft.restart().await;
    resolves(&weft, &["other/a"]).await;
}

#[tokio::test]
async fn kubernetes_and_registrations_take_nothing_from_each_other() {
    let api = Api::start().await;
    let weft = api.weft(EVERYWHERE).await;
    let lease = weft.register(unchecked("orders", "vm")).await;
    api.with_one_pod("shop");
    weft.process.logs("a service that registers by itself holds the name").await;
    assert_eq!(weft.resolve("orders").await, ["vm"]);

    weft.deregister(&lease).await;
    resolves(&weft, &["shop/a"]).await;
    assert_eq!(
        error_kind(weft.try_register(unchecked("orders", "shop/a")).await),
        ErrorKind::RegistrationRefused
    );
    let posing = Instance { kubernetes_namespace: "shop".into(), ..short_lived(unchecked("orders", "vm")) };
    weft.register(posing).await;
    resolves(&weft, &["shop/a"]).await;
}

#[tokio::test]
async fn instances_outlast_an_api_that_refuses_and_go_when_kubernetes_is_turned_off() {
    let api = Api::start().await;
    api.with_one_pod("shop");
    let mut weft = api.weft(EVERYWHERE).await;
    resolves(&weft, &["shop/a"]).await;
    api.forbid(Some("endpointslices"));
    weft.restart().await;
    weft.process.logs("cannot watch Kubernetes").await;
    assert_eq!(weft.resolve("orders").await, ["shop/a"]);

    api.slice("shop", json!([{"port": 9}]), json!([pod("b", json!({}))]));
    api.forbid(None);
    resolves(&weft, &["shop/b"]).await;
    weft.rewrite("");
    weft.restart().await;
    resolves(&weft, &[]).await;
}

#[tokio::test]
async fn a_namespace_that_cannot_be_listed_keeps_its_instances_and_holds_up_no_other() {
    let api = Api::start().await;
    api.with_one_pod("shop");
    let mut weft = api.weft("kubernetes: {enabled: true, namespaces: [shop, other]}").await;
    resolves(&weft, &["shop/a"]).await;
    api.forbid(Some("shop"));
    weft.restart().await;
    api.slice("other", json!([{"port": 9}]), json!([pod("a", json!({}))]));
    api.put("services/other/web", json!({"metadata": {"labels": {"weft.io/service": "billing"}}}));
    eventually("billing joins", async || weft.resolve("billing").await == ["other/a"]).await;
    assert_eq!(weft.resolve("orders").await, ["shop/a"]);

    api.delete("services/shop/web");
    api.forbid(None);
    resolves(&weft, &[]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn either_replica_follows_the_cluster_when_the_other_dies() {
    let (api, settings) = (Api::start().await, Postgres::create().await.settings() + EVERYWHERE);
    let (one, two) = tokio::join!(api.weft(&settings), api.weft(&settings));
    api.service("shop", "false");
    let mut replicas = [one, two];
    for name in ["a", "b"] {
        replicas[0].kill();
        api.slice("shop", json!([{"port": 9}]), json!([pod(name, json!({}))]));
        resolves(&replicas[1], &[&format!("shop/{name}")]).await;
        replicas[0].restart().await;
        replicas.reverse();
    }
}

#[tokio::test]
async fn secrets_are_made_once_and_never_replaced() {
    let api = Api::start().await;
    let make = async || {
        let mut command = weft_command(&["make-secrets", "--tokens", "t", "--keys", "k"]);
        Process::spawn(command.env("KUBECONFIG", api.kubeconfig())).exit().await
    };
    let secrets = || ["t", "k"].map(|name| api.get(&format!("secrets/shop/{name}"))["stringData"].clone());
    assert_eq!(make().await.success(), "Made the Secret t.\nMade the Secret k.\n");
    let [tokens, keys] = secrets();
    assert!(tokens["admin"].as_str().unwrap().len() > 48 && tokens["admin"] != tokens["gateway"]);
    keys["keys.json"].as_str().unwrap().parse::<weft_keys::KeyRing>().unwrap().active().unwrap();
    assert_eq!(make().await.success(), "Kept the Secret t.\nKept the Secret k.\n");
    assert_eq!(secrets(), [tokens, keys]);
    api.forbid(Some("secrets"));
    assert_has(&make().await.failure(), &["cannot make the Secret t", "Forbidden"]);
}

#[tokio::test]
async fn eurekas_clients_see_a_pod_come_and_go_and_cannot_change_it() {
    let api = Api::start().await;
    api.with_one_pod("shop");
    let weft = api.weft(EVERYWHERE).await;
    resolves(&weft, &["shop/a"]).await;
    let eureka = weft.eureka();
    for line in ["PUT apps/ORDERS/shop/a", "DELETE apps/ORDERS/shop/a", "PUT apps/ORDERS/shop/a/metadata?a=b"]
    {
        assert_eq!(eureka.ask(line).await.status, 404);
    }
    let impostor = crate::eureka::support::posted("shop/a", json!({}));
    assert_has(eureka.post(impostor).await.text(400), &["Kubernetes"]);
    assert_eq!(eureka.outline("apps").await.1, ["ADDED shop/a 9"]);
    api.delete("services/shop/web");
    eventually("its end is in the delta", async || eureka.delta().await == ["DELETED shop/a 9"]).await;
}
