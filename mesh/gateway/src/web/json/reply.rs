//! Turns a gRPC reply into one JSON value, or a stream into lines of them.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header, response::Parts};
use http_body::Frame;
use http_body_util::BodyExt;
use prost_reflect::{DynamicMessage, MethodDescriptor, ReflectMessage, SerializeOptions};
use serde_json::{Value, json};
use tonic::Code;
use weft_client::call::Reply;
use weft_proto::{Error, ErrorKind};
use weft_wire::{Account, Body, BodyError, Charge, Source, grpc, request_id};

use super::{
    api::{Api, Binding},
    aside_if_heavy,
    failure::Failure,
    shallow,
};
use crate::observe::Translation;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const JSON: &str = "application/json";
const LINES: &str = "application/x-ndjson";

#[derive(Clone)]
pub(super) struct Writer {
    pub(super) api: Arc<Api>,
    pub(super) method: Result<MethodDescriptor, Error>,
    pub(super) binding: Option<Arc<Binding>>,
    pub(super) has_envelope: bool,
    pub(super) id: HeaderValue,
    pub(super) translation: Option<Translation>,
}

/// Cuts a reply's data into its messages.
struct Messages {
    buffer: BytesMut,
    account: Option<Arc<Account>>,
    charge: Option<Charge>,
}

struct Lines {
    writer: Writer,
    messages: Messages,
    /// Nothing once it has ended.
    reply: Option<Reply>,
}

fn unfit(cause: impl std::fmt::Display) -> Error {
    ErrorKind::BackendFailed.because(format!("the backend's reply cannot be given as JSON: {cause}"))
}

impl Messages {
    fn add(&mut self, data: &[u8]) {
        self.buffer.extend_from_slice(data);
        Charge::set(&mut self.charge, self.account.as_ref(), self.buffer.len());
    }

    fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(&[flag, length @ ..]) = self.buffer.first_chunk::<{ grpc::PREFIX_BYTES }>() else {
            return Ok(None);
        };
        match u32::from_be_bytes(length) as usize {
            _ if flag != 0 => Err(unfit("it is compressed")),
            length if length > MAX_MESSAGE_BYTES => Err(unfit("a message has more than 16 MiB")),
            length if self.buffer.len() < grpc::PREFIX_BYTES + length => Ok(None),
            length => {
                self.buffer.advance(grpc::PREFIX_BYTES);
                let message = self.buffer.split_to(length).freeze();
                self.charge.take_if(|_| self.buffer.is_empty());
                Ok(Some(message))
            }
        }
    }

    /// What the end of the reply says is wrong, if anything.
    fn verdict(&self, trailers: &HeaderMap) -> Result<(), Failure> {
        Failure::of(trailers).map_or(Ok(()), Err)?;
        self.buffer.is_empty().then_some(()).ok_or_else(|| unfit("it ends within a message").into())
    }
}

impl Writer {
    pub(super) async fn translate(
        self,
        response: Response<Reply>,
        account: Option<Arc<Account>>,
    ) -> Response<Reply> {
        let (mut head, reply) = response.into_parts();
        let messages = Messages { buffer: BytesMut::new(), account, charge: None };
        let result = match head
            .extensions
            .get::<Error>()
            .cloned()
            .map(Failure::relayed)
            .or_else(|| Failure::of(&head.headers))
        {
            Some(failure) => Err(failure),
            None if head.status != StatusCode::OK => {
                Err(unfit(format_args!("its HTTP status is {}", head.status)).into())
            }
            None if self.method.as_ref().is_ok_and(MethodDescriptor::is_server_streaming) => {
                return finish(
                    head,
                    LINES,
                    Body::from_source(Lines { writer: self, messages, reply: Some(reply) }),
                );
            }
            None => self.only_message(reply, messages, &mut head.headers).await,
        };
        let text = result.unwrap_or_else(|failure| {
            head.status = failure.status;
            if failure.status == StatusCode::UNAUTHORIZED {
                head.headers.entry(header::WWW_AUTHENTICATE).or_insert(HeaderValue::from_static("Bearer"));
            }
            self.failure(failure).to_string().into()
        });
        finish(head, JSON, Bytes::from(text).into())
    }

