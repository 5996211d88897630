//! What the users' tests add to the harness.

use std::{collections::BTreeMap, fmt::Debug};

pub use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection, sqlite::SqliteConnectOptions};
use tonic::{
    Request,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};
pub use weft_proto::user as api;
use weft_proto::{
    demo::echo_service_client::EchoServiceClient,
    user::{user_admin_service_client::UserAdminServiceClient, user_service_client::UserServiceClient},
};

pub use crate::{
    config::support::{assert_lacks, columns, refusal},
    support::*,
};

pub const PASSWORD: &str = "correct horse";
pub const MAIL: &str = "liddell@example.com";
pub const PHONE: &str = "+86 138-0013-8000";
pub const BY_FILTER: &str = r#"weft_user_name_checks_total{by="filter"}"#;
pub const BY_DATABASE: &str = r#"weft_user_name_checks_total{by="database"}"#;

/// One connection, and the headers that go with each call.
#[derive(Clone, Debug)]
pub struct Person {
    channel: Channel,
    headers: BTreeMap<&'static str, String>,
}

impl Interceptor for Person {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in &self.headers {
            request.metadata_mut().insert(*name, value.parse().unwrap());
        }
        Ok(request)
    }
}

pub fn registration(username: &str) -> api::RegisterRequest {
    api::RegisterRequest { username: username.into(), password: PASSWORD.into(), ..Default::default() }
}

pub fn with_contacts(username: &str) -> api::RegisterRequest {
    api::RegisterRequest { mail: MAIL.into(), phone: PHONE.into(), ..registration(username) }
}

impl Person {
    pub fn at(address: SocketAddr) -> Self {
        Self { channel: channel(address), headers: BTreeMap::new() }
    }

    /// One who calls from [`OTHER_ORIGIN`].
    pub fn elsewhere(address: SocketAddr) -> Self {
        Self {
            channel: endpoint(address).local_address(Some(OTHER_ORIGIN)).connect_lazy(),
            ..Self::at(address)
        }
    }

    /// The same headers, to another port.
    pub fn via(&self, address: SocketAddr) -> Self {
        Self { channel: channel(address), ..self.clone() }
    }

    pub fn sending(&self, name: &'static str, value: &str) -> Self {
        let mut person = self.clone();
        person.headers.insert(name, value.to_owned());
        person
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.sending("authorization", &format!("Bearer {token}"))
    }

    pub fn bearer(&self) -> &str {
        &self.headers["authorization"]
    }

    pub fn token(&self) -> &str {
        self.bearer().strip_prefix("Bearer ").unwrap()
    }

    pub fn users(&self) -> UserServiceClient<InterceptedService<Channel, Self>> {
        UserServiceClient::with_interceptor(self.channel.clone(), self.clone())
    }

    pub fn echo(&self) -> EchoServiceClient<InterceptedService<Channel, Self>> {
        EchoServiceClient::with_interceptor(self.channel.clone(), self.clone())
    }

    pub async fn is_free(&self, username: &str) -> Result<bool, Status> {
        let request = api::CheckUsernameRequest { username: username.into() };
        Ok(self.users().check_username(request).await?.into_inner().available)
    }

    pub async fn register(&self, request: api::RegisterRequest) -> Result<api::User, Status> {
        Ok(self.users().register(request).await?.into_inner().user.unwrap())
    }

    pub async fn try_log_in(&self, username: &str, password: &str) -> Result<Self, Status> {
        let request = api::LoginRequest { username: username.into(), password: password.into() };
        Ok(self.bearing(&self.users().login(request).await?.into_inner().token))
    }

    pub async fn log_in(&self, username: &str) -> Self {
        self.try_log_in(username, PASSWORD).await.unwrap()
    }

    /// Registers and logs in.
    pub async fn join(&self, username: &str) -> Self {
        self.register(registration(username)).await.unwrap();
        self.log_in(username).await
    }

    pub async fn check_login(&self) -> Result<api::CheckLoginResponse, Status> {
        Ok(self.users().check_login(api::CheckLoginRequest {}).await?.into_inner())
    }

