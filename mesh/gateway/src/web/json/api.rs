//! What JSON needs to know of a schema. It is worked out when first needed, and kept with the schema.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use prost::Message;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use weft_client::schema::{FileSet, Schema, qualify};

use super::{printer::Printer, template::Template};

pub(crate) struct Api {
    /// By their methods' paths.
    bindings: HashMap<String, Vec<Arc<Binding>>>,
    methods: OnceLock<Result<HashMap<String, MethodDescriptor>, String>>,
    printer: OnceLock<Printer>,
}

/// One path from a method's `google.api.http` option.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    /// Such as `/shop.Orders/Get`.
    pub(crate) method: String,
    /// `*` stands for any.
    pub(super) http_method: String,
    pub(super) template: Template,
    pub(super) body: String,
    pub(super) response_body: String,
}

/// As much of a `MethodDescriptorProto` as leads to the option.
#[derive(Message)]
struct Described {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "4")]
    options: Options,
}

#[derive(Message)]
struct Options {
    #[prost(message, optional, tag = "72295728")]
    http: Option<HttpRule>,
}

#[derive(Message)]
struct HttpRule {
    #[prost(string, tag = "2")]
    get: String,
    #[prost(string, tag = "3")]
    put: String,
    #[prost(string, tag = "4")]
    post: String,
    #[prost(string, tag = "5")]
    delete: String,
    #[prost(string, tag = "6")]
    patch: String,
    #[prost(string, tag = "7")]
    body: String,
    #[prost(message, required, tag = "8")]
    custom: Custom,
    #[prost(message, repeated, tag = "11")]
    more: Vec<HttpRule>,
    #[prost(string, tag = "12")]
    response_body: String,
}

#[derive(Message)]
struct Custom {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    path: String,
}

impl HttpRule {
    fn binding(&self, method: &str) -> Option<Arc<Binding>> {
        let Self { get, put, post, delete, patch, custom, .. } = self;
        let patterns = [
            ("GET", get),
            ("PUT", put),
            ("POST", post),
            ("DELETE", delete),
            ("PATCH", patch),
            (&custom.kind, &custom.path),
        ];
        let (http_method, path) = patterns.into_iter().find(|(_, path)| !path.is_empty())?;
        let template = path
            .parse()
            .inspect_err(|&cause: &&str| tracing::warn!(method, path, cause, "cannot serve an HTTP path"));
        Some(Arc::new(Binding {
            method: method.to_owned(),
            http_method: http_method.to_ascii_uppercase(),
            template: template.ok()?,
            body: self.body.clone(),
            response_body: self.response_body.clone(),
        }))
    }
}

impl Api {
    pub(super) fn of(schema: &Schema) -> Arc<Self> {
        schema.derived(|| {
            let mut bindings = HashMap::default();
            let services = schema
                .files
                .values()
                .flat_map(|file| file.services.iter().map(|own| (qualify(&file.package, &own.name), own)));
            for (name, service) in services.filter(|(name, _)| schema.offers(name)) {
                for method in service.methods.iter().flat_map(|encoded| Described::decode(encoded.clone())) {
                    let Some(rule) = &method.options.http else { continue };
                    let path = format!("/{name}/{}", method.name);
                    let own =
                        [rule].into_iter().chain(&rule.more).filter_map(|rule| rule.binding(&path)).collect();
                    bindings.insert(path, own);
                }
            }
            Self { bindings, methods: OnceLock::new(), printer: OnceLock::new() }
        })
    }

    pub(super) fn bindings(&self) -> impl Iterator<Item = &Arc<Binding>> {
        self.bindings.values().flatten()
    }

    pub(super) fn declares(&self, binding: &Arc<Binding>) -> bool {
        self.bindings.get(&binding.method).is_some_and(|own| own.contains(binding))
    }

    /// For the messages of any of its methods.
    pub(super) fn printer(&self, method: &MethodDescriptor) -> &Printer {
        self.printer.get_or_init(|| Printer::new(method.parent_pool()))
    }

    /// The method at a path such as `/shop.Orders/Get`.
    pub(crate) fn method(schema: &Schema, path: &str) -> Result<MethodDescriptor, String> {
        let api = Self::of(schema);
        let methods = api.methods.get_or_init(|| link(schema).map_err(|error| error.to_string()));
        methods
            .as_ref()
            .map_err(Clone::clone)?
            .get(path)
            .cloned()
            .ok_or_else(|| "the method is not described".to_owned())
    }
}

fn link(schema: &Schema) -> Result<HashMap<String, MethodDescriptor>, prost_reflect::DescriptorError> {
    // It has Google's well-known types, which a descriptor file may have left out.
    let mut pool = DescriptorPool::global();
    let is_known = |name: &str| pool.get_file_by_name(name).is_some();
    let files = schema.files.values().filter(|file| !is_known(&file.name));
    let files = files
        .map(|file| file.lenient(|import| is_known(import) || schema.files.contains_key(import)))
        .collect();
    pool.decode_file_descriptor_set(&*FileSet { files }.encode_to_vec())?;
    let methods = pool.services().flat_map(|service| Vec::from_iter(service.methods()));
    Ok(methods
        .map(|method| (format!("/{}/{}", method.parent_service().full_name(), method.name()), method))
        .collect())
}
