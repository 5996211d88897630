//! Documents that are published into the database.

use futures_util::future::join_all;

use super::support::*;

/// Each caller writes to version 1 at the same moment.
pub async fn exactly_one_writer_wins(callers: &[Caller]) {
    let write = async |(number, caller): (usize, &Caller)| {
        caller.try_publish("orders.yml", &format!("writer: {number}"), Some(1)).await
    };
    let results = join_all(callers.iter().cycle().take(16).enumerate().map(write)).await;
    let winner = results.iter().position(Result::is_ok).unwrap();
    for (number, result) in results.into_iter().enumerate() {
        if number == winner {
            assert_eq!(result.unwrap(), 2);
        } else {
            assert_has(&refusal(result, ErrorKind::Conflict), &["orders.yml is at version 2, not 1"]);
        }
    }
    for caller in callers {
        caller.gets("orders", &format!("writer={winner}")).await;
    }
}

#[tokio::test]
async fn of_concurrent_writers_exactly_one_wins() {
    let weft = Weft::up("").await;
    assert_eq!(weft.config().try_publish("orders.yml", "a: 1", Some(0)).await.unwrap(), 1);
    refusal(weft.config().try_publish("orders.yml", "a: 1", Some(0)).await, ErrorKind::Conflict);
    exactly_one_writer_wins(&[weft.config()]).await;
}

#[tokio::test]
async fn a_publisher_reads_what_it_wrote() {
    let weft = Weft::up("").await;
    let config = weft.config();
    for version in 1..=20 {
        assert_eq!(config.publish("orders.yml", &format!("a: {version}")).await, version);
        assert_eq!(config.get("orders").await, format!("a={version}"));
        assert_eq!(config.http("orders-default.yml").await, (200, format!("a: {version}\n")));
    }
    assert_eq!(config.publish("orders.yml", "a: 20").await, 20);
}

#[tokio::test]
async fn versions_and_documents_are_listed_in_pages() {
    let weft = Weft::up("").await;
    let config = weft.config();
    for number in 1..=5 {
        config.publish("orders.yml", &format!("a: {number}")).await;
    }
    let mut request =
        api::ListVersionsRequest { name: "orders.yml".into(), page_size: 2, ..Default::default() };
    for expected in [&[5, 4][..], &[3, 2], &[1]] {
        let page = config.grpc().list_versions(request.clone()).await.unwrap().into_inner();
        assert_eq!(Vec::from_iter(page.versions.iter().map(|document| document.version)), expected);
        request.page_token = page.next_page_token;
    }
    assert_eq!(request.page_token, "");
    request.page_token = "nonsense".into();
    refusal(config.grpc().list_versions(request).await, ErrorKind::BadRequest);

    config.publish("stock.yml", "").await;
    config.publish("billing.yml", "").await;
    let mut request = api::ListDocumentsRequest { page_size: 2, ..Default::default() };
    for expected in [&["billing.yml", "orders.yml"][..], &["stock.yml"]] {
        let page = config.grpc().list_documents(request.clone()).await.unwrap().into_inner();
        assert_eq!(Vec::from_iter(page.documents.iter().map(|document| &document.name)), expected);
        request.page_token = page.next_page_token;
    }
    assert_eq!(request.page_token, "");
}

