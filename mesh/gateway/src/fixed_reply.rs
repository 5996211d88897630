//! A reply that is written in the settings: a route's own, or its fallback's.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body::Frame;
use parking_lot::Mutex;
use prost_reflect::DynamicMessage;
use tonic::{Code, Status};
use weft_client::{
    call::{Call, Reply},
    schema::Schema,
};
use weft_proto::{Error, ErrorKind};
use weft_wire::{Body, BodyError, grpc};

use crate::{settings::ReplySettings, web::Api};

type Encoded = (Arc<Schema>, Result<Bytes, String>);

pub(crate) struct FixedReply {
    settings: ReplySettings,
    /// By path, for the methods that a schema describes.
    encoded: Mutex<HashMap<String, Encoded>>,
}

impl FixedReply {
    pub(crate) fn new(settings: &ReplySettings) -> Self {
        Self { settings: settings.clone(), encoded: Mutex::default() }
    }

    /// `schema` describes the call's method.
    pub(crate) fn answer(&self, call: &Call, schema: Option<Arc<Schema>>) -> Result<Response<Reply>, Error> {
        let ReplySettings { json, code, message, status, body, .. } = &self.settings;
        let status = status.and_then(|status| StatusCode::from_u16(status).ok());
        if !call.is_grpc {
            return Ok(self.over_http(status));
        }
        let code = code.as_ref().map(|code| code.0).or(status.map(grpc::code_of_http)).unwrap_or(Code::Ok);
        if code != Code::Ok {
            let message = if message.is_empty() { body.as_deref().unwrap_or_default() } else { message };
            return Ok(Status::new(code, message)
                .into_http::<Body>()
                .map(|body| Reply::complete(body, code)));
        }
        let framed = match (json.as_ref().filter(|json| **json != serde_json::json!({})), schema) {
            // The empty message is the same for every type.
            (None, _) => Ok(Bytes::from_static(&[0; grpc::PREFIX_BYTES])),
            (Some(json), Some(schema)) => self.encode(call, json, schema),
            (Some(_), None) => Err("no descriptor of this method is known".to_owned()),
        };
        let framed = framed.map_err(|cause| {
            ErrorKind::Internal.because(format!("cannot encode the route's fixed reply: {cause}"))
        })?;
        let trailers = HeaderMap::from_iter([(grpc::STATUS.clone(), HeaderValue::from_static("0"))]);
        let frames = futures_util::stream::iter(
            [Frame::data(framed), Frame::trailers(trailers)].map(Ok::<_, BodyError>),
        );
        let mut response =
            Response::new(Reply::complete(Body::new(http_body_util::StreamBody::new(frames)), Code::Ok));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        Ok(response)
    }

    fn over_http(&self, status: Option<StatusCode>) -> Response<Reply> {
        let ReplySettings { json, code, message, body, content_type, .. } = &self.settings;
        let (text, kind) = match (body, json) {
            (None, Some(json)) => (json.to_string(), "application/json"),
            _ => (body.as_ref().unwrap_or(message).clone(), "text/plain; charset=utf-8"),
        };
        let is_error = code.as_ref().is_some_and(|code| code.0 != Code::Ok);
        let status =
            status.unwrap_or(if is_error { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK });
        let mut response =
            Response::new(Reply::complete(Bytes::from(text).into(), grpc::code_of_http(status)));
        *response.status_mut() = status;
        response.headers_mut().insert(
            CONTENT_TYPE,
            content_type.as_ref().map_or(HeaderValue::from_static(kind), |kind| kind.0.clone()),
        );
        response
    }

    fn encode(&self, call: &Call, json: &serde_json::Value, schema: Arc<Schema>) -> Result<Bytes, String> {
        let (path, mut encoded) = (call.head.uri.path(), self.encoded.lock());
        if let Some((_, result)) = encoded.get(path).filter(|(known, _)| Arc::ptr_eq(known, &schema)) {
            return result.clone();
        }
        let result = encode(path, json, &schema).map_err(|error| error.to_string());
        if let Err(cause) = &result {
            tracing::warn!(method = path, cause, "a fixed reply does not fit its method");
        }
        encoded.insert(path.to_owned(), (schema, result.clone()));
        result
    }
}

fn encode(path: &str, json: &serde_json::Value, schema: &Schema) -> Result<Bytes, BodyError> {
    let mut framed = Vec::new();
    grpc::put_message(&mut framed, &DynamicMessage::deserialize(Api::method(schema, path)?.output(), json)?);
    Ok(framed.into())
}
