//! One list of routes from those of all gateways.

use std::{collections::HashMap, sync::Arc};

use weft_proto::admin::{MeshRoute, Route, RouteList};

pub(super) struct MeshRoutes<'a>(Vec<Table<'a>>);

/// The routes that some gateways agree on.
struct Table<'a> {
    routes: &'a [Route],
    /// Empty if there is no other table to compare it with.
    by_name: HashMap<&'a str, &'a Route>,
    gateways: &'a [String],
}

impl<'a> MeshRoutes<'a> {
    /// Each list comes with the gateways that have it.
    pub(super) fn new(lists: &'a [(Arc<RouteList>, Vec<String>)]) -> Self {
        let tables = lists.iter().map(|(list, gateways)| {
            let compared = if lists.len() > 1 { &list.routes[..] } else { &[] };
            let by_name = compared.iter().map(|route| (&*route.name, route)).collect();
            Table { routes: &list.routes, by_name, gateways }
        });
        Self(tables.collect())
    }

    /// Each name as the first list that has it shows it.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.iter().enumerate().flat_map(|(index, table)| {
            let earlier = &self.0[..index];
            table
                .routes
                .iter()
                .filter(move |route| earlier.iter().all(|other| !other.by_name.contains_key(&*route.name)))
        })
    }

    /// Without its rates.
    pub(super) fn show(&self, route: &Route) -> MeshRoute {
        let differs =
            |table: &&Table<'_>| self.0.len() > 1 && table.by_name.get(&*route.name) != Some(&route);
        let differing_gateways =
            self.0.iter().filter(differs).flat_map(|table| table.gateways).cloned().collect();
        MeshRoute { route: Some(route.clone()), differing_gateways, now: None }
    }
}
