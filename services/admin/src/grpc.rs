//! The tokens' gRPC face.

use tonic::{Request, Response, Status};
use weft_proto::{
    admin::{admin_service_server::AdminService, *},
    page,
};
use weft_server::control::{Access, Caller};

use crate::Tokens;

pub(crate) const RULES: &[(&str, Access)] = &[
    ("CreateToken", Access::ADMIN),
    ("ListTokens", Access::ADMIN),
    ("RevokeToken", Access::ADMIN),
    ("GetOwnToken", Access::ANY_TOKEN),
];

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl AdminService for Tokens {
    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Reply<CreateTokenResponse> {
        let (token, secret) = self.create(request.get_ref().token.clone().unwrap_or_default()).await?;
        tracing::info!(name = token.name, by = Caller::of(&request)?.name(), "made a token");
        Ok(Response::new(CreateTokenResponse { token: Some(token), secret }))
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        let ListTokensRequest { page_size, page_token } = request.into_inner();
        let (tokens, next_page_token) =
            page(self.list(&page_token).into_iter(), page_size, |token| &token.name);
        Ok(Response::new(ListTokensResponse { tokens, next_page_token }))
    }

    async fn revoke_token(&self, request: Request<RevokeTokenRequest>) -> Reply<RevokeTokenResponse> {
        self.revoke(&request.get_ref().name).await?;
        tracing::info!(name = request.get_ref().name, by = Caller::of(&request)?.name(), "revoked a token");
        Ok(Response::new(RevokeTokenResponse {}))
    }

    async fn get_own_token(&self, request: Request<GetOwnTokenRequest>) -> Reply<GetOwnTokenResponse> {
        let token = Caller::of(&request)?.identity.clone().map(|own| Token {
            name: own.name,
            kind: own.kind.into(),
            service: own.service.as_deref().unwrap_or_default().to_owned(),
            topics: own.topics,
            ..Token::default()
        });
        Ok(Response::new(GetOwnTokenResponse { token }))
    }
}
