//! beanstalkd's protocol, with a batch's commands sent in one write.

use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::client::{BODY_BYTES, Body, Client};
use crate::socket;

pub struct Beanstalkd {
    port: u16,
    stream: BufReader<TcpStream>,
    line: String,
}

impl Beanstalkd {
    pub async fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(socket::loopback(port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self { port, stream: BufReader::with_capacity(64 * 1024, stream), line: String::new() })
    }

    async fn reply(&mut self) -> Result<&str> {
        self.line.clear();
        self.stream.read_line(&mut self.line).await?;
        Ok(self.line.trim_end())
    }

    async fn exchange(&mut self, commands: &[u8], count: usize, success: &str) -> Result<()> {
        self.stream.write_all(commands).await?;
        for _ in 0..count {
            let reply = self.reply().await?;
            ensure!(reply.starts_with(success), "expected {success}, not {reply:?}");
        }
        Ok(())
    }
}

impl Client for Beanstalkd {
    type Receipt = u64;

    async fn another(&self) -> Result<Self> {
        Self::connect(self.port).await
    }

    async fn push(&mut self, serials: Range<u64>, due: Option<Duration>) -> Result<()> {
        ensure!(due.is_none(), "beanstalkd takes no due time");
        let mut commands = Vec::new();
        for serial in serials.clone() {
            write!(commands, "put 0 0 30 {BODY_BYTES}\r\n")?;
            commands.extend(Body { serial, due }.encode());
            commands.extend(b"\r\n");
        }
        self.exchange(&commands, serials.count(), "INSERTED").await
    }

    async fn take(&mut self, most: usize) -> Result<Vec<(Body, u64)>> {
        // Only the first waits, as in Weft's Pop.
        let commands = format!("reserve\r\n{}", "reserve-with-timeout 0\r\n".repeat(most - 1));
        self.stream.write_all(commands.as_bytes()).await?;
        let mut jobs = Vec::with_capacity(most);
        for _ in 0..most {
            let reply = self.reply().await?;
            if reply == "TIMED_OUT" {
                continue;
            }
            let id = reply.strip_prefix("RESERVED ").and_then(|rest| rest.split_once(' ')?.0.parse().ok());
            let id = id.with_context(|| format!("expected RESERVED, not {reply:?}"))?;
            let mut line = [0; BODY_BYTES + 2];
            self.stream.read_exact(&mut line).await?;
            jobs.push((Body::decode(&line[..BODY_BYTES])?, id));
        }
        Ok(jobs)
    }

    async fn finish(&mut self, ids: Vec<u64>) -> Result<()> {
        let mut commands = Vec::new();
        ids.iter().try_for_each(|id| write!(commands, "delete {id}\r\n"))?;
        self.exchange(&commands, ids.len(), "DELETED").await
    }
}
