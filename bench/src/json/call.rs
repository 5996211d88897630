//! The ways to call one method: what each sends, and what must come back.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use clap::ValueEnum;
use serde_json::Value;

use super::order::Order;
use super::web;

/// All but `json-http1` go over HTTP/2.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Call {
    Grpc,
    Json,
    JsonHttp1,
    GrpcWeb,
    GrpcWebText,
}

impl Call {
    pub fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::JsonHttp1)
    }

    pub fn is_web(self) -> bool {
        matches!(self, Self::GrpcWeb | Self::GrpcWebText)
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Grpc => "application/grpc",
            Self::Json | Self::JsonHttp1 => "application/json",
            Self::GrpcWeb => "application/grpc-web+proto",
            Self::GrpcWebText => "application/grpc-web-text",
        }
    }

    pub fn body(self, order: &Order) -> Bytes {
        match self {
            Self::Grpc | Self::GrpcWeb => order.message.clone(),
            Self::Json | Self::JsonHttp1 => order.json.clone().into(),
            Self::GrpcWebText => BASE64_STANDARD.encode(&order.message).into(),
        }
    }

    /// The backend echoes, so the reply must hold the order that was sent.
    pub fn check(self, reply: &[u8], sent: &Order) -> Result<()> {
        let is_right = match self {
            Self::Grpc => reply == sent.message,
            Self::Json | Self::JsonHttp1 => {
                serde_json::from_slice::<Value>(reply)? == serde_json::from_str::<Value>(&sent.json)?
            }
            Self::GrpcWeb => web::only_message(reply)? == sent.message,
            Self::GrpcWebText => web::only_message(&web::decode_text(reply)?)? == sent.message,
        };
        ensure!(is_right, "the reply has the wrong content: {:.400}", String::from_utf8_lossy(reply));
        Ok(())
    }
}
