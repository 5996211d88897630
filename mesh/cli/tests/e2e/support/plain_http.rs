//! HTTP/1.1, on both sides.

use std::{convert::Infallible, net::SocketAddr};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;

use super::{TcpServer, connect, soon};

/// A GET on a new connection.
pub async fn http_get(address: SocketAddr, path: &str, headers: &[(&str, &str)]) -> Response<String> {
    let mut request =
        headers.iter().fold(Request::get(path), |request, &(name, value)| request.header(name, value));
    request.headers_mut().unwrap().entry("host").or_insert(address.to_string().parse().unwrap());
    let stream = TokioIo::new(connect(address).await);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    let response = soon(sender.send_request(request.body(String::new()).unwrap())).await.unwrap();
    let (head, body) = response.into_parts();
    let body = soon(body.collect()).await.unwrap().to_bytes();
    Response::from_parts(head, String::from_utf8(body.into()).unwrap())
}

/// A server that answers with the status and the body that `answer` gives.
pub async fn http_backend(
    answer: impl Fn(&Request<Incoming>) -> (u16, String) + Clone + Send + 'static,
) -> TcpServer {
    TcpServer::start(move |stream| {
        let answer = answer.clone();
        let service = service_fn(move |request| {
            let (status, body) = answer(&request);
            std::future::ready(Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap()))
        });
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service)
    })
    .await
}
