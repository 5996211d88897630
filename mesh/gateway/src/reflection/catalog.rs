//! The descriptors of all backends as one set of files.
//!
//! Clients cache files by name, so when two backends have different files of one name, the later one
//! moves to `BACKEND/NAME`, and its importers follow.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto};
use tonic_reflection::pb::{v1, v1alpha};

use weft_client::schema::{File, Schema, decode_method, qualify};

const MAX_IMPORT_DEPTH: usize = 100;

/// A gRPC service, with those of its methods that the gateway routes to one backend.
pub(crate) struct Shown {
    pub(crate) backend: String,
    pub(crate) service: String,
    pub(crate) schema: Arc<Schema>,
    pub(crate) methods: BTreeSet<String>,
}

impl Shown {
    /// All the methods of one of Weft's services.
    pub(crate) fn own(schema: Arc<Schema>, service: &str) -> Self {
        let methods = schema.methods(service).map(str::to_owned).collect();
        Self { backend: "weft".to_owned(), service: service.to_owned(), schema, methods }
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    /// With their methods.
    services: BTreeMap<String, BTreeSet<String>>,
    files: HashMap<String, File>,
    /// The file of each top-level name.
    symbols: HashMap<String, String>,
    /// By the extended type and the field number.
    extensions: HashMap<String, BTreeMap<i32, String>>,
}

/// The names that one backend's files got.
type Placed = HashMap<String, String>;

impl Catalog {
    pub(crate) fn new(mut shown: Vec<Shown>) -> Self {
        shown.sort_by(|a, b| (&a.backend, &a.service).cmp(&(&b.backend, &b.service)));
        shown.splice(..0, own_services());
        let mut catalog = Self::default();
        for Shown { service, methods, .. } in &shown {
            catalog.services.entry(service.clone()).or_default().extend(methods.iter().cloned());
        }
        let mut placed: HashMap<_, Placed> = HashMap::new();
        for Shown { backend, service, schema, .. } in &shown {
            if let Some(described) =
                schema.services.get(service).filter(|_| !catalog.symbols.contains_key(service))
            {
                let placed = placed.entry(Arc::as_ptr(schema)).or_default();
                let file = catalog.place(&described.file, backend, schema, placed, 0);
                catalog.symbols.insert(service.clone(), file);
            }
        }
        // No service imports the details of errors, but grpcurl asks for them to print one.
        let details = Schema::of_sets(&[tonic_types::pb::FILE_DESCRIPTOR_SET]).unwrap_or_default();
        details
            .files
            .keys()
            .for_each(|file| _ = catalog.place(file, "weft", &details, &mut Placed::new(), 0));
        catalog
    }

    pub(super) fn services(&self) -> impl Iterator<Item = &String> {
        self.services.keys()
    }

    /// The file of a symbol, or of the top-level one that holds it.
    pub(super) fn file_of_symbol(&self, symbol: &str) -> Option<&str> {
        let names = std::iter::successors(Some(symbol.trim_start_matches('.')), |name| {
            Some(name.rsplit_once('.')?.0)
        });
        names.take(MAX_IMPORT_DEPTH).find_map(|name| self.symbols.get(name)).map(String::as_str)
    }

    pub(super) fn extensions_of(&self, message: &str) -> Option<&BTreeMap<i32, String>> {
        self.extensions.get(message)
    }

    /// The file, followed by those of its imports that are not in `sent`.
    pub(super) fn with_imports(&self, name: &str, sent: &mut HashSet<String>) -> Option<Vec<Vec<u8>>> {
        let (mut waiting, mut encoded) = (vec![self.files.get(name)?], Vec::new());
        sent.insert(name.to_owned());
        while let Some(file) = waiting.pop() {
            encoded.push(file.encode_to_vec());
            let imports = file.dependencies.iter().filter_map(|import| self.files.get(import));
            waiting.extend(imports.filter(|import| sent.insert(import.name.clone())));
        }
        Some(encoded)
    }

