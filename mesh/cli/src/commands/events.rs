//! `weft events`.

use clap::Args;
use weft_proto::admin::{monitor_service_client::MonitorServiceClient, *};

use super::Remote;
use crate::output::{list, time, words};

pub(super) const HEADER: [&str; 4] = ["TIME", "LEVEL", "PROCESS", "EVENT"];

#[derive(Args)]
pub(super) struct Events {
    /// Only those that hold this text
    search: Option<String>,
    /// Only warnings and errors
    #[arg(long)]
    warnings: bool,
    /// How many, from the latest back
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    count: u16,
}

impl Events {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut monitor = MonitorServiceClient::new(remote.connect()?.control());
        let level = if self.warnings { EventLevel::Warning } else { EventLevel::Info };
        let (search, mut left) = (self.search.unwrap_or_default(), i32::from(self.count));
        let events = remote.pages(async |page_token| {
            let request = ListEventsRequest {
                page_size: left,
                page_token,
                search: search.clone(),
                level: level.into(),
            };
            let page = monitor.list_events(request).await?;
            left -= page.get_ref().events.len() as i32;
            Ok(page.map(|page| (page.events, if left > 0 { page.next_page_token } else { String::new() })))
        });
        list(HEADER, events.await?, row);
        Ok(())
    }
}

pub(super) fn row(event: Event) -> [String; 4] {
    let (level, mut text) = (words(event.level().as_str_name(), "EVENT_LEVEL_"), event.message);
    if !event.cause.is_empty() {
        text += &format!(": {}", event.cause);
    }
    for (name, value) in event.fields.iter().filter(|(name, _)| !name.ends_with("_id")) {
        text += &format!(" {name}={value}");
    }
    if event.repeats > 0 {
        text += &format!(" (and {} more)", event.repeats);
    }
    [event.time.map(time).unwrap_or_default(), level, event.node, text]
}
