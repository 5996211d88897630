use futures_util::{FutureExt, stream::BoxStream};
use tokio::sync::{broadcast, watch};
use tonic::{Request, Response};
use weft_client::Mesh;
use weft_proto::user::{
    VerifyLoginResponse,
    login_service_server::{LoginService, LoginServiceServer},
};

use super::*;

const TOKEN: &[u8] = b"weftu_alice";

/// A user service that knows one login, and never answers about any other.
struct Users {
    is_reachable: watch::Sender<bool>,
    is_valid: watch::Sender<bool>,
    news: broadcast::Sender<Vec<String>>,
}

#[tonic::async_trait]
impl LoginService for Users {
    type WatchRevocationsStream = BoxStream<'static, Result<WatchRevocationsResponse, Status>>;

    async fn verify_login(
        &self,
        request: Request<VerifyLoginRequest>,
    ) -> Result<Response<VerifyLoginResponse>, Status> {
        if !*self.is_reachable.borrow() {
            return Err(Status::unavailable("away"));
        }
        if request.get_ref().token.as_bytes() != TOKEN {
            return std::future::pending().await;
        }
        let time_left = Duration::from_secs(3600).try_into().ok();
        match *self.is_valid.borrow() {
            true => Ok(Response::new(VerifyLoginResponse {
                username: "alice".into(),
                roles: Vec::new(),
                time_left,
            })),
            false => Err(ErrorKind::LoginFailed.because("ended").into()),
        }
    }

    async fn watch_revocations(
        &self,
        _: Request<WatchRevocationsRequest>,
    ) -> Result<Response<Self::WatchRevocationsStream>, Status> {
        let start = (self.is_reachable.subscribe(), self.news.subscribe(), true);
        let messages = stream::unfold(start, async |(mut is_reachable, mut news, all)| {
            let usernames = time::timeout(SWEEP, news.recv()).await.map(Result::unwrap).unwrap_or_default();
            is_reachable.wait_for(|is_reachable| *is_reachable).await.map(drop).ok()?;
            Some((Ok(WatchRevocationsResponse { usernames, all }), (is_reachable, news, false)))
        });
        Ok(Response::new(messages.boxed()))
    }
}

/// With a call that holds the login.
async fn connected() -> (Arc<Users>, Arc<Logins>, Arc<Grant>) {
    let (is_reachable, is_valid) = (watch::Sender::new(true), watch::Sender::new(true));
    let users = Arc::new(Users { is_reachable, is_valid, news: broadcast::Sender::new(1) });
    let logins = Logins::start(Mesh::in_process(LoginServiceServer::from_arc(users.clone())).control());
    let grant = logins.verify(TOKEN).await.unwrap();
    time::sleep(2 * TRUST).await;
    (users, logins, grant)
}

#[tokio::test(start_paused = true)]
async fn a_gateway_that_is_cut_off_honours_a_login_for_60_s_and_then_is_unavailable() {
    let (users, logins, grant) = connected().await;
    users.is_reachable.send_replace(false);
    time::sleep(Duration::from_secs(58)).await;
    assert!(logins.known(TOKEN, Instant::now()).is_some() && grant.ended().now_or_never().is_none());
    assert_eq!(logins.verify(b"weftu_other").await.err().unwrap().kind, ErrorKind::BackendFailed);

    time::sleep(Duration::from_secs(2)).await;
    assert!(logins.known(TOKEN, Instant::now()).is_none());
    assert_eq!(logins.verify(TOKEN).await.err().unwrap().grpc_code, tonic::Code::Unavailable);
    assert_eq!(time::timeout(2 * SWEEP, grant.ended()).await.unwrap().kind, ErrorKind::BackendFailed);

    users.is_reachable.send_replace(true);
    assert_eq!(logins.verify(TOKEN).await.unwrap().identity.user, "alice");
}

#[tokio::test(start_paused = true)]
async fn a_login_that_ended_during_a_gap_ends_when_the_watch_is_back() {
    let (users, logins, grant) = connected().await;
    users.is_reachable.send_replace(false);
    users.is_valid.send_replace(false);
    time::sleep(TRUST / 2).await;
    users.is_reachable.send_replace(true);
    assert_eq!(time::timeout(2 * SWEEP, grant.ended()).await.unwrap().kind, ErrorKind::Unauthenticated);
    assert!(logins.known(TOKEN, Instant::now()).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_made_up_tokens_does_not_delay_a_revocation() {
    let (users, logins, grant) = connected().await;
    for logins in std::iter::repeat_n(logins.clone(), 2 * AT_ONCE) {
        tokio::spawn(async move { logins.verify(b"weftu_made-up").await });
    }
    time::sleep(RECONNECT).await;
    users.is_valid.send_replace(false);
    users.news.send(vec!["alice".into()]).unwrap();
    assert_eq!(time::timeout(SWEEP, grant.ended()).await.unwrap().kind, ErrorKind::Unauthenticated);
}
