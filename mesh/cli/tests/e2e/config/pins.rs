//! An application's history in git, and rolling it back.

use super::support::*;

/// With the hashes of its commits.
fn history() -> (Repository, [String; 4]) {
    let repository = Repository::with(&[("orders.yml", "a: 1"), ("billing.yml", "b: 1")]);
    let commits = [
        repository.head(),
        repository.commit("shared", &[("application.yml", "s: 1")]),
        repository.commit("orders", &[("orders.yml", "a: 2"), ("orders-prod.yml", "p: 1")]),
        repository.commit("others", &[("billing.yml", "b: 2"), ("orders-db.yml", "d: 1")]),
    ];
    (repository, commits)
}

async fn start(repository: &Repository) -> Weft {
    let weft = Weft::up(&format!("{}  applications: [orders-db]", repository.settings())).await;
    weft.config().gets("orders", "a=2 s=1").await;
    weft
}

#[tokio::test]
async fn history_and_diff_show_only_what_touched_the_application() {
    let (repository, [first, shared, orders, _]) = history();
    let weft = start(&repository).await;
    let expected = [(&orders, "orders"), (&shared, "shared"), (&first, "first")];
    assert_eq!(
        columns(&weft.cli("history orders").await.success(), &[0, 2, 3]),
        expected.map(|(commit, subject)| format!("{commit:.12} Ada {subject}"))
    );
    assert_eq!(
        weft.cli("diff orders --profile prod").await.success(),
        format!("--- orders@{shared:.12}\n+++ orders@{orders:.12}\n-a=1\n+a=2\n+p=1\n")
    );
    assert_eq!(
        weft.cli(&format!("diff orders --from {first} --to {shared}")).await.success(),
        format!("--- orders@{first:.12}\n+++ orders@{shared:.12}\n+s=1\n")
    );

    let mut request =
        api::ListCommitsRequest { application: "orders".into(), page_size: 2, ..Default::default() };
    let mut subjects = Vec::new();
    loop {
        let page = weft.config().grpc().list_commits(request.clone()).await.unwrap().into_inner();
        subjects.extend(page.commits.into_iter().map(|commit| commit.subject));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    assert_eq!(subjects, ["orders", "shared", "first"]);
}

#[tokio::test]
async fn a_rollback_pins_one_application_through_commits_and_restarts_until_it_is_unpinned() {
    let (repository, [_, shared, ..]) = history();
    let mut weft = start(&repository).await;
    let config = weft.config();
    let mut watch = config.watch("orders", "a=2 s=1").await;

    assert_has(&weft.cli("rollback orders").await.success(), &[&format!("{shared:.12} in place of main")]);
    assert_eq!(watch.next().await, "a=1 s=1");
    repository.commit("later", &[("orders.yml", "a: 3"), ("application.yml", "s: 2")]);
    config.gets("billing", "b=2 s=2").await;
    assert_eq!(config.get("orders//main").await, "a=1 s=1");

    weft.restart().await;
    let mut watch = config.watch("orders", "a=1 s=1").await;
    assert_has(&weft.cli("status").await.success(), &["PINNED", &shared]);
    weft.cli("unpin orders").await.success();
    assert_eq!(watch.next().await, "a=3 s=2");
    assert_has(&weft.cli("unpin orders").await.failure(), &["orders has no pin on main"]);
}

#[tokio::test]
async fn each_rollback_goes_one_change_further_back() {
    let (repository, _) = history();
    let weft = start(&repository).await;
    for expected in ["a=1 s=1", "a=1"] {
        weft.cli("rollback orders").await.success();
        assert_eq!(weft.config().get("orders").await, expected);
    }
    assert_has(&weft.cli("rollback orders").await.failure(), &["no earlier config of orders"]);
}

#[tokio::test]
async fn a_pin_for_all_yields_to_an_applications_own_and_replaces_only_its_branch() {
    let (repository, [first, _, orders, _]) = history();
    repository.git("branch next");
    repository.git("tag v1");
    let weft = start(&repository).await;
    weft.cli(&format!("rollback application --to {first:.8}")).await.success();
    weft.cli(&format!("rollback orders --to {orders}")).await.success();

    assert_eq!(weft.config().get("billing").await, "b=1");
    assert_eq!(weft.config().get("orders").await, "a=2 s=1");
    assert_eq!(weft.config().get("billing//next").await, "b=2 s=1");
    assert_has(&weft.cli("rollback orders --label v1").await.failure(), &["only a branch can be pinned"]);
    assert_has(&weft.cli("rollback orders --to 0123abcd").await.failure(), &["A0002"]);
}

#[tokio::test]
async fn a_pinned_commit_outlives_a_forced_push() {
    let (repository, [first, _, orders, _]) = history();
    let mut weft = start(&repository).await;
    weft.cli(&format!("rollback orders --to {orders}")).await.success();
    repository.git(&format!("reset --quiet --hard {first}"));
    weft.config().gets("billing", "b=1").await;
    weft.restart().await;
    assert_eq!(weft.config().get("orders").await, "a=2 s=1");
}

#[tokio::test]
async fn a_git_rollback_refuses_a_condition_that_only_documents_have() {
    let (repository, _) = history();
    let weft = start(&repository).await;
    assert_has(&weft.cli("rollback orders --if-version 3").await.failure(), &["--if-version", "orders.yml"]);
    assert_eq!(weft.config().status().await.pins, []);
}

#[tokio::test]
async fn a_pin_is_refused_where_the_application_has_no_file_or_cannot_be_read() {
    let repository = Repository::with(&[("application.yml", "s: 1"), ("orders-db.yml", "d: 1")]);
    let absent = repository.head();
    let cycle = repository.commit("cycle", &[("orders.yml", "a: ${a}")]);
    let in_prod = repository.commit("prod", &[("orders.yml", "a: 1"), ("orders-prod.yml", "p: ${p}")]);
    repository.commit("good", &[("orders.yml", "a: 2"), ("orders-prod.yml", "p: 1")]);
    let weft = start(&repository).await;
    let watch = weft.config().watch("orders/prod", "a=2 p=1 s=1").await;
    for (arguments, cause) in [
        (format!("ordrs --to {in_prod}"), "ordrs has no config file of its own"),
        (format!("orders --to {absent}"), "orders has no config file of its own"),
        (format!("orders --to {cycle}"), "a -> a"),
        ("orders".to_owned(), "p -> p"),
        ("application".to_owned(), "orders with the profiles prod"),
    ] {
        assert_has(&weft.cli(&format!("rollback {arguments}")).await.failure(), &[cause]);
    }
    assert_eq!(weft.config().status().await.pins, []);
    drop(watch);
    eventually("the watch ends", async || weft.config().watchers().await.is_empty()).await;
    weft.cli("rollback orders").await.success();
}
