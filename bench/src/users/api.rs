//! Calls the user service for numbered users, with the fields that the benchmarks need of its messages.

use std::rc::Rc;

use anyhow::{Result, ensure};
use prost::Message;

use crate::grpc::{self, Channel, Method};
use crate::message;

/// `username`, for SQLite's `printf`.
pub const USERNAME_FORMAT: &str = "user%07d";
const PASSWORD: &str = "only for a benchmark";

pub fn username(user: usize) -> String {
    format!("user{user:07}")
}

/// Every request here starts with these fields, or with the first.
#[derive(Message)]
struct Request {
    #[prost(string, tag = "1")]
    username: String,
    #[prost(string, tag = "2")]
    password: String,
}

#[derive(Message)]
struct CheckUsernameResponse {
    #[prost(bool, tag = "1")]
    available: bool,
    #[prost(string, tag = "2")]
    username: String,
}

#[derive(Message)]
struct LoginResponse {
    #[prost(string, tag = "1")]
    token: String,
}

#[derive(Message)]
struct GetUserResponse {
    #[prost(message, optional, tag = "1")]
    user: Option<User>,
}

#[derive(Message)]
struct User {
    #[prost(string, tag = "2")]
    username: String,
}

/// Clones share a connection.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    methods: Rc<Methods>,
}

struct Methods {
    check: Method,
    register: Method,
    login: Method,
    get: Method,
}

impl Client {
    pub async fn connect(port: u16) -> Result<Self> {
        let method = |name| Method::new(port, &format!("/weft.user.v1.UserService/{name}"));
        let methods = Methods {
            check: method("CheckUsername")?,
            register: method("Register")?,
            login: method("Login")?,
            get: method("GetUser")?,
        };
        Ok(Self { channel: grpc::connect(port).await?, methods: methods.into() })
    }

    pub async fn expect_available(&mut self, name: &str, available: bool) -> Result<()> {
        let reply: CheckUsernameResponse = call(&self.methods.check, &mut self.channel, name, "").await?;
        ensure!(reply.available == available && reply.username == name, "{name} got {reply:?}");
        Ok(())
    }

    pub async fn register(&mut self, user: usize) -> Result<()> {
        call(&self.methods.register, &mut self.channel, &username(user), PASSWORD).await
    }

    /// Gives the token.
    pub async fn login(&mut self, user: usize) -> Result<String> {
        let reply: LoginResponse =
            call(&self.methods.login, &mut self.channel, &username(user), PASSWORD).await?;
        ensure!(!reply.token.is_empty(), "a login gave no token");
        Ok(reply.token)
    }

    pub async fn get(&mut self, user: usize) -> Result<()> {
        let name = username(user);
        let reply: GetUserResponse = call(&self.methods.get, &mut self.channel, &name, "").await?;
        ensure!(reply.user.as_ref().is_some_and(|user| user.username == name), "{name} got {reply:?}");
        Ok(())
    }
}

async fn call<R: Message + Default>(
    method: &Method,
    channel: &mut Channel,
    name: &str,
    password: &str,
) -> Result<R> {
    let request = Request { username: name.into(), password: password.into() };
    message::decode(&method.unary(channel, message::encode(&request)).await?)
}
