//! Takes OTLP over HTTP, and only counts its bytes.

use std::io::{BufRead, BufReader, Read, Write, copy, sink};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;

pub struct Collector {
    port: u16,
    bytes: Arc<AtomicU64>,
}

impl Collector {
    /// Serves on a thread of its own until the process ends.
    pub fn start() -> Result<Self> {
        let (listener, bytes) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, Arc::<AtomicU64>::default());
        let collector = Self { port: listener.local_addr()?.port(), bytes: bytes.clone() };
        std::thread::spawn(move || {
            for length in listener.incoming().flatten().flat_map(|stream| take(&stream)) {
                bytes.fetch_add(length, Relaxed);
            }
        });
        Ok(collector)
    }

    /// What has Weft send it one call in a hundred.
    pub fn variables(&self) -> [String; 3] {
        [
            format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{}", self.port),
            "OTEL_TRACES_SAMPLER=parentbased_traceidratio".into(),
            "OTEL_TRACES_SAMPLER_ARG=0.01".into(),
        ]
    }

    /// Since this was last asked.
    pub fn has_spans(&self) -> bool {
        self.bytes.swap(0, Relaxed) > 0
    }
}

fn take(mut stream: &TcpStream) -> Result<u64> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
    let length = copy(&mut reader.take(length.unwrap_or_default()), &mut sink())?;
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")?;
    Ok(length)
}
