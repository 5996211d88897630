//! Picks the records that a request is about. They are shared, so the view is held only for a moment.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use weft_store::{Key, View};

use super::{history, shown, stored::Status};
use crate::record::{DEPARTED, INSTANCES, POLICIES, Record, instance_group, instance_key};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Selection {
    All,
    Delta,
    /// By its name in lower case.
    Application(String),
    Vip {
        name: String,
        is_secure: bool,
    },
}

pub(super) struct List {
    pub(super) revision: u64,
    /// How many instances have each status, by which a client checks its copy.
    pub(super) hash: String,
    pub(super) applications: Vec<Application>,
}

pub(super) struct Application {
    pub(super) name: String,
    pub(super) has_tls: bool,
    /// Instances, after any departures.
    pub(super) records: Vec<Arc<Record>>,
}

impl Application {
    fn new(view: &View<Record>, service: &str, records: Vec<Arc<Record>>) -> Self {
        let has_tls = view.get(&Key::new(POLICIES, service)).is_some_and(|record| record.asks_for_tls());
        Self { name: service.to_ascii_uppercase(), has_tls, records }
    }
}

pub(super) fn select(view: &View<Record>, selection: &Selection) -> List {
    let services: BTreeSet<&str> = match selection {
        Selection::Application(service) => [service.as_str()].into(),
        Selection::Delta => view.groups(INSTANCES, "").chain(view.groups(DEPARTED, "")).collect(),
        _ => view.groups(INSTANCES, "").collect(),
    };
    let is_wanted = |record: &&Arc<Record>| match selection {
        Selection::Vip { name, is_secure } => record.entry().is_some_and(|entry| {
            shown::vips(entry, *is_secure).split(',').any(|vip| vip.trim().eq_ignore_ascii_case(name))
        }),
        _ => true,
    };
    let (mut counts, mut applications) = ([0_usize; Status::ALL.len()], Vec::new());
    let period = history::period(view).unwrap_or_default();
    for service in services {
        let wanted = view.group(&instance_group(service), "").map(|(_, record)| record).filter(is_wanted);
        let counted = wanted.inspect(|record| {
            if let Some(entry) = record.entry() {
                counts[shown::status(entry) as usize] += 1;
            }
        });
        let records = match selection {
            Selection::Delta => changes(view, service, counted, period),
            _ => counted.cloned().collect(),
        };
        applications.extend((!records.is_empty()).then(|| Application::new(view, service, records)));
    }
    let counts = Status::ALL.map(|status| (status.name(), counts[status as usize]));
    let hash = counts.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name}_{count}_"));
    List { revision: view.revision, hash: hash.collect(), applications }
}

fn changes<'a>(
    view: &'a View<Record>,
    service: &str,
    instances: impl Iterator<Item = &'a Arc<Record>>,
    period: u64,
) -> Vec<Arc<Record>> {
    let departures = view.group(&format!("{DEPARTED}{service}"), "").map(|(_, record)| record);
    let departures = Vec::from_iter(departures.filter(|record| history::is_recent(record, period)));
    let left: HashSet<_> =
        departures.iter().filter_map(|record| record.departed.as_deref()).map(shown::place).collect();
    // eureka-js-client deletes by place, so whoever is there now must be added again.
    let is_news = |record: &&Arc<Record>| {
        history::is_recent(record, period)
            || record.entry().is_some_and(|entry| left.contains(&shown::place(entry)))
    };
    departures.iter().copied().chain(instances.filter(is_news)).cloned().collect()
}

/// The application, with only the instance that has this id. Without a service, the first that has one.
pub(super) fn find(view: &View<Record>, service: Option<&str>, id: &str) -> Option<Application> {
    let find_in = |service: &str| {
        Some(Application::new(view, service, vec![view.get(&instance_key(service, id))?.clone()]))
    };
    match service {
        Some(service) => find_in(service),
        None => view.groups(INSTANCES, "").find_map(find_in),
    }
}
