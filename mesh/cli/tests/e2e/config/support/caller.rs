//! Calls the config service over gRPC and HTTP.
//!
//! A query is written `APPLICATION[/PROFILES[/LABEL]]`, and settings as `a=1 b=2`.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tonic::Streaming;
use weft_proto::config::{config_service_client::ConfigServiceClient, *};

use crate::support::{Client, SocketAddr, Status, connect, eventually, soon, with_token};

pub const WITH_ORIGINS: (&str, &str) = ("accept", "application/vnd.spring-cloud.config-server.v2+json");
pub const AS_BYTES: (&str, &str) = ("accept", "application/octet-stream");

#[derive(Clone)]
pub struct Caller {
    pub mesh: SocketAddr,
    pub token: Option<String>,
}

pub struct Watch(pub Streaming<WatchResponse>);

pub fn request(query: &str) -> GetConfigRequest {
    let mut parts = query.splitn(3, '/').map(String::from);
    let (application, profiles) = (parts.next().unwrap(), Vec::from_iter(parts.next()));
    GetConfigRequest { application, profiles, label: parts.next().unwrap_or_default(), ..Default::default() }
}

pub fn watch_request(query: &str) -> WatchRequest {
    let GetConfigRequest { application, profiles, label, .. } = request(query);
    WatchRequest { application, profiles, label, ..Default::default() }
}

pub fn outline(properties: &BTreeMap<String, String>) -> String {
    Vec::from_iter(properties.iter().map(|(key, value)| format!("{key}={value}"))).join(" ")
}

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

impl Caller {
    pub fn grpc(&self) -> ConfigServiceClient<Client> {
        ConfigServiceClient::new(with_token(self.mesh, self.token.as_deref()))
    }

    pub async fn ask(&self, request: GetConfigRequest) -> Result<GetConfigResponse, Status> {
        Ok(self.grpc().get_config(request).await?.into_inner())
    }

    pub async fn try_get(&self, query: &str) -> Result<GetConfigResponse, Status> {
        self.ask(request(query)).await
    }

    pub async fn get(&self, query: &str) -> String {
        outline(&self.try_get(query).await.unwrap().properties)
    }

    /// Waits until the query gives these settings.
    pub async fn gets(&self, query: &str, settings: &str) {
        eventually(&format!("{query} gives {settings}"), async || {
            self.try_get(query).await.is_ok_and(|reply| outline(&reply.properties) == settings)
        })
        .await;
    }

    pub async fn file(&self, query: &str, path: &str) -> Result<String, Status> {
        let GetConfigRequest { application, profiles, label, .. } = request(query);
        let request =
            GetFileRequest { application, profiles, label, path: path.into(), ..Default::default() };
        Ok(String::from_utf8(self.grpc().get_file(request).await?.into_inner().content).unwrap())
    }

    pub async fn try_watch(&self, request: WatchRequest) -> Result<Watch, Status> {
        Ok(Watch(self.grpc().watch(request).await?.into_inner()))
    }

    /// Opens a watch, whose first message must be these settings.
    pub async fn watch(&self, query: &str, first: &str) -> Watch {
        let mut watch = self.try_watch(watch_request(query)).await.unwrap();
        assert_eq!(watch.next().await, first);
        watch
    }

    pub async fn watchers(&self) -> Vec<Watcher> {
        self.grpc().list_watchers(ListWatchersRequest::default()).await.unwrap().into_inner().watchers
    }

    /// Waits until a watcher has a problem, and gives that watcher.
    pub async fn troubled_watcher(&self) -> Watcher {
        let mut found = None;
        eventually("a watcher has a problem", async || {
            found = self.watchers().await.into_iter().find(|watcher| !watcher.problem.is_empty());
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Gives the new version.
    pub async fn try_publish(&self, name: &str, content: &str, expected: Option<u32>) -> Result<u32, Status> {
        let (name, content) = (name.into(), content.into());
        let request = PublishRequest { name, content, expected_version: expected, ..Default::default() };
        Ok(self.grpc().publish(request).await?.into_inner().document.unwrap().version)
    }

    pub async fn publish(&self, name: &str, content: &str) -> u32 {
        self.try_publish(name, content, None).await.unwrap()
    }

    pub async fn try_encrypt(&self, application: &str, plaintext: &str) -> Result<String, Status> {
        let request = EncryptRequest { application: application.into(), plaintext: plaintext.into() };
        Ok(self.grpc().encrypt(request).await?.into_inner().ciphertext)
    }

    pub async fn encrypt(&self, application: &str, plaintext: &str) -> String {
        self.try_encrypt(application, plaintext).await.unwrap()
    }

    pub async fn status(&self) -> GetStatusResponse {
        self.grpc().get_status(GetStatusRequest {}).await.unwrap().into_inner()
    }

    /// Waits until a source cannot be read, and gives the cause.
    pub async fn source_problem(&self) -> String {
        let mut problem = String::new();
        eventually("a source has a problem", async || {
            problem = self.status().await.sources.into_iter().map(|source| source.problem).collect();
            !problem.is_empty()
        })
        .await;
        problem
    }

    /// Waits until exactly these are broken, each as `SOURCE:FILE:LINE` and `kept` or `lost`.
    pub async fn sees_broken(&self, files: &[&str]) {
        let describe = |BrokenFile { source, file, line, serves_last_good, .. }| {
            format!("{source}:{file}:{line} {}", if serves_last_good { "kept" } else { "lost" })
        };
        eventually(&format!("the broken files are {files:?}"), async || {
            Vec::from_iter(self.status().await.broken_files.into_iter().map(describe)) == files
        })
        .await;
    }

    /// The status and the body of a GET under `/config/`.
    pub async fn http(&self, path: &str) -> (u16, String) {
        self.send("GET", path, &[], "").await
    }

    pub async fn post(&self, path: &str, body: &str) -> (u16, String) {
        self.send("POST", path, &[("content-type", "text/plain")], body).await
    }

    /// The replies to a query in each of Spring's formats.
    pub async fn every_format(&self, application: &str, profile: &str) -> Vec<(u16, String)> {
        let environment = format!("{application}/{profile}");
        let mut replies =
            vec![self.http(&environment).await, self.send("GET", &environment, &[WITH_ORIGINS], "").await];
        for extension in ["yml", "yaml", "json", "properties"] {
            replies.push(self.http(&format!("{application}-{profile}.{extension}")).await);
        }
        replies
    }

    /// The token goes as the Basic password.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> (u16, String) {
        let mut request = http::Request::builder().method(method).uri(format!("/config/{path}"));
        let (host, password) = (self.mesh.to_string(), self.token.as_ref().map(|token| basic("any", token)));
        let own = [("host", &*host)].into_iter().chain(password.as_deref().map(|it| ("authorization", it)));
        for (name, value) in own.chain(headers.iter().copied()) {
            request = request.header(name, value);
        }
        let stream = TokioIo::new(connect(self.mesh).await);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let response = soon(sender.send_request(request.body(body.to_owned()).unwrap())).await.unwrap();
        let status = response.status().as_u16();
        (status, String::from_utf8_lossy(&soon(response.collect()).await.unwrap().to_bytes()).into_owned())
    }
}

impl Watch {
    pub async fn message(&mut self) -> WatchResponse {
        soon(self.0.message()).await.unwrap().unwrap()
    }

    pub async fn next(&mut self) -> String {
        outline(&self.message().await.properties)
    }
}
