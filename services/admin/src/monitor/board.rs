//! The last ten minutes of the mesh, in memory.

use std::{collections::BTreeMap, sync::Arc};

use weft_proto::admin::{guard::Kind, *};

use super::{
    failures::Failures,
    series::{Point, Series},
    slot::{KEPT, RECENT, Slot},
};

const MAX_NODES: usize = 1000;
/// Of routes and versions. A full one takes 30 KB.
const MAX_SERIES: usize = 2000;

/// A kind, a name and a version.
type Key = (TrafficKind, String, String);

#[derive(Default)]
pub(super) struct Board {
    nodes: BTreeMap<String, Seen>,
    /// It has a point for each slot in which any gateway reported.
    mesh: Series,
    series: BTreeMap<Key, Series>,
    pub(super) failures: Failures,
    swept: Slot,
}

#[derive(Default)]
struct Seen {
    node: Node,
    slot: Slot,
    /// Of its latest report in the database.
    row: i64,
    calls: Series,
    guards: Vec<Guard>,
    /// Gateways with the same routes share them.
    routes: Option<Arc<RouteList>>,
}

impl Seen {
    fn state(&self, now: Slot) -> NodeState {
        match self.node.state() {
            NodeState::Stopped => NodeState::Stopped,
            _ if self.slot <= now.back(RECENT) => NodeState::Silent,
            state => state,
        }
    }
}

