//! The mesh's access tokens, as [credentials](super::credentials).

use tonic::transport::Channel;
use weft_client::Control;
use weft_proto::admin::{
    CreateTokenRequest, RevokeTokenRequest, Token, TokenKind, admin_service_client::AdminServiceClient,
};

use super::{
    Scene,
    credentials::{Credential, Kind},
};
use crate::{
    faults::{fault::Fault, journal::Work},
    support::*,
};

/// Each side is a replica.
pub struct AccessTokens {
    admin: AdminServiceClient<Control>,
    replicas: [Channel; 2],
}

impl AccessTokens {
    pub fn new(scene: &Scene) -> Self {
        Self {
            admin: AdminServiceClient::new(scene.operator.control()),
            replicas: scene.replicas.map(channel),
        }
    }
}

impl Kind for AccessTokens {
    const GRANT: Work = Work::Token;
    const REVOKE: Work = Work::Revocation;
    const UNKNOWN: Code = Code::NotFound;
    const GRACE: Duration = Duration::ZERO;

    async fn grant(&self, number: usize) -> Result<Credential, Status> {
        let name = format!("reader-{number}");
        let token = Some(Token { name: name.clone(), kind: TokenKind::Reader.into(), ..Token::default() });
        let secret = self.admin.clone().create_token(CreateTokenRequest { token }).await?.into_inner().secret;
        Ok(Credential { name, secret })
    }

    async fn revoke(&self, token: &Credential, _: usize) -> Result<(), Status> {
        self.admin.clone().revoke_token(RevokeTokenRequest { name: token.name.clone() }).await.map(drop)
    }

    async fn present(&self, token: &Credential, side: usize) -> Result<(), Status> {
        let (mut request, bearer) = (tonic::Request::new(ListServicesRequest::default()), &token.secret);
        request.metadata_mut().insert("authorization", format!("Bearer {bearer}").parse().unwrap());
        let mut registry = discovery_service_client::DiscoveryServiceClient::new(self.replicas[side].clone());
        registry.list_services(request).await.map(drop)
    }

    fn can_be_late(fault: Fault, side: usize) -> bool {
        fault.can_keep_replica_from_postgres(side)
    }
}
