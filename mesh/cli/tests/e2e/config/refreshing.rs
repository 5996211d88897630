//! `POST /actuator/refresh` to Spring applications.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use super::support::*;

const REFRESH: &str = "POST /actuator/refresh";

/// A registered instance that notes its requests.
struct Application {
    requests: Arc<Mutex<Vec<String>>>,
    status: Arc<AtomicU16>,
    _server: TcpServer,
}

impl Application {
    async fn join(weft: &Weft, service: &str, metadata: &[(&str, &str)]) -> Self {
        let (requests, status) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicU16::new(200)));
        let (noted, answer) = (requests.clone(), status.clone());
        let server = http_backend(move |request| {
            let status = answer.swap(200, Relaxed);
            noted.lock().unwrap().push(format!("{} {}", request.method(), request.uri()));
            (status, "[]".into())
        })
        .await;
        let port =
            Port { number: server.address.port().into(), protocol: Protocol::Http.into(), ..Port::default() };
        let metadata = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let address = server.address.to_string();
        weft.join(Instance { address, ports: vec![port], metadata, ..unchecked(service, "1") }).await;

        // The config service hears of an instance a moment after the registry, and does not say when.
        let (application, mut turn) = (Self { requests, status, _server: server }, 0);
        eventually("the instance is refreshed", async || {
            turn += 1;
            weft.config().publish(&format!("{service}.properties"), &format!("turn={turn}")).await;
            sleep(ms(50)).await;
            application.count() > 0
        })
        .await;
        standstill(|| application.count()).await;
        application.requests.lock().unwrap().clear();
        application
    }

    fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    async fn has_had(&self, requests: &[&str]) {
        eventually("it is refreshed", async || self.count() >= requests.len()).await;
        assert_eq!(*self.requests.lock().unwrap(), requests);
    }
}

#[tokio::test]
async fn only_an_application_whose_config_changed_is_refreshed() {
    let weft = Weft::up("config: {refresh_spring: true}").await;
    let config = weft.config();
    assert_eq!(config.http("shop/prod").await.0, 200);
    let (shop, cart) = tokio::join!(
        Application::join(&weft, "shop", &[]),
        Application::join(&weft, "cart", &[("refresh_path", "/manage/refresh")]),
    );
    let refreshes = async || weft.metric(r#"weft_config_spring_refreshes_total{result="ok"}"#).await;
    let before = refreshes().await;

    config.publish("shop-unread.yml", "a: 1").await;
    config.publish("cart.yml", "a: 1").await;
    cart.has_had(&["POST /manage/refresh"]).await;
    shop.has_had(&[]).await;
    config.publish("shop-prod.yml", "a: 1").await;
    shop.has_had(&[REFRESH]).await;
    config.publish("application.yml", "s: 1").await;
    shop.has_had(&[REFRESH; 2]).await;
    cart.has_had(&["POST /manage/refresh"; 2]).await;
    eventually("four are counted", async || refreshes().await == before + 4.0).await;
}

#[tokio::test]
async fn a_refresh_that_fails_is_tried_again() {
    let weft = Weft::up("config: {refresh_spring: true}").await;
    let shop = Application::join(&weft, "shop", &[]).await;
    shop.status.store(503, Relaxed);
    weft.config().publish("shop.yml", "a: 1").await;
    shop.has_had(&[REFRESH; 2]).await;
    assert_eq!(weft.metric(r#"weft_config_spring_refreshes_total{result="failed"}"#).await, 1.0);
    weft.process.logs("it answered 503").await;
}
