//! The token in the node's metadata.

use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;
use futures_util::{StreamExt, stream::FuturesUnordered};
use weft_proto::xds::TOKEN_KEY;

use super::support::*;
use crate::support::*;

async fn enter(channel: tonic::transport::Channel, metadata: &[(&str, &str)]) -> Result<(), Status> {
    let first = DiscoveryRequest { node: Some(node("", metadata)), ..request::<Listener>(&["orders"]) };
    Ads::try_open(channel, Some(first)).await?.response().await.map(drop)
}

#[tokio::test]
async fn a_stream_needs_a_valid_token_and_ends_when_that_is_revoked() {
    let weft = Weft::guarded().await;
    for metadata in [&[][..], &[(TOKEN_KEY, "")], &[(TOKEN_KEY, "made-up")]] {
        assert_eq!(error_kind(enter(channel(weft.mesh), metadata).await), ErrorKind::Unauthenticated);
    }
    let secret = weft.run(&["tokens", "create", "web", "--kind", "reader"]).await.success();
    let mut ads = Ads::open::<Listener>(&weft, node("", &[(TOKEN_KEY, secret.trim())]), &["orders"]).await;
    ads.next::<Listener>().await;
    weft.run(&["tokens", "revoke", "web"]).await.success();
    assert_eq!(error_kind(ads.response().await), ErrorKind::Unauthenticated);
    assert!(!weft.process.log().contains(secret.trim()));
}

#[tokio::test]
async fn on_loopback_a_token_is_judged_and_a_foreign_name_needs_one() {
    let weft = Setup::new("").admin_token().start().await;
    let foreign = || endpoint(weft.mesh).origin("http://mesh.example".parse().unwrap()).connect_lazy();
    enter(channel(weft.mesh), &[]).await.unwrap();
    enter(foreign(), &[(TOKEN_KEY, ADMIN_TOKEN)]).await.unwrap();
    assert_eq!(error_kind(enter(foreign(), &[]).await), ErrorKind::Unauthenticated);
    assert_eq!(
        error_kind(enter(channel(weft.mesh), &[(TOKEN_KEY, "made-up")]).await),
        ErrorKind::Unauthenticated
    );
}

#[tokio::test]
async fn silent_streams_are_few_and_short_lived_and_keep_nobody_out() {
    let weft = Weft::guarded().await;
    let shared = channel(weft.mesh);
    let silent = (0..257).map(|_| async { error_kind(Ads::try_open(shared.clone(), None).await.map(drop)) });
    let mut silent: FuturesUnordered<_> = silent.collect();
    assert_eq!(silent.next().await, Some(ErrorKind::OutOfCapacity));
    enter(channel(weft.mesh), &[(TOKEN_KEY, ADMIN_TOKEN)]).await.unwrap();
    // The one that spoke may have waited for a moment too.
    let timed_out = silent.filter(|kind| std::future::ready(*kind == ErrorKind::TimedOut)).count().await;
    assert!((255..=256).contains(&timed_out), "{timed_out}");
}