    /// Its trailers become headers.
    async fn only_message(
        &self,
        mut reply: Reply,
        mut messages: Messages,
        headers: &mut HeaderMap,
    ) -> Result<Vec<u8>, Failure> {
        let mut only = None;
        while let Some(frame) = reply.frame().await {
            match frame.map_err(unfit)?.into_data().map_err(Frame::into_trailers) {
                Ok(data) => messages.add(&data),
                Err(trailers) => {
                    let trailers = trailers.unwrap_or_default();
                    let own = trailers.iter().filter(|(name, _)| !is_grpcs_own(name));
                    own.for_each(|(name, value)| _ = headers.try_append(name, value.clone()));
                    messages.verdict(&trailers)?;
                }
            }
            while let Some(message) = messages.next()? {
                only.replace(message).map_or(Ok(()), |_| Err(unfit("it has more than one message")))?;
            }
        }
        let (message, writer) = (only.ok_or_else(|| unfit("it has no message"))?, self.clone());
        let write = |message: Bytes| {
            let mut text = Vec::with_capacity(128 + 2 * message.len());
            move || writer.write(message, &mut text).map(|()| text)
        };
        Ok(aside_if_heavy(message.len(), write(message)).await?)
    }

    fn write(&self, message: Bytes, text: &mut Vec<u8>) -> Result<(), Error> {
        let method = self.method.as_ref().map_err(Clone::clone)?;
        if self.has_envelope {
            text.extend_from_slice(br#"{"code":"OK","message":"","data":"#);
        }
        match self.binding.as_ref().map(|binding| &*binding.response_body).filter(|field| !field.is_empty()) {
            None => self.api.printer(method).print(&method.output(), &message, text).map_err(unfit)?,
            Some(field) => {
                let message = DynamicMessage::decode(method.output(), message).map_err(unfit)?;
                serde_json::to_writer(&mut *text, &only_field(&message, field)?).map_err(unfit)?;
            }
        }
        if self.has_envelope {
            text.extend_from_slice(
                format!(r#","requestId":{}}}"#, json!(request_id::text(&self.id))).as_bytes(),
            );
        }
        Ok(())
    }

    fn failure(&self, Failure { code, message, details, own, .. }: Failure) -> Value {
        if let (Some(translation), Some(error)) = (&self.translation, own) {
            translation.fail(error);
        }
        let mut json = json!({"code": code, "message": message, "requestId": request_id::text(&self.id)});
        if !details.is_empty() {
            json["details"] = details.into();
        }
        if self.has_envelope {
            json["data"] = Value::Null;
        }
        json
    }
}

/// An empty list is `[]`, although the whole message would leave it out.
fn only_field(message: &DynamicMessage, name: &str) -> Result<Value, Error> {
    let field = message
        .descriptor()
        .get_field_by_name(name)
        .ok_or_else(|| unfit(format_args!("it has no field {name}")))?;
    shallow::check(message).map_err(unfit)?;
    let options = SerializeOptions::new().skip_default_fields(message.has_field(&field));
    let mut whole = message.serialize_with_options(serde_json::value::Serializer, &options).map_err(unfit)?;
    Ok(whole.get_mut(field.json_name()).map_or_else(|| json!({}), Value::take))
}

fn is_grpcs_own(name: &HeaderName) -> bool {
    name.as_str().starts_with("grpc-") || name == header::CONTENT_LENGTH || name == header::TRAILER
}

fn finish(mut head: Parts, content_type: &'static str, body: Body) -> Response<Reply> {
    for name in Vec::from_iter(head.headers.keys().filter(|name| is_grpcs_own(name)).cloned()) {
        head.headers.remove(name);
    }
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    head.headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Response::from_parts(head, Reply::complete(body, Code::Ok))
}

impl Lines {
    fn take(&mut self, frame: Result<Frame<Bytes>, BodyError>, text: &mut Vec<u8>) -> Result<(), Failure> {
        match frame.map_err(unfit)?.into_data() {
            Ok(data) => self.messages.add(&data),
            Err(frame) => self.messages.verdict(&frame.into_trailers().unwrap_or_default())?,
        }
        while let Some(message) = self.messages.next()? {
            let start = text.len();
            self.writer.write(message, text).inspect_err(|_| text.truncate(start))?;
            text.push(b'\n');
        }
        Ok(())
    }
}

impl http_body::Body for Lines {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let mut text = Vec::new();
        while text.is_empty() {
            let Some(reply) = &mut self.reply else { return Poll::Ready(None) };
            match ready!(Pin::new(reply).poll_frame(cx)).map(|frame| self.take(frame, &mut text)) {
                Some(Ok(())) => {}
                None => self.reply = None,
                // The HTTP status has long been sent.
                Some(Err(failure)) => {
                    let failure = self.writer.failure(failure);
                    let line = if self.writer.has_envelope { failure } else { json!({"error": failure}) };
                    text.extend_from_slice(format!("{line}\n").as_bytes());
                    self.reply = None;
                }
            }
        }
        Poll::Ready(Some(Ok(Frame::data(text.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.reply.is_none()
    }
}

impl Source for Lines {
    fn stalled(&mut self, cx: &mut Context<'_>) -> Result<usize, BodyError> {
        self.reply.as_mut().map_or(Ok(0), |reply| reply.stalled(cx))
    }
}
