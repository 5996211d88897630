//! What the watches have seen, and which services that has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{instances::Slice, offer::Offer, settings::ALL_NAMESPACES};

/// Each starts with a namespace. A slice has its Service's name before its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Service(String, String),
    Slice(String, String, String),
    Pod(String, String),
}

#[derive(PartialEq)]
pub(super) enum Object {
    /// `name` is the one that it asks for in the registry.
    Service {
        name: String,
        is_exposed: bool,
        created: i64,
    },
    Slice(Slice),
    Pod {
        version: String,
    },
}

pub(super) struct Event {
    pub(super) watch: usize,
    pub(super) step: Step,
}

pub(super) enum Step {
    ListBegins,
    Put((Place, Object)),
    Remove(Place),
    /// What the list did not have is gone.
    ListEnds,
    /// The watch tries again by itself.
    Fails,
}

/// The namespaces of which some watch has given no list yet. Part of one would look like instances that have gone.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Unlisted(BTreeSet<String>);

impl Unlisted {
    pub(super) fn contains(&self, namespace: &str) -> bool {
        self.0.contains(namespace) || self.0.contains(ALL_NAMESPACES)
    }
}

#[derive(Default)]
pub(super) struct Cluster {
    /// Each with the watch that it came by.
    objects: BTreeMap<Place, (usize, Object)>,
    /// By watch that is listing, what it had before and has not listed again.
    unconfirmed: HashMap<usize, BTreeSet<Place>>,
    /// Each watch with its namespace.
    never_listed: BTreeMap<usize, String>,
    /// The watches that have neither listed nor failed.
    awaited: BTreeSet<usize>,
    changed: BTreeSet<String>,
    changed_pods: BTreeMap<String, BTreeSet<String>>,
}

impl Cluster {
    /// Takes the namespace of each watch.
    pub(super) fn waiting_for(watches: Vec<String>) -> Self {
        let awaited = (0..watches.len()).collect();
        Self { awaited, never_listed: watches.into_iter().enumerate().collect(), ..Self::default() }
    }

    pub(super) fn unlisted(&self) -> Unlisted {
        Unlisted(self.never_listed.values().cloned().collect())
    }

    pub(super) fn apply(&mut self, Event { watch, step }: Event) {
        match step {
            Step::ListBegins => {
                let own = self.objects.iter().filter(|(_, (source, _))| *source == watch);
                self.unconfirmed.insert(watch, own.map(|(place, _)| place.clone()).collect());
            }
            Step::Put((place, object)) => {
                self.unconfirmed.entry(watch).or_default().remove(&place);
                if self.get(&place) != Some(&object) {
                    // Before and after, since a Service's label can change.
                    self.touch(&place);
                    self.objects.insert(place.clone(), (watch, object));
                    self.touch(&place);
                }
            }
            Step::Remove(place) => self.remove(&place),
            Step::ListEnds => {
                self.unconfirmed.remove(&watch).iter().flatten().for_each(|place| self.remove(place));
                self.never_listed.remove(&watch);
                self.awaited.remove(&watch);
            }
            Step::Fails => _ = self.awaited.remove(&watch),
        }
    }

    /// The services that have changed, once every watch has answered. Before that, a free name would go to
    /// the namespace that answers first, and not to the oldest Service.
    pub(super) fn take_changed(&mut self) -> Option<BTreeSet<String>> {
        if !self.awaited.is_empty() {
            return None;
        }
        for (namespace, pods) in std::mem::take(&mut self.changed_pods) {
            let slices =
                self.slices(&namespace, "").filter(|(_, slice)| slice.pods().any(|pod| pods.contains(pod)));
            let services = slices.map(|(service, _)| Place::Service(namespace.clone(), service.to_owned()));
            Vec::from_iter(services).iter().for_each(|place| self.touch(place));
        }
        Some(std::mem::take(&mut self.changed))
    }

    /// The names that Services ask for.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.objects.values().map_while(|(_, object)| match object {
            Object::Service { name, .. } => Some(name.clone()),
            _ => None,
        })
    }

    /// For each of these names, what the Services that ask for it have.
    pub(super) fn offers(
        &self,
        names: BTreeSet<String>,
    ) -> impl Iterator<Item = (String, Vec<Offer>)> + use<> {
        let mut offers = BTreeMap::from_iter(names.into_iter().map(|name| (name, Vec::new())));
        for (place, (_, object)) in &self.objects {
            let (Place::Service(namespace, service), Object::Service { name, is_exposed, created }) =
                (place, object)
            else {
                break;
            };
            let Some(offers) = offers.get_mut(name) else { continue };
            let version_of = |pod: &str| match self.get(&Place::Pod(namespace.clone(), pod.to_owned())) {
                Some(Object::Pod { version }) => version.clone(),
                _ => String::new(),
            };
            let slices = self.slices(namespace, service).take_while(|(own, _)| own == service);
            let instances =
                slices.flat_map(|(_, slice)| slice.instances(name, namespace, *is_exposed, &version_of));
            offers.push(Offer {
                namespace: namespace.clone(),
                created: *created,
                instances: instances.collect(),
            });
        }
        offers.into_iter()
    }

    fn get(&self, place: &Place) -> Option<&Object> {
        self.objects.get(place).map(|(_, object)| object)
    }

    /// A namespace's slices with their Services' names, from those of `first` on.
    fn slices<'a>(
        &'a self,
        namespace: &'a str,
        first: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Slice)> + use<'a> {
        let start = Place::Slice(namespace.to_owned(), first.to_owned(), String::new());
        self.objects.range(start..).map_while(move |entry| match entry {
            (Place::Slice(own, service, _), (_, Object::Slice(slice))) if own == namespace => {
                Some((&**service, slice))
            }
            _ => None,
        })
    }

    fn remove(&mut self, place: &Place) {
        self.touch(place);
        self.objects.remove(place);
    }

    fn touch(&mut self, place: &Place) {
        match place {
            Place::Service(namespace, service) | Place::Slice(namespace, service, _) => {
                if let Some(Object::Service { name, .. }) =
                    self.get(&Place::Service(namespace.clone(), service.clone()))
                {
                    self.changed.insert(name.clone());
                }
            }
            Place::Pod(namespace, pod) => {
                self.changed_pods.entry(namespace.clone()).or_default().insert(pod.clone());
            }
        }
    }
}
