//! Chooses an application's documents in one source, in Spring Boot's order.

use std::sync::Arc;

use foldhash::HashSet;
use weft_client::config::{Value, Values};
use weft_proto::{Error, ErrorKind};

use crate::{
    access::Rights,
    format::{Directives, Document, Format, Property},
    query::{DEFAULT_PROFILE, Query, SHARED},
    search::{Folder, normalize},
    source::Layer,
    tree::{File, Parts},
};

const MAX_PROFILES: usize = 64;
const MAX_IMPORTS: usize = 64;
/// In all the documents of one read.
const MAX_VALUES: usize = 500_000;

/// A document that counts.
#[derive(Clone)]
pub(crate) struct Chosen {
    pub(crate) source: &'static str,
    pub(crate) file: Arc<File>,
    pub(crate) index: usize,
}

impl Chosen {
    pub(crate) fn properties(&self) -> &[Property] {
        self.document().map_or(&[], |document| &document.properties)
    }

    fn document(&self) -> Option<&Document> {
        self.file.documents.as_ref()?.get(self.index)
    }
}

impl PartialEq for Chosen {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && self.index == other.index
    }
}

/// Where to look for a file and its profiles' variants.
#[derive(Clone, PartialEq)]
struct Place {
    folder: Folder,
    stem: String,
    /// An import can name one.
    format: Option<Format>,
}

struct Selection<'a> {
    layer: &'a Layer,
    names: &'a [String],
    rights: Option<&'a Rights<'a>>,
    profiles: Option<&'a [String]>,
    chosen: Vec<Chosen>,
    seen: HashSet<*const File>,
    imported: Vec<Vec<Place>>,
    /// Broken files whose last good state is that they were not there.
    left_out: Vec<Arc<File>>,
    imports: usize,
    values: usize,
}

/// The documents in rising precedence.
pub(crate) fn select(
    layer: &Layer,
    query: &Query,
    rights: Option<&Rights<'_>>,
) -> Result<Vec<Chosen>, Error> {
    let own = query.applications.iter().filter(|name| *name != SHARED).cloned();
    let names: Vec<_> = [SHARED.to_owned()].into_iter().chain(own).collect();
    let folders = layer.search.folders(&query.applications, &query.profiles, &layer.label);
    let places: Vec<_> = folders.iter().flat_map(|folder| places_in(folder, &names)).collect();
    let start = |profiles| Selection {
        layer,
        names: &names,
        rights,
        profiles,
        chosen: Vec::new(),
        seen: HashSet::default(),
        imported: Vec::new(),
        left_out: Vec::new(),
        imports: 0,
        values: 0,
    };

    let mut unconditional = start(None);
    unconditional.add(&places, "")?;
    let profiles = active_profiles(&query.profiles, &unconditional.chosen)?;

    let mut selection = start(Some(&profiles));
    selection.add(&places, "")?;
    // The variants of imported files come last, and can import more.
    let mut groups = vec![places];
    while !groups.is_empty() {
        for places in groups {
            profiles.iter().try_for_each(|profile| selection.add(&places, &format!("-{profile}")))?;
        }
        groups = std::mem::take(&mut selection.imported);
    }
    names[1..].iter().try_for_each(|name| selection.check_has_config(name))?;
    Ok(selection.chosen)
}

fn places_in(folder: &Folder, names: &[String]) -> Vec<Place> {
    let place = |name: &String| {
        let (below, stem) = name.rsplit_once('/').unwrap_or(("", name));
        Some(Place { folder: folder.join(below)?, stem: stem.to_owned(), format: None })
    };
    names.iter().filter_map(place).collect()
}

/// The profiles asked for, then the included ones, each followed by the members of its group.
fn active_profiles(asked: &[String], chosen: &[Chosen]) -> Result<Vec<String>, Error> {
    // Spring's client asks for `default` first, works the profiles out itself, and asks again.
    if asked.iter().any(|profile| profile == DEFAULT_PROFILE) {
        return Ok(asked.to_vec());
    }
    let directives: Vec<&Directives> =
        chosen.iter().rev().filter_map(|chosen| chosen.document()?.directives.as_deref()).collect();
    let included = directives.iter().flat_map(|directives| &directives.includes);
    let (mut waiting, mut active): (Vec<_>, Vec<String>) =
        (asked.iter().chain(included).rev().collect(), Vec::new());
    while let Some(profile) = waiting.pop() {
        if active.contains(profile) {
            continue;
        }
        if active.len() == MAX_PROFILES {
            return Err(
                ErrorKind::ConfigBroken.because(format!("more than {MAX_PROFILES} profiles are active"))
            );
        }
        active.push(profile.clone());
        // Only the strongest document that has the group counts.
        let mut groups = directives.iter().map(|directives| {
            let members = directives.groups.iter().filter(|(group, _)| group == profile);
            Vec::from_iter(members.map(|(_, member)| member))
        });
        waiting.extend(groups.find(|members| !members.is_empty()).unwrap_or_default().into_iter().rev());
    }
    Ok(active)
}

