//! End users' logins, as [credentials](super::credentials).

use tonic::transport::Channel;

use super::{
    Scene,
    credentials::{Credential, Kind},
    echo,
};
use crate::{
    faults::{fault::Fault, journal::Work},
    users::support::*,
};

/// Each side is a gateway.
pub struct Logins {
    visitors: [Person; 2],
    gateways: [Channel; 2],
}

impl Logins {
    pub async fn prepare(scene: &Scene) -> Self {
        let visitors = scene.gateways.map(Person::at);
        visitors[0].register(registration("alice")).await.unwrap();
        Self { visitors, gateways: scene.gateways.map(channel) }
    }
}

impl Kind for Logins {
    const GRANT: Work = Work::Login;
    const REVOKE: Work = Work::Logout;
    const UNKNOWN: Code = Code::Unauthenticated;
    const GRACE: Duration = secs(1);

    async fn grant(&self, number: usize) -> Result<Credential, Status> {
        let alice = self.visitors[number % 2].try_log_in("alice", PASSWORD).await?;
        Ok(Credential { name: format!("login {number}"), secret: alice.token().to_owned() })
    }

    async fn revoke(&self, login: &Credential, attempt: usize) -> Result<(), Status> {
        let alice = self.visitors[attempt % 2].bearing(&login.secret);
        alice.users().logout(api::LogoutRequest::default()).await.map(drop)
    }

    async fn present(&self, login: &Credential, side: usize) -> Result<(), Status> {
        let bearer = format!("Bearer {}", login.secret);
        echo(&self.gateways[side], "/private", Some(("authorization", &bearer))).await.map(drop)
    }

    fn can_be_late(fault: Fault, _: usize) -> bool {
        fault.can_keep_gateway_from_mesh()
    }
}