    pub async fn log_out(&self, everywhere: bool) {
        self.users().logout(api::LogoutRequest { everywhere }).await.unwrap();
    }

    pub async fn get(&self, username: &str) -> Result<api::User, Status> {
        let request = api::GetUserRequest { username: username.into() };
        Ok(self.users().get_user(request).await?.into_inner().user.unwrap())
    }

    pub async fn update(&self, user: api::User, paths: &[&str]) -> Result<api::User, Status> {
        let update_mask =
            Some(prost_types::FieldMask { paths: paths.iter().map(ToString::to_string).collect() });
        let request = api::UpdateUserRequest { user: Some(user), update_mask };
        Ok(self.users().update_user(request).await?.into_inner().user.unwrap())
    }

    pub async fn change_password(&self, old: &str, new: &str) -> Result<(), Status> {
        let request = api::ChangePasswordRequest { old_password: old.into(), new_password: new.into() };
        self.users().change_password(request).await.map(drop)
    }

    pub async fn delete(&self, username: &str) -> Result<(), Status> {
        self.users().delete_user(api::DeleteUserRequest { username: username.into() }).await.map(drop)
    }

    /// The headers about who is calling that an echo's backend gets, as `NAME=VALUE` between spaces.
    pub async fn seen_as(&self) -> Result<String, Status> {
        let headers = BTreeMap::from_iter(self.echo().echo(hello()).await?.into_inner().headers);
        let told = headers.iter().filter(|(name, _)| name.contains("weft") || *name == "authorization");
        Ok(Vec::from_iter(told.map(|(name, value)| format!("{name}={value}"))).join(" "))
    }
}

impl Weft {
    pub fn visitor(&self) -> Person {
        Person::at(self.gateway)
    }

    pub fn user_admin(&self) -> UserAdminServiceClient<Client> {
        UserAdminServiceClient::new(with_token(self.mesh, self.token()))
    }

    /// `weft users`, with arguments between spaces.
    pub async fn users(&self, arguments: &str) -> Output {
        self.run(&Vec::from_iter(["users"].into_iter().chain(arguments.split(' ')))).await
    }

    /// `weft keys`, on its own key file.
    pub async fn keys(&self, arguments: &[&str]) -> String {
        let mut command = weft_command(&["keys", "--file"]);
        Process::spawn(command.arg(self.data().join("keys.json")).args(arguments))
            .exit()
            .await
            .success()
            .trim()
            .into()
    }

    /// Changes the users' database behind its back.
    pub async fn sql(&self, statement: &str) {
        let file = SqliteConnectOptions::new().filename(self.data().join("user.db"));
        let mut connection = SqliteConnection::connect_with(&file).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    /// A process with only a gateway, which follows this mesh.
    pub async fn edge(&self, yaml: &str) -> Weft {
        let mut setup = Setup::new(yaml).args(&["--only", "gateway", "--mesh", &self.mesh.to_string()]);
        if self.token().is_some() {
            let token = self.run(&["tokens", "create", "edge", "--kind", "gateway"]).await.success();
            setup = setup.env("WEFT_TOKEN", token.trim());
        }
        setup.start().await
    }

    /// Waits until the filter answers the check of a free name.
    pub async fn uses_filter(&self) {
        let (before, admin) = (self.metric(BY_FILTER).await, Person::at(self.mesh));
        eventually("the filter answers", async || {
            assert!(admin.is_free(&format!("free{}", fastrand::u64(..))).await.unwrap());
            self.metric(BY_FILTER).await > before
        })
        .await;
    }
}

/// Settings with one route to this backend, which has these keys too.
pub fn route_to(backend: &Backend, keys: &str) -> String {
    format!("gateway:\n  routes: [{{name: all, match: /**, addresses: [{}], {keys}}}]\n", backend.address)
}

/// How many calls ended in each way: `OK`, or an error's code.
pub fn tally<T: Debug>(results: Vec<Result<T, Status>>) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    for result in results {
        *counts.entry(if result.is_ok() { "OK" } else { error_kind(result).code() }).or_default() += 1;
    }
    counts
}