impl Selection<'_> {
    fn add(&mut self, places: &[Place], suffix: &str) -> Result<(), Error> {
        let layer = self.layer;
        // A pattern stands for several folders, and each has all its names before the next has any.
        for same_folder in places.chunk_by(|a, b| a.folder == b.folder) {
            let mut found = Vec::new();
            for place in same_folder {
                let mut files = layer.tree.find(&place.folder, &format!("{}{suffix}", place.stem));
                files.retain(|(_, file)| {
                    file.format.is_some() && (place.format.is_none() || place.format == file.format)
                });
                files.retain(|(_, file)| self.may_read(file));
                if let Some([(_, a), (_, b)]) =
                    files.array_windows().find(|[a, b]| a.0 == b.0 && a.1.format == b.1.format)
                {
                    let cause = format!("{} and {} differ only in letter case: remove one", a.path, b.path);
                    return Err(ErrorKind::ConfigBroken.because(cause));
                }
                found.extend(files);
            }
            found.sort_by_key(|(folder, _)| *folder);
            found.into_iter().try_for_each(|(_, file)| self.add_file(file))?;
        }
        Ok(())
    }

    /// A broken `orders-db.yml` can be left out of `orders`, but not if it is all that `orders-db` has.
    fn check_has_config(&self, name: &str) -> Result<(), Error> {
        let stem = |file: &File| Parts::of(&file.path).stem.to_lowercase();
        match self.left_out.iter().find(|file| stem(file) == name).map(|file| (file, &file.fault)) {
            Some((file, Some(fault))) if self.chosen.iter().all(|chosen| stem(&chosen.file) != name) => {
                Err(ErrorKind::ConfigBroken.because(fault.describe(&file.path)))
            }
            _ => Ok(()),
        }
    }

    fn may_read(&self, file: &File) -> bool {
        self.rights.is_none_or(|rights| rights.may_look_up(&file.path, &self.layer.search))
    }

    fn add_file(&mut self, file: &Arc<File>) -> Result<(), Error> {
        if !self.seen.insert(Arc::as_ptr(file)) {
            return Ok(());
        }
        if let (None, Some(fault)) = (&file.documents, &file.fault) {
            return Err(ErrorKind::ConfigBroken.because(fault.describe(&file.path)));
        }
        if file.is_left_out() {
            self.left_out.push(file.clone());
        }
        for (index, document) in file.documents.iter().flatten().enumerate() {
            let directives = document.directives.as_deref();
            if directives.is_some_and(|directives| !directives.is_active(self.profiles)) {
                continue;
            }
            self.values += document.properties.len();
            if self.values > MAX_VALUES {
                return Err(
                    ErrorKind::ConfigBroken.because("the application's files have more than 500,000 values")
                );
            }
            self.chosen.push(Chosen { source: self.layer.source.name(), file: file.clone(), index });
            directives
                .iter()
                .flat_map(|directives| &directives.imports)
                .try_for_each(|import| self.import(file, import))?;
        }
        Ok(())
    }

    /// What is missing, or outside the source, is left for the application to import itself.
    fn import(&mut self, from: &File, location: &str) -> Result<(), Error> {
        let known = self.chosen.iter().flat_map(Chosen::properties).filter(|_| location.contains("${"));
        let known = Values(
            known.map(|property| (&*property.key, Value::new(&property.text, property.kind))).collect(),
        );
        let location = known.fill(location)?;
        let is_relative = !location.contains(':') && !location.starts_with('/');
        let Some(path) = normalize(Parts::of(&from.path).folder, &location).filter(|_| is_relative) else {
            return Ok(());
        };
        let Parts { folder, stem, .. } = Parts::of(&path);
        let places = match Format::of(&path) {
            _ if location.ends_with('/') => places_in(&Folder::exactly(&path), self.names),
            None => return Ok(()),
            format => vec![Place { folder: Folder::exactly(folder), stem: stem.to_lowercase(), format }],
        };
        if self.imported.contains(&places) {
            return Ok(());
        }
        self.imports += 1;
        if self.imports > MAX_IMPORTS {
            return Err(
                ErrorKind::ConfigBroken.because(format!("{}: more than {MAX_IMPORTS} imports", from.path))
            );
        }
        self.imported.push(places.clone());
        self.add(&places, "")
    }
}
