//! Which files a service may read.
//!
//! A name does not say whether `orders-db.yml` is a profile of `orders` or an application of its own.
//! So it belongs to the longest known application that it starts with.

use std::{sync::Arc, time::Duration};

use tokio::time;
use weft_proto::{Error, ErrorKind, ServiceName, admin::TokenKind};
use weft_server::control::{Caller, KnownServices};

use crate::{
    GATEWAY_APPLICATION, Settings,
    changes::Changes,
    format::Format,
    query::{Asked, Query, SHARED},
    records::Records,
    search::SearchPaths,
    tree::{Parts, Tree, is_under},
};

const TOKEN_POLL: Duration = Duration::from_millis(500);

/// The applications that the mesh knows of.
pub(crate) struct Owners {
    pub(crate) settings: Arc<Settings>,
    pub(crate) with_tokens: Arc<dyn KnownServices>,
    pub(crate) records: Arc<Records>,
}

#[derive(PartialEq)]
enum Owner {
    Reader,
    Everybody,
    Another,
    Unknown,
}

/// One service's rights.
pub(crate) struct Rights<'a> {
    pub(crate) owners: &'a Owners,
    pub(crate) service: &'a str,
}

/// The application whose config the caller has a right to. An admin has none, and reads all.
pub(crate) fn own_application(caller: &Caller) -> Option<ServiceName> {
    let identity = caller.identity.as_ref()?;
    match identity.kind {
        TokenKind::Gateway => GATEWAY_APPLICATION.parse().ok(),
        _ => identity.service.clone(),
    }
}

impl Asked {
    pub(crate) fn by(caller: &Caller, application: String, profiles: String, label: String) -> Self {
        Self { application, profiles, label, reader: own_application(caller) }
    }
}

impl Owners {
    /// A read sees a new token at once. An open watch must be woken.
    pub(crate) async fn follow_tokens(&self, changes: &Changes) {
        let mut seen = self.with_tokens.revision();
        loop {
            time::sleep(TOKEN_POLL).await;
            if std::mem::replace(&mut seen, self.with_tokens.revision()) != seen {
                changes.announce();
            }
        }
    }

    fn is_shared(&self, name: &str) -> bool {
        name == SHARED || self.settings.shared.contains(name)
    }

    fn is_application(&self, name: &str) -> bool {
        if self.settings.applications.contains(name) || name == GATEWAY_APPLICATION {
            return true;
        }
        let is_profile =
            name.match_indices('-').any(|(at, _)| self.settings.profiles.contains(&name[at + 1..]));
        !is_profile && (self.with_tokens.contains(name) || self.records.was_registered(name))
    }
}

