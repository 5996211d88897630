//! `weft config`.

mod documents;
pub(super) mod environment;
mod git;
mod read;
mod secrets;
mod status;

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use weft_client::Control;
use weft_proto::config::config_service_client::ConfigServiceClient;

use super::Remote;

/// More than the mesh takes, so that it can say what its limit is.
const MAX_INPUT_BYTES: u64 = 3 << 20;

#[derive(Subcommand)]
pub(super) enum Config {
    /// Print an application's settings, or one of them
    Get(read::Get),
    /// Store a new version of a document
    Publish(documents::Publish),
    /// List the published documents
    List,
    /// Print a published document
    Show {
        /// The document, such as orders.yml
        name: String,
        /// The version [default: the current one]
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        version: u32,
    },
    /// Take a published document out of service
    Delete {
        /// The document, such as orders.yml
        name: String,
        #[command(flatten)]
        note: documents::Note,
    },
    /// List a document's versions, or an application's git commits
    History(Target),
    /// Compare two versions of a document, or an application's settings at two git commits
    Diff {
        #[command(flatten)]
        target: Target,
        /// A version or commit [default: the one before --to]
        #[arg(long)]
        from: Option<String>,
        /// A version or commit [default: the latest]
        #[arg(long)]
        to: Option<String>,
        /// For an application, its profiles
        #[arg(long, value_name = "PROFILES")]
        profile: Vec<String>,
    },
    /// Publish a document's earlier version again, or pin an application to an earlier git commit
    Rollback {
        #[command(flatten)]
        target: Target,
        /// A version or commit [default: the one before the last change]
        #[arg(long)]
        to: Option<String>,
        #[command(flatten)]
        note: documents::Note,
    },
    /// Let an application follow its git branch again
    Unpin {
        /// The application
        application: String,
        /// The branch [default: the default branch]
        #[arg(long, default_value = "", hide_default_value = true)]
        label: String,
    },
    /// Encrypt a value for one application
    Encrypt(secrets::Encrypt),
    /// Decrypt a value
    Decrypt {
        /// The value [default: standard input]
        value: Option<String>,
    },
    /// Encrypt the values in files, or else in the published documents, anew with the active key
    Reencrypt {
        /// Files to change in place
        files: Vec<PathBuf>,
        /// Also convert the values that Spring encrypted, and bind them to this application
        #[arg(long)]
        application: Option<String>,
    },
    /// List the connected instances, with the version that each holds
    Watchers {
        /// Only this application's
        application: Option<String>,
    },
    /// Show the sources, the broken files and the pins. It fails if a source or a file is broken
    Status,
}

#[derive(Args)]
pub(super) struct Target {
    /// A published document such as orders.yml, or an application such as orders
    name: String,
    /// For an application, the git branch [default: the default branch]
    #[arg(long, default_value = "", hide_default_value = true)]
    label: String,
}

/// The config service of a running mesh.
struct Session<'a> {
    remote: &'a Remote,
    client: ConfigServiceClient<Control>,
}

impl<'a> Session<'a> {
    fn open(remote: &'a Remote) -> anyhow::Result<Self> {
        Ok(Self { remote, client: remote.connect()?.config_service() })
    }
}

impl Config {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut session = Session::open(remote)?;
        match self {
            Self::Get(get) => session.get(get).await,
            Self::Publish(publish) => session.publish(publish).await,
            Self::List => session.list().await,
            Self::Show { name, version } => session.show(name, version).await,
            Self::Delete { name, note } => session.delete(name, note).await,
            Self::History(target) => match session.is_document(&target.name).await? {
                true => session.versions(target.name).await,
                false => session.commits(target).await,
            },
            Self::Diff { target, from, to, profile } => match session.is_document(&target.name).await? {
                true => session.diff_versions(target.name, from, to).await,
                false => session.diff_commits(target, profile, from, to).await,
            },
            Self::Rollback { target, to, note } => match session.is_document(&target.name).await? {
                true => session.roll_back(target.name, to, note).await,
                false => {
                    ensure!(
                        note.is_empty(),
                        "--if-version and --comment are for a document, such as {}.yml",
                        target.name
                    );
                    session.pin(target, to).await
                }
            },
            Self::Unpin { application, label } => session.unpin(application, label).await,
            Self::Encrypt(encrypt) => session.encrypt(encrypt).await,
            Self::Decrypt { value } => session.decrypt(value).await,
            Self::Reencrypt { files, application } => session.reencrypt(files, application).await,
            Self::Watchers { application } => session.watchers(application.unwrap_or_default()).await,
            Self::Status => session.status().await,
        }
    }
}

/// `-` is standard input.
fn read_text(path: &Path) -> anyhow::Result<String> {
    let failed = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> = match path.as_os_str() == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(std::fs::File::open(path).with_context(failed)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).with_context(failed)?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT_BYTES,
        "{} is too large: a config file has at most 2 MiB",
        path.display()
    );
    String::from_utf8(bytes).with_context(failed)
}
