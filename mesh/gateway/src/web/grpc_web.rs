//! <https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-WEB.md>: gRPC's own frames, with the trailers as
//! one more, and in the text form all of it in base64.
//!
//! tonic-web would hide from the pump how much waits in a stalled reply, and when its deadline passes.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header};
use http_body::Frame;
use tonic::Code;
use weft_client::call::{Call, Reply};
use weft_proto::{Error, ErrorKind};
use weft_wire::{Body, BodyError, Source, grpc};

use super::upload;

const BINARY: &str = "application/grpc-web";
const TEXT: &str = "application/grpc-web-text";
/// Enough for a message of 4 MiB.
const MAX_TEXT_MIB: usize = 6;
/// A body that is known to be whole can share a connection to the backend.
const READ_WHOLE_BYTES: usize = 32 << 10;
const TRAILERS_FLAG: u8 = 0x80;

pub(super) struct GrpcWeb {
    is_text: bool,
    wants_text: bool,
    /// Such as `+proto`, or empty.
    format: String,
}

struct Framed {
    reply: Reply,
    is_text: bool,
    has_ended: bool,
}

impl GrpcWeb {
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let media_type = super::json::media_type(headers)?;
        let (is_text, format) = match media_type.strip_prefix(TEXT) {
            Some(format) => (true, format),
            None => (false, media_type.strip_prefix(BINARY)?),
        };
        let accepts_text =
            headers.get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(TEXT.as_bytes()));
        (format.is_empty() || format.starts_with('+')).then(|| Self {
            is_text,
            wants_text: is_text || accepts_text,
            format: format.to_owned(),
        })
    }

    pub(super) fn content_type_for_backend(&self) -> HeaderValue {
        let plain = HeaderValue::from_static("application/grpc");
        match &*self.format {
            "" | "+proto" => plain,
            format => format!("application/grpc{format}").parse().unwrap_or(plain),
        }
    }

    pub(super) async fn translate_request(&self, call: &mut Call) -> Result<(), Error> {
        if self.is_text || upload::stated_length(call).is_some_and(|length| length <= READ_WHOLE_BYTES) {
            let (body, _charge) = upload::take(call, MAX_TEXT_MIB).await?;
            upload::put(call, if self.is_text { decode(&body)? } else { body });
        }
        Ok(())
    }

    pub(super) fn translate_reply(&self, mut response: Response<Reply>) -> Response<Reply> {
        // Anything else is not from a gRPC server, and its status speaks for it.
        if !grpc::is_grpc(response.headers()) {
            return response;
        }
        let usual =
            if self.wants_text { "application/grpc-web-text+proto" } else { "application/grpc-web+proto" };
        let content_type = match &*self.format {
            "" | "+proto" => None,
            format => usual.replace("+proto", format).parse().ok(),
        };
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, content_type.unwrap_or(HeaderValue::from_static(usual)));
        response.headers_mut().remove(header::CONTENT_LENGTH);
        response.headers_mut().remove(header::TRAILER);
        let framed = |reply| Framed { reply, is_text: self.wants_text, has_ended: false };
        response.map(|reply| Reply::complete(Body::from_source(framed(reply)), Code::Ok))
    }
}

/// A client may pad each piece that it sends.
pub(super) fn decode(text: &[u8]) -> Result<Bytes, Error> {
    let (mut rest, mut bytes) = (text.trim_ascii(), Vec::new());
    while !rest.is_empty() {
        let end =
            rest.iter().position(|&byte| byte == b'=').map_or(rest.len(), |at| (at + 1).next_multiple_of(4));
        let piece;
        (piece, rest) = rest.split_at(end.min(rest.len()));
        STANDARD
            .decode_vec(piece, &mut bytes)
            .map_err(|error| ErrorKind::MalformedCall.because(format!("the body is not base64: {error}")))?;
    }
    Ok(bytes.into())
}

fn trailers_frame(trailers: &HeaderMap) -> Bytes {
    let lines =
        trailers.iter().flat_map(|(name, value)| [name.as_ref(), &b":"[..], value.as_bytes(), b"\r\n"]);
    let lines = Vec::from_iter(lines).concat();
    [&[TRAILERS_FLAG][..], &(lines.len() as u32).to_be_bytes(), &lines].concat().into()
}

impl http_body::Body for Framed {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = if self.has_ended { None } else { ready!(Pin::new(&mut self.reply).poll_frame(cx)) };
        let data = frame.transpose()?.map(|frame| {
            frame.into_data().unwrap_or_else(|frame| {
                self.has_ended = true;
                trailers_frame(&frame.into_trailers().unwrap_or_default())
            })
        });
        Poll::Ready(
            data.map(|data| Ok(Frame::data(if self.is_text { STANDARD.encode(data).into() } else { data }))),
        )
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended || self.reply.is_end_stream()
    }
}

impl Source for Framed {
    fn stalled(&mut self, cx: &mut Context<'_>) -> Result<usize, BodyError> {
        self.reply.stalled(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_may_be_padded_in_the_middle() {
        for text in ["YWJjZGVm", "YQ==YmM=ZGVm", "YWI=Y2RlZg==\r\n"] {
            assert_eq!(decode(text.as_bytes()).unwrap(), "abcdef");
        }
        assert!(["YQ=", "=", "Y===", "YW J="].iter().all(|text| decode(text.as_bytes()).is_err()));
    }
}
