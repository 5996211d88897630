//! Refuses a document or a pin that would break reads, before it is stored.

use std::{collections::BTreeSet, sync::Arc};

use weft_client::config::Value;
use weft_keys::{Cipher, KeyError};
use weft_proto::{
    Error, ErrorKind,
    config::{Pin, Watcher},
};

use crate::{
    access::Rights,
    catalog::{Catalog, Choice},
    format::{Document, Fault, Property},
    merge::Merged,
    query::{Asked, DEFAULT_PROFILE, SHARED},
    select::Chosen,
    source::Source,
    tree::{File, Parts, is_under},
};

impl Catalog {
    pub(crate) fn vet_document(&self, file: &Arc<File>) -> Result<(), Error> {
        let refuse = |fault: Fault| ErrorKind::BadRequest.because(fault.describe(&file.path));
        check_placeholders(file).map_err(|error| refuse(Fault::of_file(error.message)))?;
        let Some(cipher) = self.servers_cipher() else { return Ok(()) };
        for property in file.documents.iter().flatten().flat_map(|document| &document.properties) {
            check_secret(property, &cipher, |application| self.can_own(application, file))
                .map_err(|cause| refuse(Fault::at(property.line, cause)))?;
        }
        Ok(())
    }

    /// Tries the default profile, and each watched config that the pin would reach.
    pub(crate) async fn vet_pin(&self, pin: &Pin, watchers: Vec<Watcher>) -> Result<(), Error> {
        let is_reached = |watcher: &Watcher| {
            pin.application == SHARED
                || watcher.application.replace("(_)", "/").split(',').any(|own| own.trim() == pin.application)
        };
        let watched = watchers.into_iter().filter(is_reached);
        let mut reads: BTreeSet<_> =
            watched.map(|watcher| (watcher.application, watcher.profiles.join(","), watcher.label)).collect();
        reads.insert((pin.application.clone(), DEFAULT_PROFILE.to_owned(), pin.label.clone()));
        let cipher = self.servers_cipher();
        for (application, profiles, label) in reads {
            let asked = Asked { application, profiles, label, reader: None };
            // What fails here, such as a watch of a deleted branch, is not this pin's doing.
            let Ok((query, layers, commits)) = self.layers(&asked, Some(pin)).await else { continue };
            if !commits.contains(&pin.commit) {
                continue;
            }
            let read = format!("{} with the profiles {}", asked.application, query.profiles.join(","));
            let choice = self.choose_in(&asked, query, &layers, commits);
            choice.and_then(|choice| check_choice(&choice, cipher.as_deref())).map_err(|error| {
                error.kind.because(format!("{read} cannot be read at {:.12}: {}", pin.commit, error.message))
            })?;
        }
        Ok(())
    }

    fn servers_cipher(&self) -> Option<Arc<Cipher>> {
        self.owners.settings.decrypt.then(|| self.secrets.fresh_cipher())
    }

    /// By its name, or since one of the application's documents imports it.
    fn can_own(&self, application: &str, file: &File) -> bool {
        let (rights, layer) = (Rights { owners: &self.owners, service: application }, self.published.layer());
        let is_imported = || {
            let own = layer.tree.files().filter(|own| rights.owns(&own.path, &layer.search));
            own.flat_map(|own| own.documents.iter().flatten())
                .filter_map(|document| document.directives.as_deref())
                .flat_map(|directives| &directives.imports)
                .any(|import| is_under(Parts::of(&file.path).stem, &Parts::of(import).stem.to_lowercase()))
        };
        rights.owns(&file.path, &layer.search) || is_imported()
    }
}

/// Two profiles' documents may never be active together, so each is tried with only the unconditional ones.
fn check_placeholders(file: &Arc<File>) -> Result<(), Error> {
    let documents = file.documents.as_deref().unwrap_or_default();
    let always_counts =
        |document: &Document| document.directives.as_ref().is_none_or(|it| it.is_active(None));
    let has_placeholders = |document: &Document| document.properties.iter().any(|it| it.text.contains("${"));
    let conditional = (0..documents.len())
        .filter(|&index| !always_counts(&documents[index]) && has_placeholders(&documents[index]));
    [None].into_iter().chain(conditional.map(Some)).try_for_each(|active| {
        let chosen: Vec<_> = (0..documents.len())
            .filter(|&index| Some(index) == active || always_counts(&documents[index]))
            .map(|index| Chosen { source: Source::Published.name(), file: file.clone(), index })
            .collect();
        Merged::of(&chosen).values().resolve()
    })
}

fn check_choice(choice: &Choice, cipher: Option<&Cipher>) -> Result<(), Error> {
    let merged = Merged::of(&choice.documents);
    if let Some(cipher) = cipher {
        let is_reader = |application: &str| choice.query.applications.iter().any(|own| own == application);
        for (_, property) in &merged.0 {
            check_secret(property, cipher, is_reader)
                .map_err(|cause| ErrorKind::CannotDecrypt.because(cause))?;
        }
    }
    merged.values().resolve()
}

/// A value that the server has no key for passes, since a client may hold that key.
fn check_secret(property: &Property, cipher: &Cipher, may_read: impl Fn(&str) -> bool) -> Result<(), String> {
    if !Value::new(&property.text, property.kind).is_sealed() {
        return Ok(());
    }
    let cause = match cipher.decrypt(&property.text).map(|decrypted| decrypted.application) {
        Ok(Some(owner)) if owner != SHARED && !may_read(&owner) => KeyError::OtherApplication(owner),
        Err(retired @ KeyError::Retired(_)) => retired,
        _ => return Ok(()),
    };
    Err(format!("cannot decrypt {}: {cause}", property.key))
}
