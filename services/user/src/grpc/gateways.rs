//! `LoginService`.

use futures_util::{StreamExt, stream, stream::BoxStream};
use tokio::sync::broadcast::error::RecvError;
use tonic::{Request, Response, Status};
use weft_proto::{
    ErrorKind,
    user::{login_service_server::LoginService, *},
};

use super::{Face, Reply};

#[tonic::async_trait]
impl LoginService for Face {
    type WatchRevocationsStream = BoxStream<'static, Result<WatchRevocationsResponse, Status>>;

    async fn verify_login(&self, request: Request<VerifyLoginRequest>) -> Reply<VerifyLoginResponse> {
        let login = self.0.find_login(request.get_ref().token.as_bytes()).await?;
        // Not A0300, which would be about the gateway's own token.
        let login =
            login.ok_or_else(|| ErrorKind::LoginFailed.because("the login is not known, or has ended"))?;
        let (username, roles) = (login.row.username.to_string(), login.row.roles());
        Ok(Response::new(VerifyLoginResponse { username, roles, time_left: login.time_left.try_into().ok() }))
    }

    async fn watch_revocations(
        &self,
        _: Request<WatchRevocationsRequest>,
    ) -> Reply<Self::WatchRevocationsStream> {
        // Nothing is sent until the database has been read, so a server without it keeps no gateway's trust.
        let messages =
            stream::unfold((self.0.changes.revocations.subscribe(), true), async |(mut feed, mut all)| {
                loop {
                    match feed.recv().await {
                        Ok(news) => {
                            let message = WatchRevocationsResponse {
                                all: all || news.all,
                                usernames: news.usernames.clone(),
                            };
                            return Some((Ok(message), (feed, false)));
                        }
                        Err(RecvError::Lagged(_)) => all = true,
                        Err(RecvError::Closed) => return None,
                    }
                }
            });
        self.0.changes.greet().await;
        Ok(Response::new(messages.boxed()))
    }
}
