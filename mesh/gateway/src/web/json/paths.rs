//! The HTTP paths of all methods, as a tree of their segments.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use http::Method;
use weft_client::schema::Schema;

use super::{Api, api::Binding, template::Segment};

#[derive(Default)]
pub(crate) struct Paths {
    /// Those that end here, and those that end here in `**`.
    here: Vec<Arc<Binding>>,
    rest: Vec<Arc<Binding>>,
    literals: HashMap<String, Self>,
    any: Option<Box<Self>>,
}

pub(crate) struct Match<'a> {
    pub(crate) binding: &'a Arc<Binding>,
    /// Without its verb.
    path: &'a str,
}

fn segments(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split('/').filter(|segment| !segment.is_empty())
}

impl Paths {
    pub(crate) fn new(schemas: impl Iterator<Item = Arc<Schema>>) -> Self {
        let apis = HashMap::from_iter(schemas.map(|schema| (Arc::as_ptr(&schema), schema)));
        let apis = Vec::from_iter(apis.values().map(|schema| Api::of(schema)));
        let mut bindings = Vec::from_iter(HashSet::from_iter(apis.iter().flat_map(|api| api.bindings())));
        // So that all gateways choose alike between two of one shape.
        bindings.sort_by_key(|binding| &binding.method);
        let mut root = Self::default();
        for binding in bindings {
            let node = binding.template.segments.iter().fold(&mut root, |node, segment| match segment {
                Segment::Literal(text) => node.literals.entry(text.clone()).or_default(),
                Segment::One => node.any.get_or_insert_default(),
                Segment::Rest => node,
            });
            let is_open = binding.template.segments.last() == Some(&Segment::Rest);
            if is_open { &mut node.rest } else { &mut node.here }.push(binding.clone());
        }
        root
    }

    /// The closest first: a verb before none, and from the left a literal before `*` before `**`.
    pub(crate) fn matches<'a>(&'a self, method: &Method, path: &'a str) -> Vec<Match<'a>> {
        let with_verb = path.rsplit_once(':').filter(|(_, verb)| !verb.is_empty() && !verb.contains('/'));
        let mut found = Vec::new();
        for (path, verb) in with_verb.into_iter().chain([(path, "")]) {
            self.visit(segments(path), &mut |binding| {
                if binding.template.verb == verb && [method.as_str(), "*"].contains(&&*binding.http_method) {
                    found.push(Match { binding, path });
                }
            });
        }
        found
    }

    fn visit<'a, 'p>(
        &'a self,
        mut path: impl Iterator<Item = &'p str> + Clone,
        take: &mut dyn FnMut(&'a Arc<Binding>),
    ) {
        match path.next() {
            None => self.here.iter().for_each(&mut *take),
            Some(segment) => {
                let children = self.literals.get(segment).into_iter().chain(self.any.as_deref());
                children.for_each(|child| child.visit(path.clone(), take));
            }
        }
        self.rest.iter().for_each(take);
    }
}

impl Match<'_> {
    /// Those of its variables, still escaped.
    pub(super) fn values(&self) -> Vec<String> {
        let variables = self.binding.template.variables.iter();
        variables
            .map(|(_, range)| Vec::from_iter(segments(self.path).take(range.end).skip(range.start)).join("/"))
            .collect()
    }
}
