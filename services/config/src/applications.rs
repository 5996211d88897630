//! Tells from the names of files which applications there are.

use std::collections::{BTreeMap, BTreeSet};

use weft_proto::config::Application;

use crate::{
    query::SHARED,
    source::{Layer, Source},
    tree::Parts,
};

/// By name.
pub(crate) fn list(layers: &[Layer]) -> Vec<Application> {
    let files = layers.iter().flat_map(|layer| {
        let configs = layer.tree.files().filter(|file| file.format.is_some());
        configs.map(|file| (Parts::of(&file.path).stem.to_lowercase(), layer.source, &file.path))
    });
    let files: Vec<_> = files.collect();
    let stems: BTreeSet<_> = files.iter().map(|(stem, ..)| &**stem).chain([SHARED]).collect();
    let mut applications = BTreeMap::<&str, Application>::new();
    for (stem, source, path) in &files {
        let split = stem.match_indices('-').map(|(at, _)| (&stem[..at], Some(&stem[at + 1..])));
        let (name, profile) =
            split.into_iter().find(|(name, _)| stems.contains(name)).unwrap_or((stem, None));
        let application = applications.entry(name).or_default();
        application.profiles.extend(profile.map(str::to_owned));
        application.sources.push(source.name().to_owned());
        application.documents.extend(matches!(source, Source::Published).then(|| path.to_string()));
    }
    let finish = |(name, mut application): (&str, Application)| {
        for list in [&mut application.profiles, &mut application.sources] {
            list.sort_unstable();
            list.dedup();
        }
        Application { name: name.to_owned(), ..application }
    };
    applications.into_iter().map(finish).collect()
}
