//! No request and no file leads out of a source, or past a limit.

use super::support::*;

const OUTSIDE: &str = "a: from-outside";

#[tokio::test]
async fn links_are_followed_only_inside_the_source() {
    let outside = Folder::with(&[("secret.yml", OUTSIDE)]);
    let relative = format!("../{}", outside.path("").file_name().unwrap().display());
    let repository = Repository::with(&[("real/base.yml", "a: 1"), (".hidden.yml", "a: 2")]);
    let folder = &repository.0;
    folder.link("inside.yml", "real/base.yml");
    folder.link("absolute.yml", &outside.name("secret.yml"));
    folder.link("relative.yml", &format!("{relative}/secret.yml"));
    folder.link("plain.txt", &format!("{relative}/secret.yml"));
    folder.link("away", &relative);
    folder.link("loop.yml", "loop.yml");
    folder.link("git.txt", ".git/config");
    let import = format!("spring.config.import: {relative}/secret.yml,away/secret.yml");
    repository.commit("links", &[("importer.yml", &import)]);

    for settings in [folder.settings(), repository.unpolled()] {
        let weft = Weft::up(&settings).await;
        let config = weft.config();
        assert_eq!(config.get("inside").await, "a=1");
        for application in ["absolute", "relative", "loop"] {
            assert_has(&refusal(config.try_get(application).await, ErrorKind::ConfigBroken), &["this link"]);
            refusal(config.file("x", &format!("{application}.yml")).await, ErrorKind::ConfigBroken);
        }
        for path in ["plain.txt", "away/secret.yml", "git.txt"] {
            refusal(config.file("x", path).await, ErrorKind::NotFound);
        }
        assert_eq!(config.get("away(_)secret").await, "");
        assert_eq!(config.get("importer").await, import.replace(": ", "="));
    }
}

#[tokio::test]
async fn traversal_and_options_are_refused_in_every_field_over_grpc_and_http() {
    let folder = Folder::with(&[("secret.yml", OUTSIDE), ("served/orders.yml", "a: 1")]);
    let repository = Repository::with(&[("orders.yml", "b: 1")]);
    let paths = "search_paths: ['{application}', '{profile}', '{label}']";
    let more = format!("    {paths}\n  {paths}\n  directory: {:?}", folder.path("served"));
    let weft = Weft::up(&(repository.unpolled() + &more)).await;
    let (config, bad) = (weft.config(), ErrorKind::BadRequest);
    let absolute = folder.name("secret.yml");
    let ways_out = ["..", "../secret.yml", "..(_)secret", "a/../../secret", "..\\secret", "a\0", &absolute];
    let options = ["--output=written", "-h", ":(top)orders", "main:orders.yml", "main^", "*"];

    for text in ways_out.into_iter().chain(options) {
        let encoded = String::from_iter(text.bytes().map(|byte| format!("%{byte:02x}")));
        for request in [
            api::GetConfigRequest { application: text.into(), ..request("") },
            api::GetConfigRequest { profiles: vec![text.into()], ..request("orders") },
            api::GetConfigRequest { label: text.into(), ..request("orders") },
        ] {
            refusal(config.ask(request).await, bad);
        }
        for (application, label, commit) in [(text, "", ""), ("orders", text, ""), ("orders", "", text)] {
            let [application, label, commit] = [application, label, commit].map(String::from);
            refusal(
                config.grpc().pin_commit(api::PinCommitRequest { application, label, commit }).await,
                bad,
            );
        }
        for (application, label) in [(text.into(), String::new()), ("orders".into(), text.into())] {
            let request = api::ListCommitsRequest { application, label, ..Default::default() };
            refusal(config.grpc().list_commits(request).await, bad);
        }
        refusal(config.try_publish(&format!("{text}.yml"), "a: 1", None).await, bad);
        for path in
            ["@/default/main", "orders/@/main", "orders/default/@", "@/orders-default.yml", "@-a.json"]
        {
            assert_eq!(config.http(&path.replace('@', &encoded)).await.0, 400, "{path} with {text:?}");
        }

        // An option is a harmless name for a file.
        let kind = if ways_out.contains(&text) { bad } else { ErrorKind::NotFound };
        refusal(config.file("orders", text).await, kind);
        for path in [format!("main/{encoded}"), format!("{encoded}?useDefaultLabel")] {
            assert_eq!(config.http(&format!("orders/default/{path}")).await.0, kind.http_status(), "{path}");
        }
    }
    for (path, status) in
        [("../secret.yml", 400), ("%252e%252e%252fsecret.yml", 404), ("%c0%ae%c0%ae/secret.yml", 400)]
    {
        assert_eq!(config.http(&format!("orders/default/main/{path}")).await.0, status, "{path}");
    }
    assert!(!weft.data().with_file_name("written").exists());
    assert_eq!(config.get("orders").await, "a=1 b=1");
}

#[tokio::test]
async fn files_past_the_limits_are_refused_quickly_in_every_source() {
    let large = format!("a: {}", "x".repeat(2 << 20));
    let deep = format!("a: {}{}", "[".repeat(70), "]".repeat(70));
    let level = |n: u32| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(","));
    let aliases = format!("l0: &l0 x\n{}", String::from_iter((1..12).map(level)));
    let documents = "a: 1\n---\n".repeat(1001);
    let cases = [
        ("large", &*large, "at most 2 MiB"),
        ("deep", &deep, "more than 64 deep"),
        ("aliases", &aliases, "100,000 values"),
        ("documents", &documents, "at most 1000 documents"),
    ];
    let folder = Folder::with(&[("orders.yml", "a: 1"), ("huge.bin", &"x".repeat((16 << 20) + 1))]);
    cases.iter().for_each(|(name, text, _)| folder.write(&format!("{name}.yml"), text));
    let repository = Repository(folder);
    repository.git("init --quiet --initial-branch main");
    repository.commit("first", &[]);

    for settings in [repository.0.settings(), repository.unpolled()] {
        let weft = Weft::up(&settings).await;
        let config = weft.config();
        config.gets("orders", "a=1").await;
        for (name, _, cause) in cases {
            assert_has(&refusal(config.try_get(name).await, ErrorKind::ConfigBroken), &[name, cause]);
        }
        assert_has(&refusal(config.file("orders", "huge.bin").await, ErrorKind::ConfigBroken), &["16 MiB"]);
    }
    let weft = Weft::up("").await;
    for (_, text, cause) in cases {
        let start = Instant::now();
        let refused = weft.config().try_publish("new.yml", text, None).await;
        assert_has(&refusal(refused, ErrorKind::BadRequest), &[cause]);
        assert!(start.elapsed() < secs(5), "{cause}");
    }
}

#[tokio::test]
async fn a_read_names_only_so_many_applications_profiles_and_labels() {
    let weft = Weft::up("").await;
    for (query, limit) in [("@", 16), ("orders/@", 32), ("orders//@", 8)] {
        let with = |count| query.replace('@', &Vec::from_iter((0..count).map(|n| format!("n{n}"))).join(","));
        assert_eq!(weft.config().get(&with(limit)).await, "");
        let message = refusal(weft.config().try_get(&with(limit + 1)).await, ErrorKind::BadRequest);
        assert_has(&message, &[&format!("at most {limit}")]);
    }
}
