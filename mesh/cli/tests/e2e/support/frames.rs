//! HTTP/2 frames by hand (RFC 9113, 4.1), for what h2 is too well-behaved to send.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const GOAWAY: u8 = 7;

pub const END_HEADERS: u8 = 4;

#[derive(Debug, Default)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn settings() -> Self {
        Self { kind: SETTINGS, ..Self::default() }
    }

    /// The head of a call whose request stays open.
    pub fn call(stream: u32, path: &str) -> Self {
        let fields = [
            (":method", "POST"),
            (":scheme", "http"),
            (":authority", "localhost"),
            (":path", path),
            ("content-type", "application/grpc"),
        ];
        // Literals that are not indexed (RFC 7541, 6.2.2).
        let literal = |(name, value): (&str, &str)| {
            [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
        };
        Self { kind: HEADERS, flags: END_HEADERS, stream, payload: fields.map(literal).concat() }
    }

    pub async fn write(&self, socket: &mut TcpStream) -> Option<()> {
        let length = (self.payload.len() as u32).to_be_bytes();
        let bytes = [&length[1..], &[self.kind, self.flags], &self.stream.to_be_bytes(), &self.payload];
        socket.write_all(&bytes.concat()).await.ok()
    }

    pub async fn read(socket: &mut TcpStream) -> Option<Self> {
        let start = socket.read_u32().await.ok()?;
        let (flags, stream) = (socket.read_u8().await.ok()?, socket.read_u32().await.ok()?);
        let mut payload = vec![0; start as usize >> 8];
        socket.read_exact(&mut payload).await.ok()?;
        Some(Self { kind: start as u8, flags, stream, payload })
    }
}