impl Board {
    /// A report from the database counts only the first time that its row is read.
    pub(super) fn apply(&mut self, slot: Slot, report: Report, row: Option<i64>) {
        let Report { node: Some(node), counts, total, guards, failures, routes, .. } = report else { return };
        self.sweep(slot);
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&node.name) {
            let oldest = self.nodes.iter().min_by_key(|(_, seen)| seen.slot).map(|(name, _)| name.clone());
            oldest.iter().for_each(|name| drop(self.nodes.remove(name)));
        }
        if self.nodes.get(&node.name).zip(row).is_some_and(|(seen, row)| row <= seen.row && slot <= seen.slot)
        {
            return;
        }
        for count in &counts {
            self.add((count.kind(), count.name.clone(), count.version.clone()), slot, &count.into());
        }
        guards.iter().for_each(|guard| self.note_bulkhead(guard, slot));
        for failure in failures {
            self.failures.add(slot, Failure { gateway: node.name.clone(), ..failure });
        }
        let routes = routes.map(|routes| {
            let mut known = self.nodes.values().filter_map(|seen| seen.routes.as_ref());
            known.find(|known| ***known == routes).cloned().unwrap_or_else(|| Arc::new(routes))
        });
        let seen = self.nodes.entry(node.name.clone()).or_default();
        if let Some(total) = total.as_ref().map(Point::from) {
            self.mesh.add(slot, &total);
            seen.calls.add(slot, &total);
        }
        seen.routes = routes.or(seen.routes.take());
        (seen.node, seen.slot, seen.guards, seen.row) = (node, slot, guards, row.unwrap_or(seen.row));
    }

    fn add(&mut self, key: Key, slot: Slot, point: &Point) {
        if self.series.len() < MAX_SERIES || self.series.contains_key(&key) {
            self.series.entry(key).or_default().add(slot, point);
        }
    }

    fn note_bulkhead(&mut self, guard: &Guard, slot: Slot) {
        let Some(Kind::Bulkhead(BulkheadStatus { in_use, capacity: capacity @ 1.., .. })) = guard.kind else {
            return;
        };
        let mut point = Point::default();
        point.bulkhead_percent = Some((u64::from(in_use) * 100 / u64::from(capacity)).min(100) as u8);
        let versions =
            Vec::from_iter(self.versions(TrafficKind::Service, &guard.service).map(|(key, _)| key.clone()));
        versions.into_iter().filter(|_| in_use > 0).for_each(|key| self.add(key, slot, &point));
    }

    /// Forgets what is old. When it is nearly full, what has been quiet longest makes room too.
    fn sweep(&mut self, now: Slot) {
        if now <= self.swept {
            return;
        }
        let oldest = now.back(KEPT);
        self.swept = now;
        self.mesh.keep_after(oldest);
        self.failures.keep_after(oldest);
        self.nodes.retain(|_, seen| seen.slot > oldest);
        self.nodes.values_mut().for_each(|seen| _ = seen.calls.keep_after(oldest));
        self.series.retain(|_, series| series.keep_after(oldest));
        if let excess @ 1.. = self.series.len().saturating_sub(MAX_SERIES * 9 / 10) {
            let mut quietest =
                Vec::from_iter(self.series.iter().map(|(key, series)| (series.latest(), key.clone())));
            quietest.sort_unstable();
            quietest[..excess].iter().for_each(|(_, key)| drop(self.series.remove(key)));
        }
    }

    pub(super) fn lacks_routes_of(&self, node: &str) -> bool {
        self.nodes.get(node).is_none_or(|seen| seen.routes.is_none())
    }

    pub(super) fn nodes(&self, now: Slot) -> impl Iterator<Item = Node> {
        self.nodes.values().filter(move |seen| seen.slot > now.back(KEPT)).map(move |seen| Node {
            state: seen.state(now).into(),
            report_time: Some(seen.slot.end()),
            ..seen.node.clone()
        })
    }

    fn running(&self, now: Slot) -> impl Iterator<Item = &Seen> {
        self.nodes
            .values()
            .filter(move |seen| matches!(seen.state(now), NodeState::Ready | NodeState::NotReady))
    }

    /// With the name of their gateway.
    pub(super) fn guards(&self, now: Slot) -> impl Iterator<Item = (&str, &Guard)> {
        self.running(now).flat_map(|seen| seen.guards.iter().map(|guard| (&*seen.node.name, guard)))
    }

    /// Each list of routes with the gateways that have it, the most common first.
    pub(super) fn route_lists(&self, now: Slot) -> Vec<(Arc<RouteList>, Vec<String>)> {
        let mut lists = Vec::<(Arc<RouteList>, Vec<String>)>::new();
        for (routes, name) in
            self.running(now).filter_map(|seen| Some((seen.routes.as_ref()?, seen.node.name.clone())))
        {
            match lists.iter_mut().find(|(known, _)| Arc::ptr_eq(known, routes)) {
                Some((_, gateways)) => gateways.push(name),
                None => lists.push((routes.clone(), vec![name])),
            }
        }
        lists.sort_by_key(|(_, gateways)| std::cmp::Reverse(gateways.len()));
        lists
    }

    fn versions(&self, kind: TrafficKind, name: &str) -> impl Iterator<Item = (&Key, &Series)> {
        let rest = self.series.range((kind, name.to_owned(), String::new())..);
        rest.take_while(move |((own_kind, own_name, _), _)| *own_kind == kind && own_name == name)
    }

    /// What there is of this kind, or only of this name. A single name comes with its points.
    pub(super) fn traffic(
        &self,
        kind: TrafficKind,
        name: Option<&str>,
        with_points: bool,
        now: Slot,
    ) -> Vec<Traffic> {
        // `reported` says in which slots a series without a point had no calls, rather than no news.
        let show = |name: &str, version: &str, series: &Series, reported: &Series| {
            let slots = if with_points { reported.slots(now, KEPT) } else { Vec::new() };
            Traffic {
                name: name.to_owned(),
                version: version.to_owned(),
                now: Some(Rates { time: Some(now.end()), ..series.rates(&reported.slots(now, RECENT)) }),
                points: slots.iter().map(|slot| series.rates(&[*slot])).collect(),
            }
        };
        let of_series =
            |((_, name, version), series): (&Key, &Series)| show(name, version, series, &self.mesh);
        match (kind, name) {
            (TrafficKind::Unspecified, _) => vec![show("", "", &self.mesh, &self.mesh)],
            (TrafficKind::Gateway, _) => {
                let is_wanted = |seen: &&Seen| {
                    seen.calls.latest() > now.back(KEPT) && name.is_none_or(|name| name == seen.node.name)
                };
                self.nodes
                    .values()
                    .filter(is_wanted)
                    .map(|seen| show(&seen.node.name, "", &seen.calls, &seen.calls))
                    .collect()
            }
            (_, Some(name)) => self.versions(kind, name).map(of_series).collect(),
            (_, None) => self.series.iter().filter(|((own, ..), _)| *own == kind).map(of_series).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(node: &str, routes: impl Iterator<Item = usize>) -> Report {
        let count = Count { kind: TrafficKind::Route.into(), calls: vec![20], ..Count::default() };
        Report {
            node: Some(Node { name: node.into(), state: NodeState::Ready.into(), ..Node::default() }),
            counts: routes.map(|route| Count { name: route.to_string(), ..count.clone() }).collect(),
            total: Some(count),
            ..Report::default()
        }
    }

    #[test]
    fn a_row_that_is_read_again_counts_once() {
        let mut board = Board::default();
        for (node, row) in [("a", 1), ("b", 2), ("a", 1), ("b", 2)] {
            board.apply(Slot(1000), report(node, 0..1), Some(row));
        }
        assert_eq!(
            board.traffic(TrafficKind::Route, Some("0"), false, Slot(1000))[0].now.unwrap().calls,
            20.0
        );
    }

    #[test]
    fn a_process_that_stops_reporting_is_silent_and_then_forgotten() {
        let mut board = Board::default();
        board.apply(Slot(1000), report("a", 0..1), None);
        let state = |slot| board.nodes(Slot(slot)).next().map(|node| node.state());
        assert_eq!([1004, 1005, 1300].map(state), [Some(NodeState::Ready), Some(NodeState::Silent), None]);
    }

    #[test]
    fn ever_new_names_take_the_place_of_quiet_ones() {
        let mut board = Board::default();
        for turn in 0..50 {
            board.apply(
                Slot(1000 + turn as i64),
                report("a", (0..1).chain(100 * turn + 1..100 * turn + 101)),
                None,
            );
            assert!(board.series.len() <= MAX_SERIES);
        }
        let points = |name| {
            board.traffic(TrafficKind::Route, Some(name), true, Slot(1049)).pop().map(|found| found.points)
        };
        assert!(points("0").unwrap().iter().all(|point| point.calls == 10.0));
        assert!(points("5000").is_some() && points("1").is_none());
    }
}
