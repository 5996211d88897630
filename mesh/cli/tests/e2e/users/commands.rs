//! `weft users`, and the service behind it.

use std::io::{Seek, Write};

use super::support::*;

async fn with_input(weft: &Weft, arguments: &[&str], input: &str) -> String {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let output = weft.command(arguments).stdin(file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn create_and_reset_password_print_a_password_or_read_one() {
    let weft = Weft::guarded().await;
    let visitor = weft.visitor();
    let first = weft.users("create Root --roles Ops,admin").await.success();
    let root = visitor.try_log_in("root", first.trim()).await.unwrap();
    assert_eq!(root.check_login().await.unwrap().roles, ["admin", "ops"]);
    let as_user =
        Process::spawn(weft.command(&["users", "list"]).env("WEFT_TOKEN", root.token())).exit().await;
    assert_has(&as_user.failure(), &["A0300"]);

    let second = weft.users("reset-password root").await.success();
    assert_eq!(error_kind(root.check_login().await), ErrorKind::Unauthenticated);
    assert_eq!(error_kind(visitor.try_log_in("root", first.trim()).await), ErrorKind::LoginFailed);
    visitor.try_log_in("root", second.trim()).await.unwrap();

    for (command, name) in [("create", "bob"), ("reset-password", "root")] {
        assert_eq!(
            with_input(&weft, &["users", command, name, "--password-stdin"], "correct horse\r\n").await,
            ""
        );
        visitor.log_in(name).await;
    }
}

#[tokio::test]
async fn roles_disable_enable_and_delete_change_the_account() {
    let weft = Weft::up("").await;
    let alice = weft.visitor().join("alice").await;
    assert_eq!(weft.users("roles alice editor,Billing,editor").await.success(), "Set the roles of alice.\n");
    assert_eq!(alice.get("").await.unwrap().roles, ["billing", "editor"]);
    assert_has(&weft.users("roles alice a/b").await.failure(), &["A0001", "roles"]);
    weft.users("roles alice --none").await.success();
    assert_eq!(alice.get("").await.unwrap().roles, [""; 0]);

    assert_eq!(weft.users("disable alice").await.success(), "alice is disabled.\n");
    assert_has(&weft.users("list").await.success(), &["disabled"]);
    assert_eq!(error_kind(alice.try_log_in("alice", PASSWORD).await), ErrorKind::LoginFailed);
    assert_eq!(weft.users("enable alice").await.success(), "alice is enabled.\n");
    assert_eq!(error_kind(alice.check_login().await), ErrorKind::Unauthenticated);
    alice.log_in("alice").await;

    assert_eq!(weft.users("delete alice").await.success(), "Deleted alice.\n");
    assert_lacks(&weft.users("list").await.success(), &["alice"]);
    for command in ["roles alice a", "disable alice", "reset-password alice", "delete alice"] {
        assert_has(&weft.users(command).await.failure(), &["A0002", "there is no user alice"]);
    }
}

#[tokio::test]
async fn list_is_masked_and_finds_a_mail_or_a_phone_however_it_is_written() {
    let weft = Weft::up("").await;
    weft.visitor().register(with_contacts("alice")).await.unwrap();
    weft.users(&format!("create bob --mail {MAIL} --phone 5550100")).await.success();
    assert_eq!(
        columns(&weft.users("list").await.success(), &[0, 1, 2]),
        ["alice l***@example.com ****8000", "bob l***@example.com ****100"]
    );
    let found = async |flags: &str| columns(&weft.users(&format!("list {flags}")).await.success(), &[0]);
    assert_eq!(found("--mail LIDDELL@example.com").await, ["alice", "bob"]);
    assert_eq!(found("--phone 86(138)00138000").await, ["alice"]);
    assert_eq!(found(&format!("--mail {MAIL} --phone 555-0100")).await, ["bob"]);

    let moved = api::User { mail: "new@example.com".into(), ..Default::default() };
    weft.visitor().log_in("alice").await.update(moved, &[]).await.unwrap();
    assert_eq!(found(&format!("--mail {MAIL}")).await, ["bob"]);
    assert_eq!(found("--mail new@example.com").await, ["alice"]);
}

#[tokio::test]
async fn users_are_listed_in_pages_by_name() {
    let weft = Weft::up("").await;
    for name in ["cy", "al", "bo"] {
        weft.visitor().register(registration(name)).await.unwrap();
    }
    let mut page_token = String::new();
    for expected in [&["al", "bo"][..], &["cy"]] {
        let request = api::ListUsersRequest { page_size: 2, page_token, ..Default::default() };
        let page = weft.user_admin().list_users(request).await.unwrap().into_inner();
        assert_eq!(Vec::from_iter(page.users.iter().map(|user| &*user.username)), expected);
        page_token = page.next_page_token;
    }
    assert_eq!(page_token, "");
}
