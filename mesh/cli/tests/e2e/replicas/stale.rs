//! A replica without its database.

use weft_proto::config::GetConfigRequest;

use super::gateway_of;
use crate::{support::*, watch};

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn it_serves_its_last_view_marked_stale_also_to_a_new_gateway() {
    let (database, relay) = Postgres::create().await.relayed().await;
    let (backend, weft) = (Backend::start("a"), Weft::up(&database.settings()).await);
    weft.expose("echo", &backend).await;
    weft.config().publish("orders.yml", "a: 1").await;
    let marks = async || {
        let resolved =
            weft.discovery().resolve(ResolveRequest { service: "echo".into() }).await.unwrap().into_inner();
        let request = GetConfigRequest { application: "orders".into(), ..Default::default() };
        let config = weft.client().config_service().get_config(request).await.unwrap().into_inner();
        let snapshot = watch::next(&mut watch::open(&weft, "echo").await).await;
        let page = http_get(weft.mesh, "/config/orders/default", &[]).await;
        assert_eq!((resolved.instances.len(), &*config.properties["a"]), (1, "1"));
        let gauge = weft.metric("weft_stale").await;
        [
            resolved.stale,
            config.stale,
            snapshot.stale,
            page.headers().contains_key("x-weft-stale"),
            gauge == 1.0,
        ]
    };
    assert_eq!(marks().await, [false; 5]);

    relay.pause();
    eventually("all is marked", async || marks().await == [true; 5]).await;
    assert!(is_serving(weft.admin).await);
    assert_has(&weft.run(&["services"]).await.stderr, &["lost touch with its database"]);
    let gateway = gateway_of(&weft.mesh.to_string()).await;
    eventually("the new gateway is ready", async || is_serving(gateway.gateway).await).await;
    assert_eq!(spread(gateway.gateway, 10).await["a"], 10);

    relay.resume();
    eventually("nothing is marked", async || marks().await == [false; 5]).await;
}
