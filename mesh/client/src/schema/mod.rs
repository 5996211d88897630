//! What one backend offers, as its reflection describes it.

mod learn;

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use prost_types::{MethodDescriptorProto, method_options::IdempotencyLevel};

pub use self::learn::learn;

pub const V1: &str = "grpc.reflection.v1.ServerReflection";
/// Its messages are the same on the wire.
pub const V1_ALPHA: &str = "grpc.reflection.v1alpha.ServerReflection";
pub const METHOD: &str = "ServerReflectionInfo";

/// A `FileDescriptorProto` whose parts stay encoded, because prost's own type drops custom options.
#[derive(Clone, PartialEq, Message)]
pub struct File {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub package: String,
    #[prost(string, repeated, tag = "3")]
    pub dependencies: Vec<String>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub messages: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub enums: Vec<Bytes>,
    #[prost(message, repeated, tag = "6")]
    pub services: Vec<FileService>,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub extensions: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "8")]
    options: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "9")]
    pub comments: Option<Bytes>,
    #[prost(int32, repeated, packed = "false", tag = "10")]
    public_dependencies: Vec<i32>,
    #[prost(int32, repeated, packed = "false", tag = "11")]
    weak_dependencies: Vec<i32>,
    #[prost(string, optional, tag = "12")]
    syntax: Option<String>,
    #[prost(int32, optional, tag = "14")]
    edition: Option<i32>,
    #[prost(string, repeated, tag = "15")]
    option_dependencies: Vec<String>,
}

impl File {
    /// A copy that a strict linker takes. Servers often cannot supply the imports that hold only options,
    /// and editions differ too little from proto2 to matter in JSON.
    pub fn lenient(&self, has_import: impl Fn(&str) -> bool) -> Self {
        let dependencies = Vec::from_iter(self.dependencies.iter().filter(|name| has_import(name)).cloned());
        Self {
            public_dependencies: (0..).take(dependencies.len()).collect(),
            weak_dependencies: Vec::new(),
            syntax: self.syntax.clone().filter(|syntax| syntax == "proto3"),
            comments: None,
            dependencies,
            ..self.clone()
        }
    }
}

/// A `ServiceDescriptorProto` in the same manner.
#[derive(Clone, PartialEq, Message)]
pub struct FileService {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub methods: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    options: Option<Bytes>,
}

/// A `FileDescriptorSet` of such files.
#[derive(Clone, PartialEq, Message)]
pub struct FileSet {
    #[prost(message, repeated, tag = "1")]
    pub files: Vec<File>,
}

pub fn qualify(package: &str, name: &str) -> String {
    if package.is_empty() { name.to_owned() } else { format!("{package}.{name}") }
}

pub fn decode_method(encoded: &Bytes) -> MethodDescriptorProto {
    MethodDescriptorProto::decode(encoded.clone()).unwrap_or_default()
}

/// What a caller needs to know about a method.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Method {
    pub is_idempotent: bool,
}

#[derive(Debug, PartialEq)]
pub struct Service {
    pub file: String,
    methods: HashMap<String, Method>,
}

/// A backend's gRPC services, with the files that describe them.
#[derive(Debug, Default, PartialEq)]
pub struct Schema {
    pub files: BTreeMap<String, File>,
    pub services: HashMap<String, Service>,
    derived: Derived,
}

/// It follows from the rest, so it makes no two schemas differ.
#[derive(Debug, Default)]
struct Derived(OnceLock<Arc<dyn Any + Send + Sync>>);

impl PartialEq for Derived {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Schema {
    /// Keeps the services that `is_served` and that the files describe.
    pub fn new(files: BTreeMap<String, File>, is_served: impl Fn(&str) -> bool) -> Self {
        let describe = |encoded| {
            let method = decode_method(encoded);
            let level =
                method.options.as_ref().map(|options| options.idempotency_level()).unwrap_or_default();
            (
                method.name().to_owned(),
                Method { is_idempotent: level != IdempotencyLevel::IdempotencyUnknown },
            )
        };
        let described =
            files.values().flat_map(|file| file.services.iter().map(move |service| (file, service)));
        let services = described.map(|(file, service)| {
            let methods = service.methods.iter().map(describe).collect();
            (qualify(&file.package, &service.name), Service { file: file.name.clone(), methods })
        });
        Self {
            services: services.filter(|(name, _)| is_served(name)).collect(),
            files,
            derived: Derived::default(),
        }
    }

    /// Something costly that follows from the schema. The first type that is asked for is kept.
    pub fn derived<T: Any + Send + Sync>(&self, make: impl Fn() -> T) -> Arc<T> {
        self.derived
            .0
            .get_or_init(|| Arc::new(make()))
            .clone()
            .downcast()
            .unwrap_or_else(|_| Arc::new(make()))
    }

    /// Everything in these encoded `FileDescriptorSet`s.
    pub fn of_sets(sets: &[&[u8]]) -> Result<Self, prost::DecodeError> {
        let files = FileSet::decode(&*sets.concat())?.files;
        Ok(Self::new(files.into_iter().map(|file| (file.name.clone(), file)).collect(), |_| true))
    }

    pub fn services(&self) -> impl Iterator<Item = &str> {
        self.services.keys().map(String::as_str)
    }

    pub fn offers(&self, service: &str) -> bool {
        self.services.contains_key(service)
    }

    pub fn methods(&self, service: &str) -> impl Iterator<Item = &str> {
        self.services.get(service).into_iter().flat_map(|service| service.methods.keys().map(String::as_str))
    }

    pub fn method(&self, service: &str, method: &str) -> Option<Method> {
        self.services.get(service)?.methods.get(method).copied()
    }
}
