//! The way of a read: check, look up each source, choose documents, merge, decrypt, and cache.

use std::sync::Arc;

use weft_keys::Cipher;
use weft_proto::{
    Error,
    config::{BrokenFile, Pin, SourceStatus},
};

use crate::{
    access::{Owners, Rights},
    cache::Cache,
    changes::Changes,
    query::{Asked, Query},
    reply::{self, Read, Reply, Shape},
    secrets::Secrets,
    select::{Chosen, select},
    source::{Directory, Git, Layer, Published},
};

/// Differs whenever any reply could.
pub(crate) type Stamp = [u64; 3];

pub(crate) struct Catalog {
    pub(crate) directory: Option<Arc<Directory>>,
    pub(crate) git: Option<Arc<Git>>,
    pub(crate) published: Published,
    pub(crate) owners: Owners,
    pub(crate) secrets: Secrets,
    pub(crate) changes: Changes,
    pub(crate) cache: Cache,
}

/// What a query comes to.
pub(crate) struct Choice {
    pub(crate) query: Query,
    /// In rising precedence.
    pub(crate) documents: Vec<Chosen>,
    /// For each label, between commas.
    pub(crate) commit: String,
}

impl Catalog {
    pub(crate) fn stamp(&self) -> Stamp {
        [self.changes.count(), self.owners.records.ledger.read().revision, self.owners.with_tokens.revision()]
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.owners.records.ledger.is_stale()
    }

    pub(crate) async fn read(&self, read: &Read) -> Result<Arc<Reply>, Error> {
        let stamp = self.stamp();
        if let Some(reply) = self.cache.get(stamp, read) {
            return Ok(reply);
        }
        // Boxed, so that the usual way above has a small future.
        let reply = Arc::new(match &read.shape {
            Shape::File(path) => Box::pin(self.plain_file(read, path)).await?,
            _ => reply::make(read, &Box::pin(self.choose(&read.asked)).await?, self.cipher(read).as_deref())?,
        });
        self.cache.put(stamp, read, &reply);
        Ok(reply)
    }

    pub(crate) async fn choose(&self, asked: &Asked) -> Result<Choice, Error> {
        let (query, layers, commit) = self.layers(asked, None).await?;
        self.choose_in(asked, query, &layers, commit)
    }

    pub(crate) fn choose_in(
        &self,
        asked: &Asked,
        query: Query,
        layers: &[Layer],
        commit: String,
    ) -> Result<Choice, Error> {
        let mut documents = Vec::new();
        for layer in layers {
            documents.extend(select(layer, &query, self.rights(asked).as_ref())?);
        }
        Ok(Choice { query, documents, commit })
    }

    pub(crate) fn cipher(&self, read: &Read) -> Option<Arc<Cipher>> {
        (self.owners.settings.decrypt && !read.keep_encrypted).then(|| self.secrets.cipher())
    }

    pub(crate) fn rights<'a>(&'a self, asked: &'a Asked) -> Option<Rights<'a>> {
        asked.reader.as_ref().map(|service| Rights { owners: &self.owners, service })
    }

    /// How git and the directory are doing.
    pub(crate) fn reports(&self) -> impl Iterator<Item = (SourceStatus, Vec<BrokenFile>)> {
        let git = self.git.iter().map(|git| git.report.get());
        git.chain(self.directory.iter().map(|directory| directory.report.get()))
    }

    /// The sources in rising precedence, and git's commits.
    pub(crate) async fn layers(
        &self,
        asked: &Asked,
        proposed: Option<&Pin>,
    ) -> Result<(Query, Vec<Layer>, String), Error> {
        let query = asked.check()?;
        if let Some(rights) = self.rights(asked) {
            rights.check(&query)?;
        }
        let last_label = || query.labels.last().cloned().unwrap_or_default();
        let mut layers =
            Vec::from_iter(self.directory.as_ref().map(|directory| directory.layer(last_label())));
        let mut commits = Vec::new();
        if let Some(git) = &self.git {
            for label in &query.labels {
                let (layer, commit) = git.layer(&query.applications, label, proposed).await?;
                layers.push(layer);
                commits.push(commit);
            }
        }
        layers.push(self.published.layer());
        Ok((query, layers, commits.join(",")))
    }
}
