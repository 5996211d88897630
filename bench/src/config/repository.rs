//! Generates config files, and knows which values they give.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{process, program};

pub type Values = BTreeMap<String, String>;

pub const SMALL: usize = 50;
pub const LARGE: usize = 5_000;
/// The profile that is read.
pub const PROFILE: &str = "prod";

const SHARED: &str = "application";
const SHARED_SECTIONS: &[&str] = &["discovery", "tracing", "metrics", "broker", "identity"];
const OWN_SECTIONS: &[&str] = &["database", "cache", "storage", "mail", "search", "payments", "metrics"];

/// A YAML file whose sections each hold the same few keys.
pub struct Document(Vec<(&'static str, Vec<(&'static str, String)>)>);

impl Document {
    /// The values depend on `seed`, so that a reply from the wrong file is noticed.
    pub fn new(seed: &str, sections: &[&'static str]) -> Self {
        let section = |&name: &&'static str| {
            let number: usize = seed.bytes().chain(name.bytes()).map(usize::from).sum();
            let entries = vec![
                ("url", format!("https://{name}.example.com/{seed}")),
                ("user", format!("{seed}-{name}")),
                ("timeout", format!("{number}ms")),
                ("pool-size", (number % 50 + 1).to_string()),
                ("enabled", number.is_multiple_of(2).to_string()),
            ];
            (name, entries)
        };
        Self(sections.iter().map(section).collect())
    }

    /// About 1 KB.
    pub fn own(seed: &str) -> Self {
        Self::new(seed, OWN_SECTIONS)
    }

    pub fn yaml(&self) -> String {
        let mut text = String::new();
        for (section, entries) in &self.0 {
            text += &format!("{section}:\n");
            text.extend(entries.iter().map(|(key, value)| format!("  {key}: {value}\n")));
        }
        text
    }

    pub fn values(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().flat_map(|(section, entries)| {
            entries.iter().map(move |(key, value)| (format!("{section}.{key}"), value.clone()))
        })
    }
}

/// Two shared files, and three for each application, in one commit.
pub struct Repository {
    dir: TempDir,
    pub files: usize,
}

impl Repository {
    pub fn generate(files: usize) -> Result<Self> {
        let repository = Self { dir: process::scratch()?, files };
        for index in 0..repository.applications() {
            let unread = file(format!("{}-dev", application(index)), &OWN_SECTIONS[..3]);
            for (name, document) in layers(index).into_iter().chain([unread]) {
                fs::write(repository.path().join(name), document.yaml())?;
            }
        }
        repository.git(&["init", "--initial-branch", "main"])?;
        repository.git(&["add", "--all"])?;
        repository.git(&["commit", "--message", "Add the settings"])?;
        Ok(repository)
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn applications(&self) -> usize {
        (self.files - 2) / 3
    }

    fn git(&self, arguments: &[&str]) -> Result<()> {
        // The user's own hooks and signing must not take part, nor a clean-up in the background.
        let mut git = Command::new("git");
        git.current_dir(self.path()).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]);
        program::run(git.args(arguments))
    }
}

pub fn application(index: usize) -> String {
    format!("service{index:04}")
}

/// What a server must answer for this application and `PROFILE`.
pub fn expected(index: usize) -> Values {
    layers(index).iter().flat_map(|(_, document)| document.values()).collect()
}

/// The files that an application reads. The last wins.
fn layers(index: usize) -> [(String, Document); 4] {
    let name = application(index);
    [
        file(SHARED.into(), SHARED_SECTIONS),
        file(name.clone(), OWN_SECTIONS),
        file(format!("{SHARED}-{PROFILE}"), &["tracing"]),
        file(format!("{name}-{PROFILE}"), &["database", "replica"]),
    ]
}

fn file(stem: String, sections: &[&'static str]) -> (String, Document) {
    (format!("{stem}.yml"), Document::new(&stem, sections))
}
