//! Which JWTs a route takes, and what it makes of them.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::json;

use super::{issuer::*, support::*};
use crate::config::support::Folder;

struct Site {
    weft: Weft,
    backend: Backend,
    _folder: Folder,
}

impl Site {
    async fn trusting(signers: &[&Signer], keys: &str) -> Self {
        let (backend, folder) = (Backend::start("a"), Folder::with(&[("jwks.json", &key_set(signers))]));
        let weft =
            Weft::up(&jwt_route(&backend, &format!("jwks: {:?}, {keys}", folder.name("jwks.json")))).await;
        Self { weft, backend, _folder: folder }
    }

    async fn sees(&self, token: &str) -> Result<String, Status> {
        self.weft.visitor().sending("x-weft-roles", "forged").bearing(token).seen_as().await
    }
}

#[tokio::test]
async fn rs256_and_es256_pass_unless_the_route_pins_one() {
    let (rsa, mut curve) = (Signer::rs256("r"), Signer::es256("e"));
    let signers = [&rsa, &curve];
    let (both, pinned) =
        tokio::join!(Site::trusting(&signers, ""), Site::trusting(&signers, "algorithms: [ES256]"));
    for (site, signer) in [(&both, &rsa), (&both, &curve), (&pinned, &curve)] {
        assert_eq!(site.sees(&signer.sign(json!({}))).await.unwrap(), "x-weft-user=alice");
    }
    assert_has(&refusal(pinned.sees(&rsa.sign(json!({}))).await, ErrorKind::Unauthenticated), &["algorithm"]);
    curve.header.kid = None;
    both.sees(&curve.sign(json!({}))).await.unwrap();
}

#[tokio::test]
async fn a_token_that_the_issuer_did_not_sign_is_refused() {
    let signer = Signer::es256("k");
    let (site, good) = (Site::trusting(&[&signer], "").await, signer.sign(json!({})));
    site.sees(&good).await.unwrap();
    let [header, payload, signature] = Vec::from_iter(good.split('.'))[..] else { panic!("{good}") };
    let encode = |value: serde_json::Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let public_as_secret = EncodingKey::from_secret(key_set(&[&signer]).as_bytes()).unwrap();
    let mut with_own_key = Signer::es256("k");
    with_own_key.header.jwk =
        jsonwebtoken::jwk::Jwk::from_encoding_key(&with_own_key.key, Algorithm::ES256).ok();
    for token in [
        format!("{}.{payload}.", encode(json!({"alg": "none", "kid": "k"}))),
        format!("{}.{payload}.{signature}", encode(json!({"alg": "RS256", "kid": "k"}))),
        format!("{header}.{payload}."),
        format!("{header}.{}.{signature}", encode(claims(json!({"sub": "root"})))),
        Signer::new(Algorithm::HS256, "k", public_as_secret).sign(json!({})),
        with_own_key.sign(json!({})),
        "not.a.jwt".to_owned(),
    ] {
        assert_eq!(error_kind(site.sees(&token).await), ErrorKind::Unauthenticated, "{token}");
    }
    assert_eq!(site.backend.calls(), 1);
}

