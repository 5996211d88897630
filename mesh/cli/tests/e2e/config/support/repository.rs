//! A git repository with a work tree.

use std::process::Command;

use super::{Files, Folder};

pub struct Repository(pub Folder);

/// Settings for a remote. More keys of `config.git` or of `config` may follow, indented.
pub fn git_settings(uri: &str, poll: &str) -> String {
    format!("config:\n  git:\n    uri: {uri:?}\n    poll: {poll}\n")
}

impl Repository {
    /// With one commit on `main`.
    pub fn with(files: Files<'_>) -> Self {
        let repository = Self(Folder::with(&[]));
        repository.git("init --quiet --template= --initial-branch main");
        repository.commit("first", files);
        repository
    }

    /// Runs git with arguments between spaces, deaf to the settings of whoever runs the tests.
    pub fn git(&self, arguments: &str) -> String {
        let mut command = Command::new("git");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        command.args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]);
        let output = command.args(arguments.split(' ')).current_dir(self.0.path("")).output().unwrap();
        assert!(output.status.success(), "git {arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Writes the files, commits all changes under a subject of one word, and gives the hash.
    pub fn commit(&self, subject: &str, files: Files<'_>) -> String {
        files.iter().for_each(|(path, text)| self.0.write(path, text));
        self.git("add --all");
        self.git(&format!("commit --quiet --allow-empty --message {subject}"));
        self.head()
    }

    pub fn head(&self) -> String {
        self.git("rev-parse HEAD")
    }

    /// Settings that poll it often.
    pub fn settings(&self) -> String {
        git_settings(&self.0.name(""), "100ms")
    }

    /// Settings under which no poll comes during a test.
    pub fn unpolled(&self) -> String {
        git_settings(&self.0.name(""), "1h")
    }
}
