//! Where a repository is, and how git gets in. No credential is ever on a command line.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio::process::Command;
use url::Url;

use crate::settings::{GitSettings, Secret};

/// Others, such as `ext::`, can run any command.
const PROTOCOLS: [&str; 5] = ["file", "git", "http", "https", "ssh"];
const CREDENTIAL_HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$WEFT_GIT_USERNAME" "$WEFT_GIT_PASSWORD"; }; f"#;
const SSH: &str = "ssh -o BatchMode=yes -o ConnectTimeout=15 -o ServerAliveInterval=15";

/// A URI, with the credentials that it had taken out of it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Remote {
    pub(super) uri: String,
    username: Secret,
    password: Secret,
}

impl TryFrom<String> for Remote {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "expected an https:// or ssh:// URL, USER@HOST:PATH, or a local path";
        let mut remote =
            Self { uri: text.trim().to_owned(), username: Secret::default(), password: Secret::default() };
        let uri = &*remote.uri;
        if uri.contains("{application}") || uri.contains("{profile}") || uri.contains("{label}") {
            return Err("Weft reads one repository: variables go in search_paths");
        }
        if uri.is_empty() || uri.starts_with('-') || uri.contains(char::is_control) {
            return Err(EXPECTED);
        }
        // Spring takes `file:PATH` too, which git would read as a host named `file`.
        let path = uri.strip_prefix("file:").filter(|rest| !rest.starts_with("//"));
        let is_remote = uri.split('/').next().is_some_and(|start| start.contains(':'));
        if let Some(path) = path.or((!is_remote).then_some(uri)) {
            remote.uri = std::path::absolute(path).map_err(|_| EXPECTED)?.display().to_string();
        } else if uri.contains("://") {
            let mut url =
                Url::parse(uri).ok().filter(|url| PROTOCOLS.contains(&url.scheme())).ok_or(EXPECTED)?;
            if url.scheme().starts_with("http") {
                let decode =
                    |text: &str| Secret::from(percent_decode_str(text).decode_utf8_lossy().into_owned());
                (remote.username, remote.password) =
                    (decode(url.username()), decode(url.password().unwrap_or_default()));
                let _ = url.set_username("");
            }
            let _ = url.set_password(None);
            remote.uri = url.into();
        } else if uri.contains("::") && !uri.contains('[') {
            return Err(EXPECTED);
        }
        Ok(remote)
    }
}

/// Sets up a command that talks to the remote.
pub(super) fn authorize(command: &mut Command, settings: &GitSettings) {
    let remote = &settings.uri;
    command.env("GIT_ALLOW_PROTOCOL", PROTOCOLS.join(":")).env("GIT_TERMINAL_PROMPT", "0");
    command.args(["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=30"]);
    let (username, password) = (
        settings.username.get().or(remote.username.get()),
        settings.password.get().or(remote.password.get()),
    );
    if let Some(url) = username.or(password).and(Url::parse(&remote.uri).ok()) {
        // For this host alone, so that a redirect gets nothing.
        let helper = format!("credential.{}.helper={CREDENTIAL_HELPER}", url.origin().ascii_serialization());
        command.args(["-c", "credential.helper=", "-c", &helper]);
        command
            .env("WEFT_GIT_USERNAME", username.unwrap_or("git"))
            .env("WEFT_GIT_PASSWORD", password.unwrap_or_default());
    }
    if let Some(file) = &settings.ca_file {
        command.env("GIT_SSL_CAINFO", file);
    }
    let mut ssh = SSH.to_owned();
    if let Some(key) = &settings.ssh_key {
        ssh += r#" -o IdentitiesOnly=yes -i "$WEFT_GIT_SSH_KEY""#;
        command.env("WEFT_GIT_SSH_KEY", key);
    }
    if let Some(file) = &settings.known_hosts {
        ssh += r#" -o StrictHostKeyChecking=yes -o "UserKnownHostsFile=\"$WEFT_GIT_KNOWN_HOSTS\"""#;
        command.env("WEFT_GIT_KNOWN_HOSTS", file);
    }
    if ssh != SSH || std::env::var_os("GIT_SSH_COMMAND").is_none() {
        command.env("GIT_SSH_COMMAND", ssh);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Remote, &'static str> {
        text.to_owned().try_into()
    }

    #[test]
    fn credentials_leave_the_uri() {
        let remote = parse("https://me:p%40ss@example.com/config.git").unwrap();
        assert_eq!(
            (&*remote.uri, remote.username.get(), remote.password.get()),
            ("https://example.com/config.git", Some("me"), Some("p@ss"))
        );
    }

    #[test]
    fn the_usual_spellings_are_taken_and_commands_are_not() {
        for same in [
            "git@example.com:team/config.git",
            "ssh://git@example.com:22/config",
            "/srv/a:b",
            "file:///srv/config",
        ] {
            assert_eq!(parse(same).unwrap().uri, same);
        }
        assert_eq!(parse("file:/srv/config").unwrap().uri, "/srv/config");
        for refused in ["", "--upload-pack=x", "ext::sh -c x", "ftp://example.com/a"] {
            assert!(parse(refused).is_err(), "{refused}");
        }
    }
}