    /// Adds a file after its imports, and gives the name that it has here.
    fn place(
        &mut self,
        name: &str,
        backend: &str,
        schema: &Schema,
        placed: &mut Placed,
        depth: usize,
    ) -> String {
        if let Some(known) = placed.get(name) {
            return known.clone();
        }
        let Some(mut file) = schema.files.get(name).filter(|_| depth < MAX_IMPORT_DEPTH).cloned() else {
            return name.to_owned();
        };
        // Ends a cycle of imports.
        placed.insert(name.to_owned(), name.to_owned());
        for import in &mut file.dependencies {
            *import = self.place(import, backend, schema, placed, depth + 1);
        }
        self.hide_unrouted(&mut file);
        // Clients know Google's files by name, and their versions are compatible.
        let is_shared = name.starts_with("google/") && file.services.is_empty();
        while self.files.get(&file.name).is_some_and(|taken| !is_shared && !describes_same(taken, &file)) {
            file.name = format!("{backend}/{}", file.name);
        }
        let new_name = file.name.clone();
        // Of Google's files, the longer is the newer.
        if self.files.get(&new_name).is_none_or(|taken| is_shared && size(taken) < size(&file)) {
            self.index(&file);
            self.files.insert(new_name.clone(), file);
        }
        placed.insert(name.to_owned(), new_name.clone());
        new_name
    }

    fn hide_unrouted(&self, file: &mut File) {
        let before = file.services.clone();
        file.services.retain_mut(|service| {
            let shown = self.services.get(&qualify(&file.package, &service.name));
            service
                .methods
                .retain(|method| shown.is_some_and(|shown| shown.contains(decode_method(method).name())));
            !service.methods.is_empty()
        });
        if file.services != before {
            // Comments are attached by position, and would describe what is hidden.
            file.comments = None;
        }
    }

    fn index(&mut self, file: &File) {
        let mut messages: Vec<_> =
            file.messages.iter().filter_map(|bytes| DescriptorProto::decode(&**bytes).ok()).collect();
        let mut extensions: Vec<_> =
            file.extensions.iter().filter_map(|bytes| FieldDescriptorProto::decode(&**bytes).ok()).collect();
        let enums = file.enums.iter().filter_map(|bytes| EnumDescriptorProto::decode(&**bytes).ok()?.name);
        let names =
            messages.iter().map(|message| &message.name).chain(extensions.iter().map(|field| &field.name));
        for name in names.flatten().cloned().chain(enums).map(|name| qualify(&file.package, &name)) {
            // No backend may describe another's service by giving a message its name.
            if !self.services.contains_key(&name) {
                self.symbols.entry(name).or_insert_with(|| file.name.clone());
            }
        }
        while let Some(message) = messages.pop() {
            messages.extend(message.nested_type);
            extensions.extend(message.extension);
        }
        for field in extensions {
            let numbers =
                self.extensions.entry(field.extendee().trim_start_matches('.').to_owned()).or_default();
            numbers.entry(field.number()).or_insert_with(|| file.name.clone());
        }
    }
}

fn size(file: &File) -> usize {
    file.messages.iter().chain(&file.enums).chain(&file.extensions).map(|bytes| bytes.len()).sum()
}

/// Compilers for different languages differ in comments and in whether they spell out default JSON names.
fn describes_same(a: &File, b: &File) -> bool {
    let essence = |file: &File| {
        let mut file = prost_types::FileDescriptorProto::decode(&*file.encode_to_vec()).unwrap_or_default();
        file.source_code_info = None;
        let mut messages: Vec<_> = file.message_type.iter_mut().collect();
        while let Some(message) = messages.pop() {
            for field in &mut message.field {
                let name = field.name().replace('_', "");
                field.json_name.take_if(|json_name| json_name.eq_ignore_ascii_case(&name));
            }
            messages.extend(&mut message.nested_type);
        }
        file
    };
    a == b || essence(a) == essence(b)
}

/// Health and reflection, which the gateway serves itself.
fn own_services() -> Vec<Shown> {
    let sets = [tonic_health::pb::FILE_DESCRIPTOR_SET, v1::FILE_DESCRIPTOR_SET, v1alpha::FILE_DESCRIPTOR_SET];
    let schema = Arc::new(Schema::of_sets(&sets).unwrap_or_default());
    let show = |service| Shown::own(schema.clone(), service);
    schema.services().map(show).collect()
}
