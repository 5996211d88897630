//! Sends orders in rotation by one kind of call, and checks every reply.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, StatusCode};

use super::call::Call;
use super::order::{Order, Size};
use crate::gateway::backend::UNARY;
use crate::grpc::{self, Channel, Method};
use crate::http1;
use crate::load::Load;
use crate::message::Reader;

pub struct Caller {
    port: u16,
    call: Call,
    method: Method,
    exchanges: Vec<Exchange>,
}

struct Exchange {
    order: Order,
    /// The body, or over HTTP/1.1 the whole request.
    request: Bytes,
    /// The last reply that was parsed and found right.
    verified: RefCell<Option<Bytes>>,
}

enum Connection {
    Http1(http1::Connection),
    Http2(Channel),
}

impl Caller {
    pub fn new(port: u16, call: Call, orders: &[Order]) -> Result<Rc<Self>> {
        let mut method = Method::new(port, UNARY)?;
        if call != Call::Grpc {
            let content_type = HeaderValue::from_static(call.content_type());
            method.headers.clear();
            method.headers.insert(CONTENT_TYPE, content_type.clone());
            method.headers.insert(ACCEPT, content_type);
            method.headers.insert(USER_AGENT, HeaderValue::from_static("weft-bench/0.1.0"));
        }
        let exchange = |order: &Order| {
            let request = match call {
                Call::JsonHttp1 => http1::json_request(port, "POST", UNARY, &order.json),
                _ => call.body(order),
            };
            Exchange { order: order.clone(), request, verified: RefCell::default() }
        };
        Ok(Rc::new(Self { port, call, method, exchanges: orders.iter().map(exchange).collect() }))
    }

    pub async fn send_first(&self) -> Result<()> {
        self.send(&mut self.connect().await?, &self.exchanges[0]).await.map(drop)
    }

    /// HTTP/1.1 keeps as many calls in flight, on a connection each.
    pub async fn load(self: &Rc<Self>, size: Size) -> Result<Load> {
        let mut connections = Vec::new();
        for index in 0..size.connections() * size.in_flight() {
            connections.push(match connections.last() {
                Some(Connection::Http2(channel)) if index % size.in_flight() > 0 => {
                    Connection::Http2(channel.clone())
                }
                _ => self.connect().await?,
            });
        }
        let mut load = Load::new()?;
        for mut connection in connections {
            let caller = self.clone();
            load.repeat(async move |progress| {
                let exchange = &caller.exchanges[progress.next_serial() as usize % caller.exchanges.len()];
                progress.succeed(caller.send(&mut connection, exchange).await?);
                Ok(())
            });
        }
        Ok(load)
    }

    async fn connect(&self) -> Result<Connection> {
        Ok(match self.call {
            Call::JsonHttp1 => Connection::Http1(http1::Connection::open(self.port).await?),
            _ => Connection::Http2(grpc::connect(self.port).await?),
        })
    }

    /// Gives the time that the reply took, without the check.
    async fn send(&self, connection: &mut Connection, exchange: &Exchange) -> Result<Duration> {
        let (request, started) = (exchange.request.clone(), Instant::now());
        let reply = match connection {
            Connection::Http1(connection) => connection.get(&request).await?,
            Connection::Http2(channel) if self.call == Call::Grpc => {
                self.method.unary(channel, request).await?
            }
            Connection::Http2(channel) => {
                let mut head = self.method.request();
                head.headers_mut().insert(CONTENT_LENGTH, request.len().into());
                let (response, mut body) = grpc::open(channel, head).await?;
                body.send_data(request, true)?;
                let (head, reply) = response.await?.into_parts();
                let reply = Reader::new(reply).rest().await?;
                ensure!(
                    head.status == StatusCode::OK,
                    "HTTP {}: {}",
                    head.status,
                    String::from_utf8_lossy(&reply)
                );
                reply
            }
        };
        let took = started.elapsed();

        // Parsing every reply would cost as much as making it, so a repeated one is only compared.
        let mut verified = exchange.verified.borrow_mut();
        if verified.as_ref() != Some(&reply) {
            self.call.check(&reply, &exchange.order)?;
            *verified = Some(Bytes::copy_from_slice(&reply));
        }
        Ok(took)
    }
}
