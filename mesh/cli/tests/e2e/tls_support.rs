//! What the TLS tests add to the harness: certificates, and callers and backends on plain rustls.

use std::{fs, io, process::Command, sync::Arc};

use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, client::TlsStream};
use weft_proto::demo::echo_service_client::EchoServiceClient;

pub use crate::support::*;

/// The start of 2100 and of 2200, in Unix time.
pub const YEAR_2100: u64 = 4_102_444_800;
pub const YEAR_2200: u64 = 7_258_118_400;

/// A CA in `ca.pem`, with `server.pem`, `server.key`, `client.pem` and `client.key` for 127.0.0.1.
pub struct Pki {
    folder: TempDir,
    ca: CertifiedIssuer<'static, KeyPair>,
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

fn parameters(names: &[&str], year: i32) -> CertificateParams {
    let mut parameters =
        CertificateParams::new(Vec::from_iter(names.iter().map(ToString::to_string))).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, fastrand::u64(..).to_string());
    parameters.not_after = rcgen::date_time_ymd(year, 1, 1);
    parameters
}

fn authority(year: i32) -> CertificateParams {
    let mut parameters = parameters(&[], year);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}

impl Pki {
    pub fn new() -> Self {
        Self::until(2100)
    }

    pub fn until(year: i32) -> Self {
        let ca = CertifiedIssuer::self_signed(authority(year), KeyPair::generate().unwrap()).unwrap();
        let pki = Self { folder: TempDir::new().unwrap(), ca };
        pki.write("ca.pem", &pki.ca.pem());
        pki.issue("server", "127.0.0.1", year);
        pki.issue("client", "127.0.0.1", year);
        pki
    }

    pub fn issue(&self, file: &str, name: &str, year: i32) {
        let key = KeyPair::generate().unwrap();
        self.write(
            &format!("{file}.pem"),
            &parameters(&[name], year).signed_by(&key, &self.ca).unwrap().pem(),
        );
        self.write(&format!("{file}.key"), &key.serialize_pem());
    }

    /// A chain for this key, through an intermediate CA.
    pub fn chain_for(&self, key: &KeyPair) -> [String; 2] {
        let middle =
            CertifiedIssuer::signed_by(authority(2100), KeyPair::generate().unwrap(), &self.ca).unwrap();
        [parameters(&["127.0.0.1"], 2100).signed_by(key, &middle).unwrap().pem(), middle.pem()]
    }

    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.path(file), text).unwrap();
    }

    /// The settings of a port.
    pub fn port(&self) -> String {
        format!("{{cert: {}, key: {}}}", self.path("server.pem"), self.path("server.key"))
    }

    pub fn mutual_port(&self) -> String {
        self.port().replace('}', &format!(", client_ca: {}}}", self.path("ca.pem")))
    }

    /// The settings of a process that calls with these files.
    pub fn client(&self) -> String {
        let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"].map(|file| self.path(file));
        format!("tls: {{client: {{ca: {ca}, cert: {cert}, key: {key}}}}}\n")
    }

    pub fn environment(&self) -> [(&'static str, String); 3] {
        [("WEFT_TLS_CA", "ca.pem"), ("WEFT_TLS_CERT", "client.pem"), ("WEFT_TLS_KEY", "client.key")]
            .map(|(name, file)| (name, self.path(file)))
    }

    /// A command that calls the mesh at `address` with these files.
    pub fn command(&self, address: SocketAddr, arguments: &[&str]) -> Command {
        let mut command = weft_command(arguments);
        command.env("WEFT_MESH", format!("https://{address}")).envs(self.environment());
        command
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.ca.der().clone()).unwrap();
        roots.into()
    }

    fn pair(&self, file: &str) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        let cert = CertificateDer::from_pem_file(self.path(&format!("{file}.pem"))).unwrap();
        (vec![cert], PrivateKeyDer::from_pem_file(self.path(&format!("{file}.key"))).unwrap())
    }

    /// One that trusts this CA, and shows the client certificate of `identity`.
    pub fn caller(&self, identity: Option<&Self>) -> Caller {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.unwrap().with_root_certificates(self.roots());
        Caller(match identity.map(|pki| pki.pair("client")) {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).unwrap(),
            None => builder.with_no_client_auth(),
        })
    }

    /// One that shows `FILE.pem`, and may require a client certificate from this CA.
    pub fn acceptor(&self, file: &str, is_mutual: bool) -> TlsAcceptor {
        let verifier = match is_mutual {
            true => WebPkiClientVerifier::builder_with_provider(self.roots(), provider()).build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let ((chain, key), builder) = (self.pair(file), builder.unwrap());
        let mut config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Arc::new(config).into()
    }

    /// Mutual TLS in front of a cleartext server.
    pub async fn front(&self, server: SocketAddr) -> TcpServer {
        tls_front(self.acceptor("server", true), server).await
    }
}

pub async fn tls_front(acceptor: TlsAcceptor, server: SocketAddr) -> TcpServer {
    TcpServer::start(move |stream| {
        let accepting = acceptor.accept(stream).into_fallible();
        async move {
            match accepting.await {
                Ok(mut near) => {
                    drop(tokio::io::copy_bidirectional(&mut near, &mut connect(server).await).await)
                }
                // Closing over unread bytes would reset the connection, and lose the alert.
                Err((_, mut refused)) => drop(until_closed(&mut refused).await),
            }
        }
    })
    .await
}

#[derive(Clone)]
pub struct Caller(ClientConfig);

impl Caller {
    pub async fn shake_hands<S>(&self, stream: S, alpn: &str) -> io::Result<TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let mut config = self.0.clone();
        config.alpn_protocols = vec![alpn.into()];
        let name = "127.0.0.1".try_into().unwrap();
        let stream = soon(TlsConnector::from(Arc::new(config)).connect(name, stream)).await?;
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(alpn.as_bytes()));
        Ok(stream)
    }

    pub fn echo(&self, address: SocketAddr) -> EchoClient {
        let caller = self.clone();
        let connector = tower::service_fn(move |_| {
            let caller = caller.clone();
            async move { caller.shake_hands(TcpStream::connect(address).await?, "h2").await.map(TokioIo::new) }
        });
        EchoServiceClient::new(endpoint(address).connect_with_connector_lazy(connector))
    }

    /// The whole reply to a GET over HTTP/1.1.
    pub async fn get(&self, address: SocketAddr, path: &str) -> io::Result<String> {
        self.get_on(connect(address).await, path).await
    }

    pub async fn get_on(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        path: &str,
    ) -> io::Result<String> {
        let (mut stream, mut reply) = (self.shake_hands(stream, "http/1.1").await?, String::new());
        let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        soon(stream.read_to_string(&mut reply)).await?;
        Ok(reply)
    }
}

/// Settings that send every call to one address, with more keys of the route.
pub fn route_to(address: impl std::fmt::Display, keys: &str) -> String {
    format!(
        "gateway: {{workers: 1, routes: [{{name: all, match: /**, addresses: ['{address}'], {keys}}}]}}\n"
    )
}
