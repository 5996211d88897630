//! `weft breakers`.

use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand};
use weft_proto::{discovery::*, units::parse_duration};

use super::{PAGE_SIZE, Remote};
use crate::output::{list, say, time};

#[derive(Args)]
pub(super) struct Breakers {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Refuse every call
    Open(Forcing),
    /// Let every call through
    Close(Forcing),
    /// Let the breaker decide again
    Auto(Which),
}

#[derive(Args)]
struct Which {
    /// The service, or a route with fixed addresses
    service: String,
    /// Only this method, such as /shop.Orders/Get
    #[arg(long)]
    method: Option<String>,
}

#[derive(Args)]
struct Forcing {
    #[command(flatten)]
    which: Which,
    /// Only for this long, such as 10m
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    time: Option<Duration>,
}

impl Breakers {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut discovery = remote.connect()?.discovery();
        let (which, state, time) = match self.action {
            Some(Action::Open(Forcing { which, time })) => (which, ForcedState::Open, time),
            Some(Action::Close(Forcing { which, time })) => (which, ForcedState::Closed, time),
            Some(Action::Auto(which)) => (which, ForcedState::Unspecified, None),
            None => {
                let breakers = remote.pages(async |page_token| {
                    let page = discovery
                        .list_forced_breakers(ListForcedBreakersRequest { page_size: PAGE_SIZE, page_token })
                        .await?;
                    Ok(page.map(|page| (page.breakers, page.next_page_token)))
                });
                list(["SERVICE", "METHOD", "FORCED", "UNTIL"], breakers.await?, row);
                return Ok(());
            }
        };
        let expire_time = time.map(|time| (SystemTime::now() + time).into());
        let breaker = ForcedBreaker {
            service: which.service,
            method: which.method.unwrap_or_default(),
            state: state.into(),
            expire_time,
        };
        remote.ask(discovery.force_breaker(ForceBreakerRequest { breaker: Some(breaker.clone()) })).await?;
        say(format_args!("The breaker of {} is {}.", breaker.service, word(state)));
        Ok(())
    }
}

fn word(state: ForcedState) -> &'static str {
    match state {
        ForcedState::Open => "open",
        ForcedState::Closed => "closed",
        ForcedState::Unspecified => "no longer forced",
    }
}

pub(super) fn row(breaker: ForcedBreaker) -> [String; 4] {
    let (state, until) =
        (word(breaker.state()).to_owned(), breaker.expire_time.map_or("further notice".to_owned(), time));
    [breaker.service, if breaker.method.is_empty() { "all".to_owned() } else { breaker.method }, state, until]
}
