//! `weft breakers`.

use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand};
use weft_client::Control;
use weft_proto::{
    discovery::{discovery_service_client::DiscoveryServiceClient, *},
    units::parse_duration,
};

use super::{PAGE_SIZE, Remote};
use crate::output::{list, note, say, time};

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
                list(["SERVICE", "METHOD", "FORCED", "UNTIL"], forced(remote, &mut discovery).await?, row);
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

        let service = breaker.service;
        if state == ForcedState::Unspecified {
            let others = forced(remote, &mut discovery).await?.into_iter();
            for [_, method, state, _] in
                others.filter(|other| other.service.eq_ignore_ascii_case(&service)).map(row)
            {
                note(format_args!("it is still forced {state} for {method}: see `weft breakers`"));
            }
        } else {
            let request =
                ListInstancesRequest { service: service.clone(), page_size: 1, ..Default::default() };
            if remote.ask(discovery.list_instances(request)).await?.instances.is_empty() {
                note(format_args!(
                    "no service {service} is registered. Unless it is a route with addresses, check the name"
                ));
            }
        }
        Ok(())
    }
}

async fn forced(
    remote: &Remote,
    discovery: &mut DiscoveryServiceClient<Control>,
) -> anyhow::Result<Vec<ForcedBreaker>> {
    let pages = remote.pages(async |page_token| {
        let page = discovery
            .list_forced_breakers(ListForcedBreakersRequest { page_size: PAGE_SIZE, page_token })
            .await?;
        Ok(page.map(|page| (page.breakers, page.next_page_token)))
    });
    pages.await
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
