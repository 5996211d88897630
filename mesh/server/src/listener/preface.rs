//! Reads what comes before the first request: a PROXY protocol header, and the sign of HTTP/2.

use std::{
    io::{self, Cursor},
    net::IpAddr,
};

use bytes::{Buf, BytesMut};
use ppp::{HeaderResult, PartialResult, v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Chain, Join};
use weft_wire::{Duplex, Stream};

const HTTP2: &[u8] = b"PRI * HTTP/2.0";
const MAX_PROXY_HEADER: usize = 4096;

async fn read_more(stream: &mut impl Duplex, read: &mut BytesMut) -> io::Result<()> {
    read.reserve(256);
    match stream.read_buf(read).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}

/// Takes a header of version 1 or 2, and gives the caller's address. A proxy's own check has none.
pub(super) async fn proxy_header(
    stream: &mut impl Duplex,
    read: &mut BytesMut,
) -> io::Result<Option<IpAddr>> {
    loop {
        read_more(stream, read).await?;
        let (length, source) = match HeaderResult::parse(read) {
            HeaderResult::V1(Ok(header)) => match header.addresses {
                v1::Addresses::Tcp4(addresses) => {
                    (header.header.len(), Some(addresses.source_address.into()))
                }
                v1::Addresses::Tcp6(addresses) => {
                    (header.header.len(), Some(addresses.source_address.into()))
                }
                v1::Addresses::Unknown => (header.header.len(), None),
            },
            HeaderResult::V2(Ok(header)) => match (header.command, header.addresses) {
                (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => {
                    (header.len(), Some(ends.source_address.into()))
                }
                (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => {
                    (header.len(), Some(ends.source_address.into()))
                }
                _ => (header.len(), None),
            },
            // A line of version 1 that is cut inside an address parses as a wrong address.
            result if read.len() < MAX_PROXY_HEADER && (result.is_incomplete() || is_cut_line(read)) => {
                continue;
            }
            _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "expected a PROXY protocol header")),
        };
        read.advance(length);
        return Ok(source);
    }
}

fn is_cut_line(read: &[u8]) -> bool {
    read.starts_with(b"PROXY ") && !read.contains(&b'\n')
}

/// Reads until it is clear whether the connection speaks HTTP/2.
pub(super) async fn is_http2(stream: &mut Stream, read: &mut BytesMut) -> io::Result<bool> {
    while read.len() < HTTP2.len() && HTTP2.starts_with(read) {
        read_more(stream, read).await?;
    }
    Ok(read.starts_with(HTTP2))
}

/// A stream that starts with what was read ahead.
pub(super) fn put_back<R: AsyncRead, W: AsyncWrite>(
    read: BytesMut,
    (reader, writer): (R, W),
) -> Join<Chain<Cursor<BytesMut>, R>, W> {
    tokio::io::join(AsyncReadExt::chain(Cursor::new(read), reader), writer)
}
