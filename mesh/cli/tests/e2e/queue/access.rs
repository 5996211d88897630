//! Which topics a token uses.

use weft_client::{
    Mesh,
    queue::{Delivery, NewJob, Queue, Raw},
};
use weft_proto::queue::*;

use super::{counts, pop, receipts};
use crate::support::*;

const TOPICS: [&str; 9] =
    ["billing", "billing.eu", "mail", "mail.eu", "orders", "Orders.A", "orders.a.b", "orders2.a", "stock.a"];

fn with_secret(weft: &Weft, secret: &str) -> Queue {
    Mesh::at(weft.mesh.to_string()).token(secret.trim()).build().unwrap().queue()
}

async fn new_token(weft: &Weft, arguments: &[&str]) -> Queue {
    with_secret(weft, &weft.run(&[&["tokens", "create"], arguments].concat()).await.success())
}

async fn usable(queue: &Queue) -> Vec<&'static str> {
    let mut usable = Vec::new();
    for topic in TOPICS {
        match queue.push(NewJob::text(topic, "")).await {
            Ok(_) => usable.push(topic),
            refused => assert_eq!(error_kind(refused), ErrorKind::Forbidden),
        }
    }
    usable
}

#[tokio::test]
async fn a_service_uses_its_own_topics_and_those_it_is_granted() {
    let mut weft = Weft::guarded().await;
    assert_eq!(usable(&new_token(&weft, &["orders"]).await).await, ["Orders.A", "orders.a.b"]);
    let granted = new_token(&weft, &["stock", "--topic", "Mail", "--topic", "billing.*"]).await;
    weft.restart().await;
    assert_eq!(usable(&granted).await, ["billing.eu", "mail", "stock.a"]);
    assert_eq!(usable(&weft.client().queue()).await, TOPICS);
}

#[tokio::test]
async fn a_declared_token_has_the_topics_of_the_settings() {
    let secret = "the-secret-of-the-stock-service";
    let tokens = format!(
        "require_tokens: true\ntokens:\n- {{name: root, kind: admin, secret: {ADMIN_TOKEN}}}\n\
         - {{name: stock, kind: service, service: stock, topics: [mail*], secret: {secret}}}"
    );
    let weft = Weft::up(&tokens).await;
    assert_eq!(usable(&with_secret(&weft, secret)).await, ["mail", "mail.eu", "stock.a"]);
}

#[tokio::test]
async fn no_other_kind_of_token_uses_the_queue() {
    let weft = Weft::guarded().await;
    for kind in ["reader", "gateway"] {
        let queue = new_token(&weft, &[kind, "--kind", kind]).await;
        assert_eq!(usable(&queue).await, [""; 0]);
        assert_eq!(error_kind(queue.service().stats(StatsRequest::default()).await), ErrorKind::Forbidden);
    }
    let nobody = with_secret(&weft, "");
    assert_eq!(error_kind(nobody.push(NewJob::text("mail", "")).await), ErrorKind::Unauthenticated);
    let worker = nobody.worker().handle("mail", async |_: Delivery<Raw>| Ok(()));
    assert_eq!(error_kind(soon(worker.run(std::future::pending())).await), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn no_method_reaches_the_topic_of_another_service_even_with_its_receipt() {
    let weft = Weft::guarded().await;
    let (admin, orders) = (weft.client().queue(), new_token(&weft, &["orders"]).await);
    admin.push_all(["a", "b"].map(|id| NewJob::text("stock.a", "").id(id))).await.unwrap();
    let held = receipts(&pop(&admin, "stock.a", 1, ms(0)).await.unwrap());
    let (mut api, topic, id) = (orders.service(), || "stock.a".to_owned(), || "b".to_owned());
    let first = ConsumeRequest { topic: topic(), count: 1, ..Default::default() };
    let kinds = [
        error_kind(orders.push_all(["orders.a", "stock.a"].map(|topic| NewJob::text(topic, ""))).await),
        error_kind(pop(&orders, "stock.a", 1, ms(0)).await),
        error_kind(api.consume(tokio_stream::once(first)).await),
        error_kind(api.finish(FinishRequest { receipts: held.clone() }).await),
        error_kind(api.fail(FailRequest { receipts: held.clone(), ..Default::default() }).await),
        error_kind(api.extend(ExtendRequest { receipts: held, ttr: None }).await),
        error_kind(api.get(GetRequest { topic: topic(), id: id() }).await),
        error_kind(api.cancel(CancelRequest { topic: topic(), id: id(), force: true }).await),
        error_kind(api.reschedule(RescheduleRequest { topic: topic(), id: id(), when: None }).await),
        error_kind(api.list_dead(ListDeadRequest { topic: topic(), ..Default::default() }).await),
        error_kind(api.requeue_dead(RequeueDeadRequest { topic: topic(), ids: vec![], all: true }).await),
        error_kind(api.purge_dead(PurgeDeadRequest { topic: topic(), ids: vec![], all: true }).await),
        error_kind(counts(&orders, "stock.a").await),
        error_kind(api.pause(PauseRequest { topic: topic() }).await),
        error_kind(api.resume(ResumeRequest { topic: topic() }).await),
    ];
    assert_eq!(kinds, [ErrorKind::Forbidden; 15]);
    assert_eq!(counts(&admin, "stock.a").await.unwrap(), [0, 1, 1, 0]);
    assert_eq!(counts(&admin, "orders.a").await.unwrap(), [0; 4]);
}

#[tokio::test]
async fn stats_list_only_the_callers_topics() {
    let weft = Weft::guarded().await;
    usable(&weft.client().queue()).await;
    let mut api = new_token(&weft, &["orders", "--topic", "mail"]).await.service();
    let mut page_token = String::new();
    for (expected, next) in [(&["mail", "orders.a"][..], "orders.a"), (&["orders.a.b"], "")] {
        let request = StatsRequest { topic: String::new(), page_size: 2, page_token, ..Default::default() };
        let page = api.stats(request).await.unwrap().into_inner();
        assert_eq!(Vec::from_iter(page.topics.iter().map(|stats| &*stats.topic)), expected);
        assert_eq!(page.next_page_token, next);
        page_token = page.next_page_token;
    }
}
