//! Reads gRPC-Web replies: <https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-WEB.md>.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::message::{self, PREFIX};

const TRAILERS_FLAG: u8 = 0x80;

/// The message of a reply that has one, and then trailers with `grpc-status` 0.
pub fn only_message(body: &[u8]) -> Result<&[u8]> {
    let (message, rest) = message::size(body)
        .and_then(|size| body.split_at_checked(size))
        .context("the reply was cut short")?;
    let are_trailers = rest.first() == Some(&TRAILERS_FLAG) && message::size(rest) == Some(rest.len());
    ensure!(are_trailers, "the reply does not end with trailers");
    let trailers = str::from_utf8(&rest[PREFIX..])?;
    let status = trailers.lines().find_map(|line| line.strip_prefix("grpc-status:"));
    ensure!(status.map(str::trim) == Some("0"), "the reply ended with trailers {trailers:?}");
    Ok(message)
}

/// A proxy may pad each piece that it sends.
pub fn decode_text(mut text: &[u8]) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while !text.is_empty() {
        let padded_end = text.iter().position(|&byte| byte == b'=').map(|at| (at + 1).next_multiple_of(4));
        let (piece, rest) = padded_end.and_then(|end| text.split_at_checked(end)).unwrap_or((text, &[]));
        BASE64_STANDARD.decode_vec(piece, &mut body)?;
        text = rest;
    }
    Ok(body)
}
