//! `weft users`.

use std::io::{IsTerminal, stdin};

use clap::{Args, Subcommand};
use weft_proto::user::{
    user_admin_service_client::UserAdminServiceClient, user_service_client::UserServiceClient, *,
};

use super::{PAGE_SIZE, Remote};
use crate::output::{list, say, tell, time, value};

#[derive(Subcommand)]
pub(super) enum Users {
    /// List the users, with their mails and phones masked
    List {
        /// Only those with this mail
        #[arg(long)]
        mail: Option<String>,
        /// Only those with this phone
        #[arg(long)]
        phone: Option<String>,
    },
    /// Make a user, also while sign-up is closed
    Create {
        /// The username
        username: String,
        /// Their mail
        #[arg(long)]
        mail: Option<String>,
        /// Their phone
        #[arg(long)]
        phone: Option<String>,
        /// Their roles, between commas
        #[arg(long, value_delimiter = ',')]
        roles: Vec<String>,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Replace a user's roles
    Roles {
        /// The username
        username: String,
        /// The roles
        #[arg(value_delimiter = ',', required_unless_present = "none")]
        roles: Vec<String>,
        /// Take all roles away
        #[arg(long, conflicts_with = "roles")]
        none: bool,
    },
    /// End a user's logins, and refuse new ones
    Disable {
        /// The username
        username: String,
    },
    /// Let a disabled user log in again
    Enable {
        /// The username
        username: String,
    },
    /// Give a user a new password, and end their logins
    ResetPassword {
        /// The username
        username: String,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Erase a user. The name is never given out again
    Delete {
        /// The username
        username: String,
    },
    /// Encrypt all mails and phones anew with the active key. If it is cut short, run it again
    Reencrypt,
}

#[derive(Args)]
pub(super) struct NewPassword {
    /// Read the password from standard input [default: make one up, and print it]
    #[arg(long)]
    password_stdin: bool,
}

impl NewPassword {
    fn get(&self) -> anyhow::Result<String> {
        if !self.password_stdin {
            return Ok(uuid::Uuid::new_v4().simple().to_string());
        }
        let line = stdin().lines().next().transpose()?.unwrap_or_default();
        Ok(line.trim_start_matches('\u{feff}').to_owned())
    }

    /// Alone on standard output, so that a script can take it.
    fn reveal(&self, password: &str) {
        if !self.password_stdin {
            value("password", password);
        }
    }
}

impl Users {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let control = remote.connect()?.control();
        let mut admin = UserAdminServiceClient::new(control.clone());
        match self {
            Self::List { mail, phone } => {
                let (mail, phone) = (mail.unwrap_or_default(), phone.unwrap_or_default());
                let users = remote.pages(async |page_token| {
                    let request = ListUsersRequest {
                        page_size: PAGE_SIZE,
                        page_token,
                        mail: mail.clone(),
                        phone: phone.clone(),
                    };
                    Ok(admin.list_users(request).await?.map(|page| (page.users, page.next_page_token)))
                });
                list(["USERNAME", "NAME", "MAIL", "PHONE", "ROLES", "CREATED", "STATE"], users.await?, row);
            }
            Self::Create { username, mail, phone, roles, password: source } => {
                let (password, mail, phone) =
                    (source.get()?, mail.unwrap_or_default(), phone.unwrap_or_default());
                let user = RegisterRequest {
                    username,
                    password: password.clone(),
                    mail,
                    phone,
                    ..Default::default()
                };
                remote.ask(admin.create_user(CreateUserRequest { user: Some(user), roles })).await?;
                source.reveal(&password);
            }
            Self::Roles { username, roles, .. } => {
                remote.ask(admin.set_roles(SetRolesRequest { username: username.clone(), roles })).await?;
                say(format_args!("Set the roles of {username}."));
            }
            Self::Disable { ref username } | Self::Enable { ref username } => {
                let disabled = matches!(self, Self::Disable { .. });
                remote
                    .ask(admin.set_disabled(SetDisabledRequest { username: username.clone(), disabled }))
                    .await?;
                say(format_args!("{username} is {}.", if disabled { "disabled" } else { "enabled" }));
            }
            Self::ResetPassword { username, password: source } => {
                let password = source.get()?;
                remote
                    .ask(admin.reset_password(ResetPasswordRequest { username, password: password.clone() }))
                    .await?;
                source.reveal(&password);
            }
            Self::Delete { username } => {
                remote
                    .ask(
                        UserServiceClient::new(control)
                            .delete_user(DeleteUserRequest { username: username.clone() }),
                    )
                    .await?;
                say(format_args!("Deleted {username}."));
            }
            Self::Reencrypt => {
                let (mut total, mut page_token) = (0, String::new());
                let keys = loop {
                    let page = remote.ask(admin.reencrypt(ReencryptRequest { page_token })).await?;
                    (total, page_token) = (total + u64::from(page.count), page.next_page_token);
                    if page_token.is_empty() {
                        break page.keys_in_use;
                    }
                    if std::io::stderr().is_terminal() {
                        eprint!("{total} so far\r");
                    }
                };
                tell(
                    format_args!("Encrypted {total} users anew. Keys in use: {}.", keys.join(", ")),
                    || serde_json::json!({"count": total, "keysInUse": keys}),
                );
                anyhow::ensure!(
                    keys.len() <= 1,
                    "some users are still under an old key: `weft users list` marks those that cannot be decrypted"
                );
            }
        }
        Ok(())
    }
}

fn row(user: User) -> [String; 7] {
    let (created, state) =
        (user.create_time.map(time).unwrap_or_default(), if user.disabled { "disabled" } else { "" });
    [user.username, user.display_name, user.mail, user.phone, user.roles.join(","), created, state.to_owned()]
}
