//! Plain HTTP/1.1 on both sides of a proxy: a backend that answers with the request's path, and its load.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::http1::{self, Connection};
use crate::load::Load;

pub async fn serve(mut stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut unread = BytesMut::with_capacity(4096);
    while stream.read_buf(&mut unread).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut request = httparse::Request::new(&mut headers);
        if let httparse::Status::Complete(used) = request.parse(&unread)? {
            let path = request.path.unwrap_or_default();
            let reply = format!(
                "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\r\n{path}",
                path.len()
            );
            stream.write_all(reply.as_bytes()).await?;
            unread.advance(used);
            unread.reserve(1024);
        }
    }
    Ok(())
}

pub async fn call(connection: &mut Connection, port: u16, serial: u64) -> Result<()> {
    let path = format!("/bench.Echo/{serial:088}");
    ensure!(connection.get(&http1::request(port, &path)).await? == path, "the reply has the wrong bytes");
    Ok(())
}

pub async fn start_load(port: u16, connections: usize) -> Result<Load> {
    let mut load = Load::new()?;
    for _ in 0..connections {
        let mut connection = Connection::open(port).await?;
        load.repeat(async move |progress| {
            let started = Instant::now();
            call(&mut connection, port, progress.next_serial()).await?;
            progress.succeed(started.elapsed());
            Ok(())
        });
    }
    Ok(load)
}
