//! Reflection on Weft's own services. Decoded descriptors take megabytes, so that waits for the first request.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
};

use http::{Request, Response};
use tonic::body::Body;
use tonic_reflection::server::{Builder, Error};
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

pub(super) const NAMES: [&str; 2] =
    ["grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"];

type Service = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

pub(super) fn v1(services: &[&'static str]) -> Service {
    on_first_use(services, |builder| builder.build_v1().map(Service::new))
}

pub(super) fn v1alpha(services: &[&'static str]) -> Service {
    on_first_use(services, |builder| builder.build_v1alpha().map(Service::new))
}

fn on_first_use(services: &[&'static str], build: fn(Builder<'static>) -> Result<Service, Error>) -> Service {
    let builder = Builder::configure()
        .register_encoded_file_descriptor_set(weft_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        .register_encoded_file_descriptor_set(tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET)
        .register_encoded_file_descriptor_set(tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET)
        // With these, grpcurl can print the details of an error.
        .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET);
    let builder =
        services.iter().chain(&NAMES).fold(builder, |builder, name| builder.with_service_name(*name));
    let service =
        Arc::new(LazyLock::new(move || build(builder).expect("the descriptors are part of the program")));
    Service::new(service_fn(move |request| Service::clone(&service).oneshot(request)))
}
