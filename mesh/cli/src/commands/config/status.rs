//! What an operator sees of the config service.

use std::collections::BTreeSet;

use anyhow::ensure;
use weft_proto::config::*;

use super::Session;
use crate::{
    commands::PAGE_SIZE,
    output::{array, is_json, json_of, list, print, section, table, time},
};

impl Session<'_> {
    async fn list_watchers(&mut self, application: String) -> anyhow::Result<Vec<Watcher>> {
        let pages = self.remote.pages(async |page_token| {
            let request =
                ListWatchersRequest { application: application.clone(), page_size: PAGE_SIZE, page_token };
            Ok(self.client.list_watchers(request).await?.map(|page| (page.watchers, page.next_page_token)))
        });
        pages.await
    }

    pub(super) async fn watchers(&mut self, application: String) -> anyhow::Result<()> {
        let row = |watcher: Watcher| {
            let Watcher {
                application,
                profiles,
                label,
                instance,
                address,
                version,
                latest_version,
                problem,
                ..
            } = watcher;
            let state = match (&*problem, version == latest_version) {
                ("", true) => "current".to_owned(),
                ("", false) => format!("behind {latest_version}"),
                _ => problem,
            };
            let since = watcher.update_time.map(time).unwrap_or_default();
            [application, profiles.join(","), label, instance, address, version, since, state]
        };
        let header = ["APPLICATION", "PROFILES", "LABEL", "INSTANCE", "ADDRESS", "VERSION", "SINCE", "STATE"];
        list(header, self.list_watchers(application).await?, row);
        Ok(())
    }

    pub(super) async fn status(&mut self) -> anyhow::Result<()> {
        let status = self.remote.ask(self.client.get_status(GetStatusRequest {})).await?;
        let mut held_back = self.list_watchers(String::new()).await?;
        held_back.retain(|watcher| !watcher.problem.is_empty());
        let is_well = status.broken_files.is_empty()
            && held_back.is_empty()
            && status.sources.iter().all(|source| source.problem.is_empty());
        if is_json() {
            let mut json = json_of(&status);
            json["heldBack"] = array(&held_back);
            print(json);
        } else {
            show_status(status, held_back);
        }
        ensure!(is_well, "not everything can be read");
        Ok(())
    }
}

fn show_status(
    GetStatusResponse { sources, broken_files, pins }: GetStatusResponse,
    held_back: Vec<Watcher>,
) {
    let held_back: BTreeSet<_> = held_back
        .into_iter()
        .map(|it| [it.application, it.profiles.join(","), it.label, it.problem])
        .collect();
    let row = |source: SourceStatus| {
        let checked = source.check_time.map(time).unwrap_or_default();
        [
            source.name,
            source.location,
            source.revision,
            source.file_count.to_string(),
            checked,
            source.problem,
        ]
    };
    table(["SOURCE", "LOCATION", "REVISION", "FILES", "CHECKED", "PROBLEM"], sources.into_iter().map(row));
    let row = |BrokenFile { source, file, line, cause, serves_last_good }| {
        let place = if line == 0 { format!("{source}:{file}") } else { format!("{source}:{file}:{line}") };
        [place, if serves_last_good { "its last good version" } else { "an error" }.to_owned(), cause]
    };
    section(["BROKEN FILE", "SERVED", "CAUSE"], broken_files.into_iter().map(row));
    section(["HELD BACK", "PROFILES", "LABEL", "CAUSE"], held_back);
    let row = |pin: Pin| {
        [pin.application, pin.label, pin.commit, pin.create_time.map(time).unwrap_or_default(), pin.author]
    };
    section(["PINNED", "BRANCH", "COMMIT", "SINCE", "BY"], pins.into_iter().map(row));
}