#[tokio::test]
async fn issuer_audience_times_and_subject_must_be_right() {
    let signer = Signer::es256("k");
    let site = Site::trusting(&[&signer], "").await;
    for (changes, cause) in [
        (json!({"iss": "https://other.example.com"}), "another issuer"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": []}), "another audience"),
        (json!({"exp": now() - 1}), "expired"),
        (json!({"exp": now() - 3600}), "expired"),
        (json!({"nbf": now() + 120}), "not valid yet"),
        (json!({"nbf": "soon"}), "malformed"),
        (json!({"iss": null}), "lacks"),
        (json!({"aud": null}), "lacks"),
        (json!({"exp": null}), "lacks"),
        (json!({"sub": null}), "names no user"),
        (json!({"sub": ""}), "names no user"),
    ] {
        assert_has(&refusal(site.sees(&signer.sign(changes)).await, ErrorKind::Unauthenticated), &[cause]);
    }
    for changes in
        [json!({"aud": ["other", "till"]}), json!({"nbf": now() + 30}), json!({"exp": 1_u64 << 60})]
    {
        assert_eq!(site.sees(&signer.sign(changes)).await.unwrap(), "x-weft-user=alice");
    }
}

#[tokio::test]
async fn a_cached_token_expires_and_ends_its_streams() {
    let signer = Signer::es256("k");
    let (site, end) = (Site::trusting(&[&signer], "").await, now() + 3);
    let alice = site.weft.visitor().bearing(&signer.sign(json!({"exp": end})));
    let chat = Chat::open(&mut alice.echo()).await;
    eventually("its time is over", async || now() >= end).await;
    assert_eq!(refusal(alice.seen_as().await, ErrorKind::Unauthenticated), "the token has expired");
    assert_eq!(chat.error().await, ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn the_user_and_the_roles_come_from_the_named_claims_and_are_escaped() {
    let signer = Signer::es256("k");
    let site = Site::trusting(&[&signer], "user_claim: user.name, roles_claim: realm.roles").await;
    for (changes, seen) in [
        (json!({"user": {"name": "bo"}, "realm": {"roles": ["A", "b"]}}), "x-weft-roles=A,b x-weft-user=bo"),
        (json!({"user.name": 7, "realm.roles": "read write"}), "x-weft-roles=read,write x-weft-user=7"),
        (
            json!({"user.name": "é %\n", "realm.roles": ["a,b"]}),
            "x-weft-roles=a%2Cb x-weft-user=%C3%A9%20%25%0A",
        ),
        (json!({"user.name": "bo", "roles": ["admin"], "sub": 7}), "x-weft-user=bo"),
    ] {
        assert_eq!(site.sees(&signer.sign(changes)).await.unwrap(), seen);
    }
}

#[tokio::test]
async fn a_routes_roles_are_compared_with_their_letter_case() {
    let (backend, signer) = (Backend::start("a"), Signer::es256("k"));
    let folder = Folder::with(&[("jwks.json", &key_set(&[&signer]))]);
    let yaml = jwt_route(&backend, &format!("jwks: {:?}", folder.name("jwks.json")));
    let weft = Weft::up(&yaml.replace("auth:", "roles: [Admin], auth:")).await;
    let with = |role| weft.visitor().bearing(&signer.sign(json!({"roles": [role]})));
    assert_eq!(with("Admin").seen_as().await.unwrap(), "x-weft-roles=Admin x-weft-user=alice");
    assert_eq!(error_kind(with("admin").seen_as().await), ErrorKind::Forbidden);
}

#[tokio::test]
async fn forward_token_leaves_the_token_in_the_call() {
    let signer = Signer::es256("k");
    let (site, token) = (Site::trusting(&[&signer], "forward_token: true").await, signer.sign(json!({})));
    assert_eq!(site.sees(&token).await.unwrap(), format!("authorization=Bearer {token} x-weft-user=alice"));
}

#[tokio::test]
async fn a_fault_in_the_settings_stops_the_start_and_is_named() {
    let (backend, set) = (Backend::start("a"), key_set(&[&Signer::es256("k")]));
    let shared = r#"{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}"#;
    let folder = Folder::with(&[("good", &set), ("broken", "{"), ("shared", shared)]);
    let route =
        |file: &str, keys: &str| jwt_route(&backend, &format!("jwks: {:?}, {keys}", folder.name(file)));
    for (yaml, fault) in [
        (route("missing", ""), "auth.jwt.jwks"),
        (route("broken", ""), "not a JWK set"),
        (route("shared", ""), "no public signing key"),
        (route("good", "algorithms: [HS256]"), "expected RS256"),
        (route("good", "algorithms: [none]"), "expected RS256"),
        (route("good", "algorithms: []"), "cannot be empty"),
        (route("good", "secret: x"), "secret"),
        (route("good", "").replace("audience: [shop, till],", ""), "audience"),
        (jwt_route(&backend, "jwks: \"ftp://localhost/keys\""), "expected a file"),
        (route_to(&backend, "auth: users"), "none, user, or"),
        (route_to(&backend, "roles: [admin]"), "roles: these need"),
    ] {
        assert_has(&Setup::new(&yaml).refusal().await, &[fault]);
    }
}
