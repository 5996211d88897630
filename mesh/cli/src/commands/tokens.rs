//! `weft tokens`.

use clap::Subcommand;
use weft_proto::admin::{admin_service_client::AdminServiceClient, *};

use super::{PAGE_SIZE, Remote};
use crate::output::{json_of, list, say, tell, time, words};

#[derive(Subcommand)]
pub(super) enum Tokens {
    /// Make a token and print its secret, which is shown only this once
    Create {
        /// The token's name
        name: String,
        /// What it allows: admin, gateway, reader or service
        #[arg(long, default_value = "service", value_parser = kind)]
        kind: TokenKind,
        /// The service that a service's token may register as [default: the token's name]
        #[arg(long)]
        service: Option<String>,
        /// A topic that it may use besides SERVICE.*, such as mail or billing.*
        #[arg(long = "topic", value_name = "TOPIC")]
        topics: Vec<String>,
    },
    /// List the tokens
    List,
    /// Delete a token, and end the streams that were opened with it
    Revoke {
        /// The token's name
        name: String,
    },
}

const KIND_PREFIX: &str = "TOKEN_KIND_";

fn kind(text: &str) -> Result<TokenKind, &'static str> {
    TokenKind::from_str_name(&format!("{KIND_PREFIX}{}", text.to_ascii_uppercase()))
        .ok_or("expected admin, gateway, reader or service")
}

impl Tokens {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut admin = AdminServiceClient::new(remote.connect()?.control());
        match self {
            Self::Create { name, kind, service, topics } => {
                let token = Token {
                    name,
                    kind: kind.into(),
                    service: service.unwrap_or_default(),
                    topics,
                    ..Token::default()
                };
                // The secret alone, so that `WEFT_TOKEN=$(weft tokens create …)` works.
                let made = remote.ask(admin.create_token(CreateTokenRequest { token: Some(token) })).await?;
                tell(&made.secret, || json_of(&made));
            }
            Self::List => {
                let tokens = remote.pages(async |page_token| {
                    let page =
                        admin.list_tokens(ListTokensRequest { page_size: PAGE_SIZE, page_token }).await?;
                    Ok(page.map(|page| (page.tokens, page.next_page_token)))
                });
                list(["NAME", "KIND", "SERVICE", "CREATED", "TOPICS"], tokens.await?, row);
            }
            Self::Revoke { name } => {
                remote.ask(admin.revoke_token(RevokeTokenRequest { name: name.clone() })).await?;
                say(format_args!("Revoked {name}."));
            }
        }
        Ok(())
    }
}

fn row(token: Token) -> [String; 5] {
    let kind = words(token.kind().as_str_name(), KIND_PREFIX);
    let created = token.create_time.map_or("in the settings".to_owned(), time);
    [token.name, kind, token.service, created, token.topics.join(",")]
}
