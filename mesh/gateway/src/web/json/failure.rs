//! An error as a JSON caller sees it.

use std::sync::LazyLock;

use http::{HeaderMap, StatusCode};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use serde_json::Value;
use tonic::{Code, Status};
use weft_proto::{Error, ErrorKind};
use weft_wire::grpc::CODE_NAMES;

/// Google's usual kinds of detail.
static DETAILS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut pool = DescriptorPool::global();
    let _ = pool.decode_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET);
    pool
});

pub(super) struct Failure {
    pub(super) status: StatusCode,
    /// Weft's own, or the name of a backend's gRPC status.
    pub(super) code: String,
    pub(super) message: String,
    pub(super) details: Vec<Value>,
    /// The error, if it arose in the translation and did not come with the reply.
    pub(super) own: Option<Box<Error>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { own: Some(Box::new(error.clone())), ..Self::relayed(error) }
    }
}

impl Failure {
    /// An error that came with the reply.
    pub(super) fn relayed(error: Error) -> Self {
        let status = StatusCode::from_u16(error.kind.http_status()).unwrap_or_default();
        Self {
            status,
            code: error.kind.code().to_owned(),
            message: error.message.into(),
            details: Vec::new(),
            own: None,
        }
    }

    /// Nothing if the headers or trailers have no status, or that of success.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        weft_wire::grpc::status(headers).filter(|code| *code != Code::Ok)?;
        let status = Status::from_header_map(headers)?;
        if ErrorKind::of(&status).is_some() {
            return Some(Self::relayed(Error::from(&status)));
        }
        let details = tonic_types::Status::decode(status.details()).unwrap_or_default().details;
        Some(Self {
            status: StatusCode::from_u16(http_status(status.code())).unwrap_or_default(),
            code: CODE_NAMES[status.code() as usize].to_ascii_uppercase(),
            message: status.message().to_owned(),
            details: details.iter().filter_map(as_json).collect(),
            own: None,
        })
    }
}

fn as_json(detail: &prost_types::Any) -> Option<Value> {
    let mut any = DynamicMessage::new(DETAILS.get_message_by_name("google.protobuf.Any")?);
    any.transcode_from(detail).ok()?;
    super::shallow::check(&any).ok()?;
    serde_json::to_value(any).ok()
}

/// As `google/rpc/code.proto` maps them.
fn http_status(code: Code) -> u16 {
    match code {
        Code::Ok => 200,
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => 400,
        Code::Unauthenticated => 401,
        Code::PermissionDenied => 403,
        Code::NotFound => 404,
        Code::AlreadyExists | Code::Aborted => 409,
        Code::ResourceExhausted => 429,
        Code::Cancelled => 499,
        Code::Unknown | Code::Internal | Code::DataLoss => 500,
        Code::Unimplemented => 501,
        Code::Unavailable => 503,
        Code::DeadlineExceeded => 504,
    }
}
