//! An application's history in git, and the pins that roll it back.

use std::{sync::Arc, time::SystemTime};

use weft_proto::{
    Error, ErrorKind,
    config::{Commit, Pin},
};
use weft_store::{Key, Transaction};

use super::{Git, Revision, failed, mirror::Logged};
use crate::{
    access::Rights,
    query::SHARED,
    records::{PINS, Record},
};

const MAX_PINS: usize = 10_000;
/// How far a rollback looks for the last change.
const LOOK_BACK: usize = 1000;

fn key(application: &str, branch: &str) -> Key {
    Key::new(PINS, format!("{application}:{branch}"))
}

impl Git {
    /// The label's revision, or the pin that replaces it. A `proposed` pin counts as if it were stored.
    pub(super) async fn served(
        &self,
        applications: &[String],
        label: &str,
        proposed: Option<&Pin>,
    ) -> Result<Revision, Error> {
        let revision = self.resolve(label).await?;
        let pinned = |name: &str| match proposed {
            Some(pin) if pin.application == name && pin.label == revision.label => Some(pin.clone()),
            _ => self.records.ledger.read().get(&key(name, &revision.label))?.pin.clone(),
        };
        let pin = applications.iter().rev().map(String::as_str).chain([SHARED]).find_map(pinned);
        let Some(Pin { commit, .. }) = pin.filter(|_| revision.is_branch) else { return Ok(revision) };
        if self.commit(&commit).await?.is_none() {
            self.wake();
            return Err(ErrorKind::SourceFailed
                .because(format!("the pinned commit {commit} is not in the git repository")));
        }
        Ok(Revision { commit, ..revision })
    }

    /// The application's commits among the `count` after `skip`, and whether more may follow.
    pub(crate) async fn history(
        &self,
        of: &Rights<'_>,
        label: &str,
        skip: usize,
        count: usize,
    ) -> Result<(Vec<Commit>, bool), Error> {
        let (own, has_more) = self.log(of, &self.resolve(label).await?.commit, skip, count).await?;
        Ok((own.into_iter().map(|logged| logged.commit).collect(), has_more))
    }

    /// The pin that a rollback asks for, not stored yet.
    pub(crate) async fn propose_pin(
        self: &Arc<Self>,
        of: &Rights<'_>,
        label: &str,
        target: &str,
        author: &str,
    ) -> Result<Pin, Error> {
        let application = of.service.to_owned();
        let branch = self.resolve(label).await?;
        if !branch.is_branch {
            return Err(ErrorKind::BadRequest
                .because(format!("label: only a branch can be pinned, and {} is none", branch.label)));
        }
        let commit = if target.is_empty() {
            let served = self.served(std::slice::from_ref(&application), label, None).await?;
            let last_change = self.log(of, &served.commit, 0, LOOK_BACK).await?.0.into_iter().next();
            let none = || ErrorKind::NotFound.because(format!("git has no earlier config of {application}"));
            last_change.and_then(|logged| logged.parent).ok_or_else(none)?
        } else {
            self.resolve(target).await?.commit
        };
        let tree = self.snapshot(&commit).await?.tree.clone();
        if application != SHARED
            && !tree.files().any(|file| file.format.is_some() && of.owns(&file.path, &self.search))
        {
            return Err(ErrorKind::NotFound
                .because(format!("{application} has no config file of its own at {commit:.12}")));
        }
        Ok(Pin {
            application,
            label: branch.label,
            commit,
            author: author.into(),
            create_time: Some(SystemTime::now().into()),
        })
    }

    pub(crate) async fn pin(&self, pin: Pin) -> Result<Pin, Error> {
        let key = key(&pin.application, &pin.label);
        let record = Record { pin: Some(pin.clone()), ..Record::default() };
        let put = |transaction: &mut Transaction<'_, Record>| {
            let has_room = transaction.count(PINS) < MAX_PINS || transaction.get(&key).is_some();
            has_room.then(|| transaction.put(key, record))
        };
        self.records
            .ledger
            .write(put)
            .await?
            .ok_or_else(|| ErrorKind::OutOfCapacity.because("there are 10,000 pins"))?;
        tracing::info!(
            application = pin.application,
            commit = pin.commit,
            by = pin.author,
            "pinned a commit"
        );
        Ok(pin)
    }

    pub(crate) async fn unpin(&self, application: &str, label: &str, author: &str) -> Result<(), Error> {
        // A named branch may be gone by now.
        let branch = if label.is_empty() { self.resolve(label).await?.label } else { label.to_owned() };
        let key = key(application, &branch);
        if !self.records.ledger.write(|transaction| transaction.delete(key)).await? {
            return Err(ErrorKind::NotFound.because(format!("{application} has no pin on {branch}")));
        }
        tracing::info!(application, by = author, "removed a pin");
        Ok(())
    }

    async fn log(
        &self,
        of: &Rights<'_>,
        commit: &str,
        skip: usize,
        count: usize,
    ) -> Result<(Vec<Logged>, bool), Error> {
        // A pin for all applications undoes any change.
        let is_all = of.service == SHARED;
        let names =
            [of.service, SHARED].into_iter().chain(of.owners.settings.shared.iter()).filter(|_| !is_all);
        let pathspecs =
            names.flat_map(|name| [".*", "-*", "/**"].map(|end| format!(":(glob,icase)**/{name}{end}")));
        let _permit = self.commands.acquire().await;
        let mut all =
            self.mirror.log(commit, &Vec::from_iter(pathspecs), skip, count).await.map_err(failed)?;
        let has_more = all.len() == count;
        all.retain(|logged| is_all || logged.paths.iter().any(|path| of.may_look_up(path, &self.search)));
        Ok((all, has_more))
    }
}
