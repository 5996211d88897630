//! The written routes, indexed so that a call tries only those that start like its path.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Conditions, PathPattern, Route, pattern::segments};
use crate::planner::BackendId;

pub(crate) struct Written {
    pub(crate) pattern: PathPattern,
    pub(crate) conditions: Conditions,
    /// Those that get its calls with their paths unchanged.
    pub(crate) backends: Vec<BackendId>,
    pub(crate) route: Arc<Route>,
}

#[derive(Default)]
pub(crate) struct WrittenRoutes {
    routes: Vec<Written>,
    root: Node,
}

/// The routes whose patterns have exactly this literal prefix.
#[derive(Default)]
struct Node {
    routes: Vec<usize>,
    children: HashMap<Box<str>, Node>,
}

impl WrittenRoutes {
    pub(crate) fn new(routes: Vec<Written>) -> Self {
        let mut root = Node::default();
        for (index, written) in routes.iter().enumerate() {
            let node = written
                .pattern
                .prefix()
                .fold(&mut root, |node, segment| node.children.entry(segment.into()).or_default());
            node.routes.push(index);
        }
        Self { routes, root }
    }

    pub(crate) fn all(&self) -> &[Written] {
        &self.routes
    }

    /// The first route in written order whose pattern matches the path and that `accepts`.
    pub(crate) fn first(&self, path: &str, mut accepts: impl FnMut(&Written) -> bool) -> Option<&Written> {
        let (mut node, mut rest, mut depth, mut best) = (&self.root, segments(path), 0, usize::MAX);
        loop {
            let mut earlier = node.routes.iter().copied().take_while(|&index| index < best);
            let found = earlier.find(|&index| {
                self.routes[index].pattern.matches_from(depth, rest.clone()) && accepts(&self.routes[index])
            });
            best = found.unwrap_or(best);
            let child = (!node.children.is_empty()).then(|| node.children.get(rest.next()?)).flatten();
            let Some(child) = child else { return self.routes.get(best) };
            (node, depth) = (child, depth + 1);
        }
    }
}
