//! `weft routes`.

use clap::Args;
use weft_proto::admin::{gateway_service_client::GatewayServiceClient, *};

use super::{PAGE_SIZE, Remote, instance::key_value};
use crate::output::{say, table};

#[derive(Args)]
pub(super) struct Routes {
    /// Explain which route a call to this path would take, such as /shop.Orders/Get
    path: Option<String>,
    /// The call's host
    #[arg(long, default_value = "localhost", requires = "path")]
    host: String,
    /// The call's HTTP method
    #[arg(long, default_value = "POST", requires = "path")]
    method: String,
    /// A header of the call
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_value, requires = "path")]
    header: Vec<(String, String)>,
}

impl Routes {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut gateway = GatewayServiceClient::new(remote.connect()?.control());
        let Some(path) = self.path else {
            let routes = remote.pages(async |page_token| {
                let page =
                    gateway.list_routes(ListRoutesRequest { page_size: PAGE_SIZE, page_token }).await?;
                Ok(page.map(|page| (page.routes, page.next_page_token)))
            });
            table(
                ["ROUTE", "MATCH", "TO"],
                routes.await?.into_iter().map(|route| {
                    [
                        route.name,
                        route.matches,
                        route.destination + if route.learned { " (learned)" } else { "" },
                    ]
                }),
            );
            return Ok(());
        };
        let request = ExplainRouteRequest {
            path,
            host: self.host,
            method: self.method,
            headers: self.header.into_iter().collect(),
        };
        let explained = remote.ask(gateway.explain_route(request)).await?;
        say(explained.route.map_or("No route".to_owned(), |route| {
            format!("Route: {}\n  {} goes to {}", route.name, route.matches, route.destination)
        }));
        explained.notes.iter().for_each(|note| say(format_args!("  {note}")));
        Ok(())
    }
}
