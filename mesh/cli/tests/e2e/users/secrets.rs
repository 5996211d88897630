//! What is stored and logged, and the keys that mails and phones are under.

use std::fs;

use super::support::*;

/// Uses an account in every way, and gives what must be found nowhere afterwards.
pub async fn handle_secrets(weft: &Weft) -> Vec<String> {
    let visitor = weft.visitor();
    visitor.register(with_contacts("findable")).await.unwrap();
    let first = visitor.log_in("findable").await;
    first.update(api::User { mail: "second@example.com".into(), ..Default::default() }, &[]).await.unwrap();
    first.change_password(PASSWORD, "battery staple").await.unwrap();
    let second = visitor.try_log_in("findable", "battery staple").await.unwrap();
    second.via(weft.mesh).get("").await.unwrap();
    second.seen_as().await.unwrap();
    first.seen_as().await.unwrap_err();
    visitor.try_log_in("typed-in-the-wrong-field", "a wrong guess").await.unwrap_err();
    assert_has(
        &weft.users("list --mail second@example.com --phone 8613800138000").await.success(),
        &["findable"],
    );
    let tokens = [&first, &second].map(|person| &person.token()["weftu_".len()..]);
    let typed = [PASSWORD, "battery staple", "a wrong guess", "typed-in-the-wrong-field"];
    let contacts = [MAIL, "second@", "138-0013", "13800138000"];
    tokens.into_iter().chain(typed).chain(contacts).map(String::from).collect()
}

#[track_caller]
pub fn assert_keeps(place: &str, text: &str, secrets: &[String]) {
    for secret in secrets {
        let hex = String::from_iter(secret.bytes().map(|byte| format!("{byte:02x}")));
        assert!(!text.contains(secret) && !text.contains(&hex), "{secret:?} is in the {place}");
    }
}

#[tokio::test]
async fn no_password_token_mail_or_phone_reaches_a_file_a_log_or_a_metric() {
    let backend = Backend::start("a");
    let yaml = route_to(&backend, "auth: user");
    let weft = Setup::new(&yaml).env("WEFT_LOG", "debug").start().await;
    let edge = Setup::new(&yaml).args(&["--only", "gateway", "--mesh", &weft.mesh.to_string()]);
    let edge = edge.env("WEFT_LOG", "debug").start().await;
    let mut secrets = handle_secrets(&weft).await;
    let remote = edge.visitor().try_log_in("findable", "battery staple").await.unwrap();
    remote.get("").await.unwrap();
    remote.seen_as().await.unwrap();
    secrets.push(remote.token().into());

    let files = fs::read_dir(weft.data()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(stored.contains("findable") && stored.contains("$argon2id$v=19$m=19456,t=2,p=1$"));
    assert_keeps("data", &stored, &secrets);
    for weft in [&weft, &edge] {
        weft.process.logs("DEBUG").await;
        assert_keeps("log", &weft.process.log(), &secrets);
        assert_keeps("metrics", &weft.metrics().await, &secrets);
    }
}

#[tokio::test]
async fn a_missing_or_wrong_key_file_is_refused_and_none_is_made() {
    let (mut weft, other) = tokio::join!(Weft::up(""), Weft::up(""));
    weft.visitor().register(with_contacts("alice")).await.unwrap();
    weft.kill();
    let (file, again) = (weft.data().join("keys.json"), format!("data: {:?}", weft.data()));
    let right = fs::read(&file).unwrap();

    fs::remove_file(&file).unwrap();
    assert_has(&Setup::new(&again).refusal().await, &["keys: ", "this is not their key file"]);
    assert!(!file.exists());
    fs::copy(other.data().join("keys.json"), &file).unwrap();
    assert_has(&Setup::new(&again).refusal().await, &["keys: ", "this is not their key file"]);

    fs::write(&file, right).unwrap();
    weft.restart().await;
    assert_eq!(weft.visitor().log_in("alice").await.get("").await.unwrap().mail, MAIL);
}

#[tokio::test]
async fn a_reencryption_that_is_cut_short_does_the_rest_when_it_is_run_again() {
    let mut weft = Weft::up("").await;
    for name in ["alice", "zoe"] {
        weft.visitor().register(with_contacts(name)).await.unwrap();
    }
    // Copies under the same id, which fill the first page without 600 hashes.
    weft.sql(
        "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 600)
        INSERT INTO users SELECT 'copy' || n, id, state, password, roles, display_name, key_id, mail, phone,
        mail_index, phone_index, created FROM users, copies WHERE username = 'alice'",
    )
    .await;
    let old = columns(&weft.keys(&["list"]).await, &[0]).remove(0);
    let new = weft.keys(&["add"]).await;
    weft.keys(&["activate", &new]).await;
    let page = weft.user_admin().reencrypt(api::ReencryptRequest::default()).await.unwrap().into_inner();
    assert_eq!((page.count, page.next_page_token.is_empty()), (500, false));

    let is_all_there = async |weft: &mut Weft| {
        weft.restart().await;
        assert_eq!(columns(&weft.users(&format!("list --mail {MAIL}")).await.success(), &[0]).len(), 602);
        for name in ["alice", "zoe"] {
            assert_eq!(weft.visitor().log_in(name).await.get("").await.unwrap().phone, PHONE);
        }
    };
    is_all_there(&mut weft).await;
    for count in [102, 0] {
        let said = format!("Encrypted {count} users anew. Keys in use: {new}.\n");
        assert_eq!(weft.users("reencrypt").await.success(), said);
    }
    weft.keys(&["retire", &old]).await;
    is_all_there(&mut weft).await;
}

#[tokio::test]
async fn a_ciphertext_opens_only_in_its_own_row_and_column() {
    let weft = Weft::up("").await;
    for name in ["alice", "bob", "mallory"] {
        weft.visitor().register(with_contacts(name)).await.unwrap();
    }
    for (name, change) in
        [("mallory", "mail = (SELECT mail FROM users WHERE username = 'alice')"), ("bob", "phone = mail")]
    {
        let person = weft.visitor().log_in(name).await;
        let id = person.get("").await.unwrap().id;
        weft.sql(&format!("UPDATE users SET {change} WHERE username = '{name}'")).await;
        assert_eq!(error_kind(person.get("").await), ErrorKind::CannotDecrypt);
        weft.process.logs(&id).await;
        weft.users(&format!("delete {name}")).await.success();
    }
    assert_eq!(columns(&weft.users("list").await.success(), &[0]), ["alice"]);
}

#[tokio::test]
async fn a_row_that_cannot_be_decrypted_holds_up_no_other() {
    let weft = Weft::up("").await;
    for name in ["alice", "bob"] {
        weft.visitor().register(with_contacts(name)).await.unwrap();
    }
    weft.sql("UPDATE users SET phone = mail WHERE username = 'alice'").await;
    assert_has(&weft.users("list").await.success(), &["alice", "(cannot decrypt)", "bob", "****8000"]);

    let new = weft.keys(&["add"]).await;
    weft.keys(&["activate", &new]).await;
    assert_has(&weft.users("reencrypt").await.failure(), &["still under an old key"]);
    weft.users("delete alice").await.success();
    assert_eq!(
        weft.users("reencrypt").await.success(),
        format!("Encrypted 0 users anew. Keys in use: {new}.\n")
    );
}
