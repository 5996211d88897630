//! Single requests to a web server.

use std::{path::Path, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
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
    let tls = Connector::new(&ClientFiles { ca: ca_file.map(Path::to_owned), ..ClientFiles::default() })?;
    let request = Request::get(url).body(Bytes::new()).map_err(|error| error.to_string())?;
    let response = exchange(request, &tls, TIME_LIMIT, max_bytes).await?;
    match response.status() {
        StatusCode::OK => Ok(response.into_body()),
        status => Err(format!("it answered {status}")),
    }
}

/// One request with an absolute URL, over an HTTP/1.1 connection of its own.
pub async fn exchange(
    request: Request<Bytes>,
    tls: &Connector,
    time_limit: Duration,
    max_bytes: usize,
) -> Result<Response<Bytes>, String> {
    let response = time::timeout(time_limit, Box::pin(connect_and_send(request, tls, max_bytes))).await;
    response.map_err(|_| format!("no answer in {time_limit:?}"))?
}

async fn connect_and_send(
    request: Request<Bytes>,
    tls: &Connector,
    max_bytes: usize,
) -> Result<Response<Bytes>, String> {
    let url = request.uri().clone();
    let (Some(scheme @ ("http" | "https")), Some(host)) = (url.scheme_str(), url.host()) else {
        return Err("expected an http:// or https:// URL".to_owned());
    };
    let (host, is_tls) = (host.trim_matches(['[', ']']), scheme == "https");
    let port = url.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let stream =
        TcpStream::connect((host, port)).await.map_err(|error| format!("cannot connect: {error}"))?;
    let request = in_origin_form(request).map_err(|error| error.to_string())?;
    match is_tls {
        true => send(tls.connect(host, weft_tls::HTTP1, stream).await?, request, max_bytes).await,
        false => send(stream, request, max_bytes).await,
    }
}

fn in_origin_form(mut request: Request<Bytes>) -> http::Result<Request<Bytes>> {
    let url = request.uri().clone();
    let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = format!("{}{query}", url.path()).parse()?;
    request.headers_mut().insert(header::HOST, host.unwrap_or_default().parse()?);
    let agent = HeaderValue::from_static(concat!("weft/", env!("CARGO_PKG_VERSION")));
    request.headers_mut().entry(header::USER_AGENT).or_insert(agent);
    Ok(request)
}

async fn send<S>(stream: S, request: Request<Bytes>, max_bytes: usize) -> Result<Response<Bytes>, String>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|error| error.to_string())?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = sender.send_request(request.map(Full::new)).await.map_err(|error| error.to_string())?;
    let (head, body) = response.into_parts();
    match Limited::new(body, max_bytes).collect().await {
        Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
        Err(error) if error.is::<LengthLimitError>() => Err(format!("it is larger than {max_bytes} bytes")),
        Err(error) => Err(error.to_string()),
    }
}
