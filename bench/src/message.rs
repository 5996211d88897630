//! Length-prefixed gRPC messages: making them and reading them.

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::RecvStream;

pub const PREFIX: usize = 5;

pub fn encode(message: &impl prost::Message) -> Bytes {
    let mut bytes = with_prefix(message.encoded_len());
    bytes.extend(message.encode_to_vec());
    bytes.into()
}

/// Takes what a `Reader` yields.
pub fn decode<M: prost::Message + Default>(message: &[u8]) -> Result<M> {
    Ok(M::decode(&message[PREFIX..])?)
}

fn with_prefix(length: usize) -> Vec<u8> {
    let mut message = Vec::with_capacity(PREFIX + length);
    message.put_u8(0);
    message.put_u32(length as u32);
    message
}

/// Makes messages that all differ, so that a reply sent to the wrong call is noticed.
pub struct Maker {
    filler: Vec<u8>,
}

impl Maker {
    pub fn new(bytes: usize) -> Self {
        // A prime period shows up chunks that changed places.
        Self { filler: (0..251).cycle().take(bytes.saturating_sub(size_of::<u64>())).collect() }
    }

    pub fn make(&self, serial: u64) -> Bytes {
        let mut message = with_prefix(size_of::<u64>() + self.filler.len());
        message.put_u64(serial);
        message.put_slice(&self.filler);
        message.into()
    }
}

/// Yields whole messages, prefix included, however a proxy split or joined the DATA frames.
pub struct Reader {
    body: RecvStream,
    unread: Bytes,
}

impl Reader {
    pub fn new(body: RecvStream) -> Self {
        Self { body, unread: Bytes::new() }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if !self.fill().await? {
            return Ok(None);
        }
        if let Some(size) = size(&self.unread).filter(|&size| size <= self.unread.len()) {
            return Ok(Some(self.unread.split_to(size)));
        }
        let mut message = BytesMut::new();
        loop {
            let missing = size(&message).unwrap_or(PREFIX) - message.len();
            if missing == 0 {
                return Ok(Some(message.freeze()));
            }
            ensure!(missing <= 8 << 20, "a message's length is corrupt");
            ensure!(self.fill().await?, "a message was cut short");
            message.reserve(missing);
            message.put((&mut self.unread).take(missing));
        }
    }

    /// The rest of a body, whether or not it holds messages.
    pub async fn rest(mut self) -> Result<Bytes> {
        let mut rest = BytesMut::new();
        while self.fill().await? {
            rest.put(&mut self.unread);
        }
        Ok(rest.freeze())
    }

    /// Checks that the reply ends here, with grpc-status 0.
    pub async fn expect_success(mut self) -> Result<()> {
        ensure!(!self.fill().await?, "the reply has bytes to spare");
        let trailers = self.body.trailers().await?;
        let status = trailers.as_ref().and_then(|trailers| trailers.get("grpc-status"));
        ensure!(status.is_some_and(|status| status == "0"), "the reply ended with trailers {trailers:?}");
        Ok(())
    }

    /// Waits for unread bytes; false at the end of the body.
    async fn fill(&mut self) -> Result<bool> {
        while self.unread.is_empty() {
            let Some(chunk) = self.body.data().await else { return Ok(false) };
            self.unread = chunk?;
            self.body.flow_control().release_capacity(self.unread.len())?;
        }
        Ok(true)
    }
}

/// Of the message that `bytes` start with, prefix included.
pub fn size(bytes: &[u8]) -> Option<usize> {
    let [_compressed, length @ ..] = *bytes.first_chunk::<PREFIX>()?;
    Some(PREFIX + u32::from_be_bytes(length) as usize)
}