#[tokio::test]
async fn the_commands_publish_compare_and_roll_back_and_all_survives_kill_9() {
    let (mut weft, folder) = (Weft::guarded().await, Folder::with(&[("orders.yml", "a: 1\nb: 1\n")]));
    let publish = format!("publish {}", folder.name("orders.yml"));
    assert_eq!(weft.cli(&format!("{publish} -m first")).await.success(), "orders.yml is at version 1.\n");
    folder.write("orders.yml", "a: 2\nb: 1\n");
    assert_has(&weft.cli(&format!("{publish} --if-version 7")).await.failure(), &["A0007"]);
    weft.cli(&format!("{publish} --if-version 1 -m larger")).await.success();

    weft.restart().await;
    assert_eq!(weft.cli("get orders").await.success(), "a=2\nb=1\n");
    let diff = "--- orders.yml@1\n+++ orders.yml@2\n@@ -1,2 +1,2 @@\n-a: 1\n+a: 2\n b: 1\n";
    assert_eq!(weft.cli("diff orders.yml").await.success(), diff);
    assert_has(&weft.cli("rollback orders.yml --if-version 1").await.failure(), &["A0007"]);
    assert_has(&weft.cli("rollback orders.yml --to 9").await.failure(), &["has no version 9"]);
    assert_eq!(weft.cli("rollback orders.yml").await.success(), "orders.yml is at version 3.\n");

    assert_eq!(weft.config().get("orders").await, "a=1 b=1");
    assert_eq!(weft.cli("diff orders.yml --from 1").await.success(), "");
    assert_eq!(weft.cli("show orders.yml --version 2").await.success(), "a: 2\nb: 1\n");
    let history = weft.cli("history orders.yml").await.success();
    assert_eq!(columns(&history, &[1, 3, 4]), ["3 root back", "2 root larger", "1 root first"]);
}

#[tokio::test]
async fn a_deleted_document_uncovers_the_source_below_and_can_be_brought_back() {
    let folder = Folder::with(&[("orders.yml", "a: directory")]);
    let weft = Weft::up(&folder.settings()).await;
    weft.config().publish("orders.yml", "a: published").await;
    let mut watch = weft.config().watch("orders", "a=published").await;

    assert_has(&weft.cli("delete orders.yml --if-version 2").await.failure(), &["A0007"]);
    assert_eq!(weft.cli("delete orders.yml").await.success(), "orders.yml is deleted, at version 2.\n");
    assert_eq!(watch.next().await, "a=directory");
    assert_eq!(columns(&weft.cli("list").await.success(), &[0]), [""; 0]);
    assert_has(&weft.cli("delete orders.yml").await.failure(), &["no published document orders.yml"]);

    weft.cli("rollback orders.yml").await.success();
    assert_eq!(watch.next().await, "a=published");
    assert_eq!(columns(&weft.cli("list").await.success(), &[0, 1]), ["orders.yml 3"]);
}

#[tokio::test]
async fn a_document_that_does_not_parse_is_refused_with_its_line() {
    let weft = Weft::up("").await;
    let config = weft.config();
    config.publish("orders.yml", "a: 1").await;
    for (name, text, cause) in [
        ("orders.yml", BROKEN, "orders.yml:2: "),
        ("orders.json", "{\n\"a\": 1,\n}", "orders.json:3: "),
        ("orders.properties", "a=1\nb=\\u12", "orders.properties:2: "),
        ("orders", "a: 2", "such as orders.yml"),
    ] {
        assert_has(&refusal(config.try_publish(name, text, None).await, ErrorKind::BadRequest), &[cause]);
    }
    assert_eq!(config.get("orders").await, "a=1");
    assert_eq!(columns(&weft.cli("list").await.success(), &[0, 1]), ["orders.yml 1"]);
}

#[tokio::test]
async fn a_document_whose_own_placeholders_form_a_cycle_is_refused() {
    let weft = Weft::up("").await;
    let config = weft.config();
    let under = |profile: &str, line: &str| format!("---\nspring.profiles: {profile}\n{line}\n");
    for text in ["a: ${b}\nb: ${a}".to_owned(), format!("a: ${{b}}\n{}", under("x", "b: ${a}"))] {
        let refused = config.try_publish("orders.yml", &text, None).await;
        assert_has(&refusal(refused, ErrorKind::BadRequest), &["orders.yml: ", "a -> b -> a"]);
    }
    config.publish("orders.yml", &(under("x", "a: ${b}") + &under("y", "b: ${a}"))).await;
}
