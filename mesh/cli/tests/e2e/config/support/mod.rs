//! What the config tests add to the harness.

mod caller;
mod folder;
mod repository;

pub use weft_proto::config as api;

pub use self::{caller::*, folder::*, repository::*};
pub use crate::support::*;

/// It stops parsing in line 2.
pub const BROKEN: &str = "a: 9\nb: c: d\n";

/// The rows of a command's table, with only the words at these positions.
pub fn columns(table: &str, positions: &[usize]) -> Vec<String> {
    let row = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        Vec::from_iter(positions.iter().map(|&position| words[position])).join(" ")
    };
    table.lines().skip(1).map(row).collect()
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}

/// The message of a call that must have ended in this error.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: Result<T, Status>, kind: ErrorKind) -> String {
    let status = result.unwrap_err();
    assert_eq!(error_kind(Err::<(), _>(status.clone())), kind, "{status:?}");
    status.message().to_owned()
}

impl Weft {
    /// One that requires tokens, with more settings.
    pub async fn guarded_with(yaml: &str) -> Self {
        Setup::new(&format!("require_tokens: true\n{yaml}")).admin_token().start().await
    }

    /// Calls as an admin.
    pub fn config(&self) -> Caller {
        Caller { mesh: self.mesh, token: self.token().map(String::from) }
    }

    /// Calls with a new token, which for a service is that of the service `name`.
    pub async fn caller(&self, name: &str, kind: &str) -> Caller {
        let token = self.run(&["tokens", "create", name, "--kind", kind]).await.success();
        Caller { mesh: self.mesh, token: Some(token.trim().to_owned()) }
    }

    /// `weft config`, with arguments between spaces.
    pub async fn cli(&self, arguments: &str) -> Output {
        self.run(&Vec::from_iter(["config"].into_iter().chain(arguments.split(' ')))).await
    }
}