impl Rights<'_> {
    pub(crate) fn check(&self, query: &Query) -> Result<(), Error> {
        match query.applications.iter().find(|name| *name != self.service && !self.owners.is_shared(name)) {
            Some(other) => Err(ErrorKind::Forbidden
                .because(format!("the token reads the config of {}, not of {other}", self.service))),
            None => Ok(()),
        }
    }

    /// For a file that the application's name and profiles lead to.
    pub(crate) fn may_look_up(&self, path: &str, search: &SearchPaths) -> bool {
        names(&path.to_lowercase(), search).all(|name| self.owner(name) != Owner::Another)
    }

    /// For a file that is asked for by its path, of which `asked` is the part below a searched folder.
    /// Here a name that any config file starts with counts as an application, known or not.
    pub(crate) fn may_open(&self, path: &str, asked: &str, search: &SearchPaths, trees: &[&Tree]) -> bool {
        let owner = |name: &str| {
            let word = name.split(['-', '.']).next().unwrap_or(name);
            match self.owner(name) {
                Owner::Unknown if trees.iter().any(|tree| tree.has_config_under(word)) => Owner::Another,
                owner => owner,
            }
        };
        let (path, asked) = (path.to_lowercase(), asked.to_lowercase());
        let Parts { folder, stem, .. } = Parts::of(&path);
        let folders: Vec<_> = segments(folder).filter(|name| !search.names(name)).map(owner).collect();
        let is_open = |owner: &Owner| matches!(owner, Owner::Reader | Owner::Everybody);
        if folders.contains(&Owner::Another) || self.owner(stem) == Owner::Another {
            return false;
        }
        let is_own = folders.contains(&Owner::Reader) || self.owner(stem) == Owner::Reader;
        let mut written = segments(folder).filter(|name| !search.names(name)).chain(path.rsplit('/').next());
        if !is_own && written.any(|name| self.mentions_another(name, trees)) {
            return false;
        }
        // `orders.eu.yml` is no profile of `orders`, so it is an application.
        let word = stem.split('.').next().unwrap_or(stem);
        let is_named_apart = Format::of(&path).is_some()
            && (word == self.service || self.owners.is_shared(word))
            && word != stem;
        // A folder that nobody is known to own can still be somebody's.
        let by_name = owner(stem) == Owner::Reader || !asked.contains('/') && owner(stem) != Owner::Another;
        folders.iter().any(is_open) || by_name && !is_named_apart
    }

    /// Whether a config file is the application's own, by its name or by a folder's.
    pub(crate) fn owns(&self, path: &str, search: &SearchPaths) -> bool {
        let (team, service) = self.service.rsplit_once('/').unwrap_or(("", self.service));
        let (member, path) = (Rights { service, ..*self }, path.to_lowercase());
        Parts::of(&path).folder.contains(team)
            && member.may_look_up(&path, search)
            && names(&path, search).any(|name| is_under(name, service))
    }

    /// Whether another application stands anywhere in `name`, as in `keystore-billing.p12`.
    fn mentions_another(&self, name: &str, trees: &[&Tree]) -> bool {
        let starts_a_config = |words: &str| {
            !words.contains(['-', '.'])
                && !self.owners.settings.profiles.contains(words)
                && trees.iter().any(|tree| tree.has_config_under(words))
        };
        let is_gap = |c: char| !c.is_alphanumeric();
        let mut rest = name.trim_start_matches(is_gap);
        while !rest.is_empty() {
            // The longest name counts, so that `orders-db` does not mention `orders`.
            let mut ends = [rest.len()].into_iter().chain(rest.rmatch_indices(is_gap).map(|(at, _)| at));
            let known = ends.find_map(|end| {
                let words = &rest[..end];
                let owner = self.named(words).or_else(|| starts_a_config(words).then_some(Owner::Another));
                Some((owner?, end))
            });
            let end = match known {
                Some((Owner::Another, _)) => return true,
                Some((_, end)) => end,
                None => rest.find(is_gap).unwrap_or(rest.len()),
            };
            rest = rest[end..].trim_start_matches(is_gap);
        }
        false
    }

    fn named(&self, name: &str) -> Option<Owner> {
        match name {
            _ if name == self.service => Some(Owner::Reader),
            _ if self.owners.is_shared(name) => Some(Owner::Everybody),
            _ => self.owners.is_application(name).then_some(Owner::Another),
        }
    }

    fn owner(&self, name: &str) -> Owner {
        let ends = name.rmatch_indices(['-', '.']).map(|(at, _)| at);
        let owner =
            [name.len()].into_iter().chain(ends).map(|end| &name[..end]).find_map(|start| self.named(start));
        owner.unwrap_or(Owner::Unknown)
    }
}

fn segments(folder: &str) -> impl Iterator<Item = &str> {
    folder.split('/').filter(|name| !name.is_empty())
}

/// The parts of a path that can name an application.
fn names<'a>(path: &'a str, search: &'a SearchPaths) -> impl Iterator<Item = &'a str> {
    let Parts { folder, stem, .. } = Parts::of(path);
    segments(folder).filter(|name| !search.names(name)).chain([stem])
}
