//! The last ten minutes of the mesh, in memory.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use weft_proto::admin::{guard::Kind, *};

use super::{
    failures::Failures,
    series::{Point, Series},
    slot::{KEPT, RECENT, Slot, micros},
};

const MAX_NODES: usize = 1000;
/// Of routes and versions. A full one takes 30 KB.
const MAX_SERIES: usize = 2000;

/// A kind, a name and a version.
type Key = (TrafficKind, String, String);

/// How a report reaches the board.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// Straight from its process, so it is the latest.
    Process,
    /// It may come late, and more than once.
    Database,
}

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
    /// The reports that have been counted, each by its slot and the microsecond of its arrival.
    counted: BTreeSet<(Slot, i64)>,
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
    /// A report is known by its node's `report_time`, and counts once.
    pub(super) fn apply(&mut self, slot: Slot, report: Report, source: Source) {
        let Report { node: Some(node), counts, total, guards, failures, routes, .. } = report else { return };
        let arrival = (slot, micros(node.report_time.unwrap_or_default()));
        if self.nodes.get(&node.name).is_some_and(|seen| seen.counted.contains(&arrival)) {
            return;
        }
        self.sweep(slot);
        self.add_counts(counts, slot);
        guards.iter().for_each(|guard| self.note_bulkhead(guard, slot));
        for failure in failures {
            self.failures.add(slot, Failure { gateway: node.name.clone(), ..failure });
        }
        let routes = routes.map(|routes| self.share(routes));
        self.make_room_for_node(&node.name);
        let seen = self.nodes.entry(node.name.clone()).or_default();
        if let Some(total) = total.as_ref().map(Point::from) {
            self.mesh.add(slot, &total);
            seen.calls.add(slot, &total);
        }
        seen.routes = routes.or(seen.routes.take());
        seen.counted.insert(arrival);
        if source == Source::Process || seen.counted.last() == Some(&arrival) {
            (seen.node, seen.slot, seen.guards) = (node, slot, guards);
        }
    }

    fn add_counts(&mut self, counts: Vec<Count>, slot: Slot) {
        let mut unknown = Vec::new();
        for count in counts {
            let point = Point::from(&count);
            let key = (count.kind(), count.name, count.version);
            match self.series.get_mut(&key) {
                Some(series) => series.add(slot, &point),
                None => unknown.push((key, point)),
            }
        }
        self.make_room_for_series(unknown.len(), slot);
        for (key, point) in unknown.into_iter().take(MAX_SERIES - self.series.len()) {
            self.series.entry(key).or_default().add(slot, &point);
        }
    }

    /// Those that have been quiet longest go. One that has calls now keeps its place.
    fn make_room_for_series(&mut self, count: usize, now: Slot) {
        let excess @ 1.. = (self.series.len() + count).saturating_sub(MAX_SERIES) else { return };
        let quiet = self.series.iter().filter(|(_, series)| series.latest() <= now.back(RECENT));
        let mut quiet = Vec::from_iter(quiet.map(|(key, series)| (series.latest(), key.clone())));
        quiet.sort_unstable();
        for (_, key) in quiet.iter().take(excess) {
            self.series.remove(key);
        }
    }

    fn make_room_for_node(&mut self, name: &str) {
        if self.nodes.len() >= MAX_NODES
            && !self.nodes.contains_key(name)
            && let Some((oldest, _)) = self.nodes.iter().min_by_key(|(_, seen)| seen.slot)
        {
            self.nodes.remove(&oldest.clone());
        }
    }

    fn share(&self, routes: RouteList) -> Arc<RouteList> {
        let mut known = self.nodes.values().filter_map(|seen| seen.routes.as_ref());
        known.find(|known| known.as_ref() == &routes).cloned().unwrap_or_else(|| Arc::new(routes))
    }

    /// An idle bulkhead adds no point, or its service would never count as quiet.
    fn note_bulkhead(&mut self, guard: &Guard, slot: Slot) {
        let Some(Kind::Bulkhead(BulkheadStatus { in_use: in_use @ 1.., capacity: capacity @ 1.., .. })) =
            guard.kind
        else {
            return;
        };
        let point = Point::of_bulkhead(in_use, capacity);
        let rest = self.series.range_mut((TrafficKind::Service, guard.service.clone(), String::new())..);
        let versions =
            rest.take_while(|((kind, name, _), _)| *kind == TrafficKind::Service && *name == guard.service);
        versions.for_each(|(_, series)| series.add(slot, &point));
    }

    /// Forgets what is old.
    fn sweep(&mut self, now: Slot) {
        if now <= self.swept {
            return;
        }
        let oldest = now.back(KEPT);
        self.swept = now;
        self.mesh.keep_after(oldest);
        self.failures.keep_after(oldest);
        self.series.retain(|_, series| series.keep_after(oldest));
        self.nodes.retain(|_, seen| seen.slot > oldest);
        for seen in self.nodes.values_mut() {
            seen.calls.keep_after(oldest);
            seen.counted = seen.counted.split_off(&(oldest.next(), i64::MIN));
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
        for seen in self.running(now) {
            let (Some(routes), name) = (&seen.routes, seen.node.name.clone()) else { continue };
            match lists.iter_mut().find(|(known, _)| Arc::ptr_eq(known, routes)) {
                Some((_, gateways)) => gateways.push(name),
                None => lists.push((routes.clone(), vec![name])),
            }
        }
        lists.sort_by_key(|(_, gateways)| Reverse(gateways.len()));
        lists
    }

    fn versions(&self, kind: TrafficKind, name: &str) -> impl Iterator<Item = (&Key, &Series)> {
        let rest = self.series.range((kind, name.to_owned(), String::new())..);
        rest.take_while(move |((own_kind, own_name, _), _)| *own_kind == kind && own_name == name)
    }

    /// What there is of this kind, or only of this name.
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

    fn arrived(nanos: i32) -> Report {
        let mut report = report("a", 0..1);
        report.node.as_mut().unwrap().report_time = Some(prost_types::Timestamp { seconds: 2000, nanos });
        report
    }

    fn calls_now(board: &Board, now: Slot) -> f32 {
        board.traffic(TrafficKind::Route, Some("0"), false, now)[0].now.unwrap().calls
    }

    #[test]
    fn a_report_counts_once_however_often_and_in_whatever_order_it_comes() {
        let mut board = Board::default();
        // The database seemed to fail, but took it.
        board.apply(Slot(1001), arrived(3000), Source::Process);
        for _ in 0..2 {
            for (slot, nanos) in [(1001, 3000), (1000, 2000), (1000, 1000)] {
                board.apply(Slot(slot), arrived(nanos), Source::Database);
            }
        }
        assert_eq!(calls_now(&board, Slot(1001)), 15.0);
    }

    #[test]
    fn an_older_report_that_is_read_late_does_not_make_its_process_silent() {
        let mut board = Board::default();
        board.apply(Slot(1100), report("a", 0..1), Source::Process);
        board.apply(Slot(1000), report("a", 0..1), Source::Database);
        assert_eq!(board.nodes(Slot(1100)).next().unwrap().state(), NodeState::Ready);
    }

    #[test]
    fn busy_routes_keep_their_charts_when_the_board_is_full() {
        let mut board = Board::default();
        for slot in 1000..1003 {
            for (node, routes) in [("a", 0..1000), ("b", 1000..2000), ("c", 2000..2100)] {
                board.apply(Slot(slot), report(node, routes), Source::Process);
            }
        }
        let all = board.traffic(TrafficKind::Route, None, false, Slot(1002));
        assert_eq!(all.len(), MAX_SERIES);
        assert!(all.iter().all(|route| route.now.unwrap().calls == 10.0));
    }

    #[test]
    fn a_process_that_stops_reporting_is_silent_and_then_forgotten() {
        let mut board = Board::default();
        board.apply(Slot(1000), report("a", 0..1), Source::Process);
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
                Source::Process,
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
