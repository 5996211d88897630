//! JSON, gRPC-Web and CORS at the gateway. A test starts with `use super::support::*`.

mod browsers;
mod grpc_web;
mod http_paths;
mod json;
mod reflection;
mod routing;
mod support;
mod users;
