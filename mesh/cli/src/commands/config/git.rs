//! The commands on an application's history in git.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use weft_proto::config::*;

use super::{Session, Target};
use crate::{
    commands::PAGE_SIZE,
    output::{content, list, say, shown, time},
};

impl Session<'_> {
    pub(super) async fn commits(&mut self, Target { name, label }: Target) -> anyhow::Result<()> {
        let pages = self.remote.pages(async |page_token| {
            let request = ListCommitsRequest {
                application: name.clone(),
                label: label.clone(),
                page_size: PAGE_SIZE,
                page_token,
            };
            Ok(self.client.list_commits(request).await?.map(|page| (page.commits, page.next_page_token)))
        });
        let row = |commit: Commit| {
            [
                format!("{:.12}", commit.id),
                commit.create_time.map(time).unwrap_or_default(),
                commit.author,
                commit.subject,
            ]
        };
        list(["COMMIT", "CREATED", "BY", "SUBJECT"], pages.await?, row);
        Ok(())
    }

    /// Compares what the application would get, with its secrets encrypted.
    pub(super) async fn diff_commits(
        &mut self,
        Target { name, label }: Target,
        profiles: Vec<String>,
        from: Option<String>,
        to: Option<String>,
    ) -> anyhow::Result<()> {
        let label = to.unwrap_or(label);
        let request = ListCommitsRequest {
            application: name.clone(),
            label,
            page_size: PAGE_SIZE,
            ..Default::default()
        };
        let mut commits = self
            .remote
            .ask(self.client.list_commits(request))
            .await?
            .commits
            .into_iter()
            .map(|commit| commit.id);
        let to = commits.next().with_context(|| format!("no commit has config for {name}"))?;
        let from = from.or(commits.next()).with_context(|| format!("git has no earlier config of {name}"))?;
        let mut read = async |label: &String| -> anyhow::Result<BTreeMap<String, String>> {
            let (application, profiles, label) = (name.clone(), profiles.clone(), label.clone());
            let request = GetConfigRequest {
                application,
                profiles,
                label,
                keep_encrypted: true,
                keep_placeholders: true,
                ..Default::default()
            };
            Ok(self.remote.ask(self.client.get_config(request)).await?.properties)
        };
        let (old, new) = (read(&from).await?, read(&to).await?);
        let mut diff = format!("--- {name}@{from:.12}\n+++ {name}@{to:.12}\n");
        for key in BTreeSet::from_iter(old.keys().chain(new.keys()))
            .into_iter()
            .filter(|key| old.get(*key) != new.get(*key))
        {
            for (sign, side) in [('-', &old), ('+', &new)] {
                diff.extend(side.get(key).map(|value| format!("{sign}{}={}\n", shown(key), shown(value))));
            }
        }
        content("diff", &diff);
        Ok(())
    }

    pub(super) async fn pin(
        &mut self,
        Target { name, label }: Target,
        to: Option<String>,
    ) -> anyhow::Result<()> {
        let request = PinCommitRequest { application: name, label, commit: to.unwrap_or_default() };
        let Pin { application, label, commit, .. } =
            self.remote.ask(self.client.pin_commit(request)).await?.pin.unwrap_or_default();
        say(format_args!(
            "{application} is served {commit:.12} in place of {label}, until `weft config unpin {application}`."
        ));
        Ok(())
    }

    pub(super) async fn unpin(&mut self, application: String, label: String) -> anyhow::Result<()> {
        self.remote.ask(self.client.unpin(UnpinRequest { application: application.clone(), label })).await?;
        say(format_args!("{application} follows its branch again."));
        Ok(())
    }
}
