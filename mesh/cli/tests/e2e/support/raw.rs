//! A caller and a backend on bare h2, for tests that decide or check each frame of a call.

use std::{future::poll_fn, net::SocketAddr};

use bytes::Bytes;
use h2::{
    RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
    server::SendResponse,
};
use http::{HeaderMap, HeaderName, Request, Response, StatusCode};
use prost::Message;
use tokio::{net::TcpStream, sync::mpsc};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use super::{TcpServer, connect, eventually, soon};

pub type Headers<'a> = &'a [(&'a str, &'a str)];

pub fn header_map(headers: Headers<'_>) -> HeaderMap {
    headers
        .iter()
        .map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap()))
        .collect()
}

/// The values of one header, in order.
pub fn values<'a>(headers: &'a HeaderMap, name: &str) -> Vec<&'a str> {
    headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect()
}

/// A message with gRPC's prefix.
pub fn framed(message: &impl Message) -> Bytes {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat().into()
}

/// The head of a gRPC reply.
pub fn grpc_head(headers: Headers<'_>) -> Response<()> {
    let mut response = Response::new(());
    *response.headers_mut() = header_map(&[&[("content-type", "application/grpc")], headers].concat());
    response
}

/// Sends `chunk` again and again, as fast as the peer takes it, and tells `on_sent` of each.
pub async fn keep_sending(mut stream: SendStream<Bytes>, chunk: Bytes, on_sent: impl Fn(usize)) {
    loop {
        stream.reserve_capacity(chunk.len());
        while stream.capacity() == 0 {
            let Some(Ok(_)) = poll_fn(|cx| stream.poll_capacity(cx)).await else { return };
        }
        let Ok(()) = stream.send_data(chunk.clone(), false) else { return };
        on_sent(chunk.len());
    }
}

/// Reads the data of a stream to its end.
pub async fn read_data(stream: &mut RecvStream) -> Result<Vec<u8>, h2::Error> {
    let mut bytes = Vec::new();
    while let Some(data) = soon(stream.data()).await.transpose()? {
        bytes.extend_from_slice(&data);
        stream.flow_control().release_capacity(data.len())?;
    }
    Ok(bytes)
}

/// One connection. Dropping it hangs up without a word.
pub struct RawCaller {
    sender: SendRequest<Bytes>,
    pub authority: String,
    driver: AbortOnDropHandle<Result<(), h2::Error>>,
}

impl RawCaller {
    pub async fn connect(address: SocketAddr) -> Self {
        Self::over(connect(address).await, &h2::client::Builder::new()).await
    }

    pub async fn over(stream: TcpStream, settings: &h2::client::Builder) -> Self {
        let authority = stream.peer_addr().unwrap().to_string();
        let (sender, connection) = settings.handshake(stream).await.unwrap();
        Self { sender, authority, driver: AbortOnDropHandle::new(tokio::spawn(connection)) }
    }

    /// Starts a call, and leaves its request open.
    pub async fn open(&self, path: &str, headers: Headers<'_>) -> (ResponseFuture, SendStream<Bytes>) {
        self.try_open(path, headers).await.unwrap()
    }

    /// Fails, with nothing sent, on a connection that takes no more calls.
    pub async fn try_open(
        &self,
        path: &str,
        headers: Headers<'_>,
    ) -> Result<(ResponseFuture, SendStream<Bytes>), h2::Error> {
        let mut request = Request::post(format!("http://{}{path}", self.authority)).body(()).unwrap();
        *request.headers_mut() = header_map(&[("content-type", "application/grpc"), ("te", "trailers")]);
        request.headers_mut().extend(header_map(headers));
        soon(self.sender.clone().ready()).await?.send_request(request, false)
    }

    /// Sends a whole request.
    pub async fn send(&self, path: &str, headers: Headers<'_>, message: &impl Message) -> ResponseFuture {
        let (response, mut request) = self.open(path, headers).await;
        request.send_data(framed(message), true).unwrap();
        response
    }

    pub async fn call(&self, path: &str, headers: Headers<'_>, message: &impl Message) -> RawReply {
        RawReply::read(self.send(path, headers, message).await).await
    }

    /// Waits until the peer has closed the connection.
    pub async fn closed(&self) {
        eventually("the connection is closed", async || self.driver.is_finished()).await;
    }
}

/// A whole reply.
#[derive(Debug)]
pub struct RawReply {
    pub http_status: StatusCode,
    pub headers: HeaderMap,
    /// Whether its first frame ended it.
    pub is_trailers_only: bool,
    pub data: Vec<u8>,
    pub trailers: HeaderMap,
}

impl RawReply {
    pub async fn read(response: ResponseFuture) -> Self {
        Self::rest_of(soon(response).await.unwrap()).await
    }

    pub async fn rest_of(response: Response<RecvStream>) -> Self {
        let (head, mut body) = response.into_parts();
        let is_trailers_only = body.is_end_stream();
        let data = read_data(&mut body).await.unwrap();
        let trailers = soon(body.trailers()).await.unwrap().unwrap_or_default();
        Self { http_status: head.status, headers: head.headers, is_trailers_only, data, trailers }
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        let status =
            Status::from_header_map(if self.is_trailers_only { &self.headers } else { &self.trailers });
        status.unwrap_or_else(|| panic!("no gRPC status in {self:?}"))
    }

    /// Its only message, or its error.
    #[track_caller]
    pub fn result<M: Message + Default>(&self) -> Result<M, Status> {
        match self.status() {
            status if status.code() == Code::Ok => Ok(M::decode(&self.data[5..]).unwrap()),
            status => Err(status),
        }
    }
}

/// Hands each call to the test. It has neither health nor reflection.
pub struct RawBackend {
    pub address: SocketAddr,
    calls: mpsc::UnboundedReceiver<(Request<RecvStream>, SendResponse<Bytes>)>,
    _server: TcpServer,
}

impl RawBackend {
    pub async fn start() -> Self {
        let (arrivals, calls) = mpsc::unbounded_channel();
        let server = TcpServer::start(move |stream| {
            let arrivals = arrivals.clone();
            async move {
                let mut connection = h2::server::handshake(stream).await.ok()?;
                while let Some(Ok((request, mut respond))) = connection.accept().await {
                    if ["/grpc.", "/weft."].iter().any(|prefix| request.uri().path().starts_with(prefix)) {
                        let _ = respond.send_response(grpc_head(&[("grpc-status", "12")]), true);
                    } else {
                        arrivals.send((request, respond)).ok()?;
                    }
                }
                Some(())
            }
        })
        .await;
        Self { address: server.address, calls, _server: server }
    }

    pub async fn next(&mut self) -> (Request<RecvStream>, SendResponse<Bytes>) {
        soon(self.calls.recv()).await.unwrap()
    }
}
