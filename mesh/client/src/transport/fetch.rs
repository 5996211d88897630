//! Fetches one document from a web server.

use std::{path::Path, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time,
};
use tokio_util::task::AbortOnDropHandle;
use weft_tls::{ClientFiles, Connector};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// One GET over HTTP/1.1, within 10 s. Any status but 200 is an error, also a redirect.
///
/// For `https`, it trusts only `ca_file`, or else the system's authorities.
pub async fn fetch(url: &Uri, ca_file: Option<&Path>, max_bytes: usize) -> Result<Bytes, String> {
    let fetched = time::timeout(TIME_LIMIT, Box::pin(connect_and_get(url, ca_file, max_bytes))).await;
    fetched.map_err(|_| format!("no answer in {TIME_LIMIT:?}"))?
}

async fn connect_and_get(url: &Uri, ca_file: Option<&Path>, max_bytes: usize) -> Result<Bytes, String> {
    let (Some(scheme @ ("http" | "https")), Some(host)) = (url.scheme_str(), url.host()) else {
        return Err("expected an http:// or https:// URL".to_owned());
    };
    let (host, is_tls) = (host.trim_matches(['[', ']']), scheme == "https");
    let port = url.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let stream =
        TcpStream::connect((host, port)).await.map_err(|error| format!("cannot connect: {error}"))?;
    if !is_tls {
        return get(stream, url, max_bytes).await;
    }
    let tls = Connector::new(&ClientFiles { ca: ca_file.map(Path::to_owned), ..ClientFiles::default() })?;
    get(tls.connect(host, weft_tls::HTTP1, stream).await?, url, max_bytes).await
}

async fn get<S>(stream: S, url: &Uri, max_bytes: usize) -> Result<Bytes, String>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|error| error.to_string())?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let request = Request::get(format!("{}{query}", url.path()))
        .header(header::HOST, host.unwrap_or_default())
        .header(header::USER_AGENT, concat!("weft/", env!("CARGO_PKG_VERSION")))
        .body(Empty::<Bytes>::new())
        .map_err(|error| error.to_string())?;
    let response = sender.send_request(request).await.map_err(|error| error.to_string())?;
    if response.status() != StatusCode::OK {
        return Err(format!("it answered {}", response.status()));
    }
    match Limited::new(response.into_body(), max_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(format!("it is larger than {max_bytes} bytes")),
        Err(error) => Err(error.to_string()),
    }
}
