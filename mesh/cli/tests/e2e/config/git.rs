//! A git repository as the source.

use super::support::*;

#[tokio::test]
async fn a_label_is_a_branch_a_tag_or_a_commit() {
    let repository = Repository::with(&[("orders.yml", "a: 1"), ("nginx.conf", "old")]);
    let first = repository.head();
    repository.git("tag light");
    repository.git("tag --annotate release/1.0 --message release");
    repository.git("switch --quiet --create feature/Big");
    let feature = repository.commit("feature", &[("orders.yml", "a: 2")]);
    repository.git("switch --quiet main");
    let main = repository.commit("second", &[("orders.yml", "a: 3"), ("nginx.conf", "new")]);
    repository.0.write("orders.yml", "a: uncommitted");
    let weft = Weft::up(&repository.unpolled()).await;
    let config = weft.config();

    for (label, value, commit) in [
        ("", "3", &main),
        ("main", "3", &main),
        ("feature/Big", "2", &feature),
        ("feature(_)Big", "2", &feature),
        ("light", "1", &first),
        ("release/1.0", "1", &first),
        (&first, "1", &first),
        (&feature[..7], "2", &feature),
    ] {
        let reply = config.try_get(&format!("orders//{label}")).await.unwrap();
        assert_eq!((&*reply.properties["a"], &reply.commit), (value, commit), "{label}");
    }
    assert_eq!(config.get("orders//main,feature/Big").await, "a=2");
    assert_eq!(config.http("feature(_)Big/orders-default.yml").await, (200, "a: 2\n".into()));
    assert_eq!(config.http("orders/default/release(_)1.0/nginx.conf").await, (200, "old".into()));
    for label in ["nothing", "feature", "0123456789abcdef"] {
        refusal(config.try_get(&format!("orders//{label}")).await, ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn the_default_branch_is_main_or_master_or_the_one_that_is_named() {
    let repository = Repository::with(&[("orders.yml", "a: 1")]);
    repository.git("branch --move trunk");
    let named = Weft::up(&format!("{}    default_label: trunk", repository.unpolled())).await;
    assert_eq!(named.config().get("orders").await, "a=1");

    let weft = Weft::up(&repository.settings()).await;
    assert_has(&refusal(weft.config().try_get("orders").await, ErrorKind::SourceFailed), &["default_label"]);
    let status = weft.cli("status").await;
    assert_has(&status.stdout, &["no branch main or master"]);
    status.failure();

    repository.git("branch master");
    weft.config().gets("orders", "a=1").await;
    eventually("the status is good", async || weft.cli("status").await.code == Some(0)).await;
}

#[tokio::test]
async fn search_paths_take_patterns_and_a_later_one_wins() {
    let repository = Repository::with(&[
        ("orders.yml", "a: root\nb: root"),
        ("shared/application.yml", "b: shared\nc: shared"),
        ("apps/orders/application.yml", "c: own\nd: own"),
        ("apps/billing/application.yml", "z: billing"),
        ("teams/red/orders.yml", "d: team\ne: team"),
        ("teams/red/below/orders.yml", "z: below"),
        ("stages/prod/eu/west/orders.yml", "e: stage"),
        ("elsewhere/orders.yml", "z: elsewhere"),
    ]);
    let paths = "    search_paths: [shared, 'apps/{application}', 'teams/*', 'stages/{profile}/**']";
    let weft = Weft::up(&(repository.unpolled() + paths)).await;
    assert_eq!(weft.config().get("orders").await, "a=root b=shared c=own d=team e=team");
    assert_eq!(weft.config().get("orders/prod").await, "a=root b=shared c=own d=team e=stage");
}

#[tokio::test]
async fn a_poll_pushes_a_commit_only_to_the_applications_that_it_changes() {
    let repository = Repository::with(&[("orders.yml", "a: 1"), ("billing.yml", "b: 1")]);
    let weft = Weft::up(&repository.settings()).await;
    let mut orders = weft.config().watch("orders", "a=1").await;
    let mut billing = weft.config().watch("billing", "b=1").await;

    let commit = repository.commit("orders", &[("orders.yml", "a: 2")]);
    let message = orders.message().await;
    assert_eq!((outline(&message.properties), message.commit), ("a=2".into(), commit));
    repository.commit("billing", &[("billing.yml", "b: 2")]);
    assert_eq!(billing.next().await, "b=2");
}

#[tokio::test]
async fn a_webhook_fetches_without_waiting_for_the_poll() {
    let repository = Repository::with(&[("orders.yml", "a: 1")]);
    let weft = Weft::up(&repository.unpolled()).await;
    let mut watch = weft.config().watch("orders", "a=1").await;

    repository.commit("second", &[("orders.yml", "a: 2")]);
    assert_eq!(weft.config().get("orders").await, "a=1");
    let push = r#"{"commits": [{"modified": ["orders.yml"]}]}"#;
    assert_eq!(weft.config().post("monitor", push).await, (200, r#"["orders"]"#.into()));
    assert_eq!(watch.next().await, "a=2");

    repository.commit("third", &[("orders.yml", "a: 3")]);
    assert_eq!(weft.config().post("monitor", "anything").await, (200, "[]".into()));
    assert_eq!(watch.next().await, "a=3");
}

#[tokio::test]
async fn a_forced_push_is_followed_and_a_deleted_branch_makes_room_for_a_folder_of_its_name() {
    let repository = Repository::with(&[("orders.yml", "a: 1")]);
    repository.commit("second", &[("orders.yml", "a: 2")]);
    repository.git("branch topic");
    let weft = Weft::up(&repository.settings()).await;
    let mut watch = weft.config().watch("orders", "a=2").await;
    assert_eq!(weft.config().get("orders//topic").await, "a=2");

    repository.git("reset --quiet --hard HEAD~1");
    assert_eq!(watch.next().await, "a=1");
    repository.git("branch --quiet -D topic");
    repository.git("branch topic/new");
    weft.config().gets("orders//topic/new", "a=1").await;
    refusal(weft.config().try_get("orders//topic").await, ErrorKind::NotFound);
}
