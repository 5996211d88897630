//! Learns backends' descriptors by reflection, and serves them merged into one endpoint.

mod catalog;
mod learn;
mod schema;
mod service;

pub(crate) use self::{
    catalog::{Catalog, Shown},
    learn::learn,
    schema::Schema,
    service::serve,
};

const V1: &str = "grpc.reflection.v1.ServerReflection";
/// Its messages are the same on the wire.
const V1_ALPHA: &str = "grpc.reflection.v1alpha.ServerReflection";
const METHOD: &str = "ServerReflectionInfo";
