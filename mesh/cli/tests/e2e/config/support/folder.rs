//! A folder of config files.

use std::{fs, path::PathBuf};

use tempfile::TempDir;

/// Paths with their texts.
pub type Files<'a> = &'a [(&'a str, &'a str)];

pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: Files<'_>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(path, text)| folder.write(path, text));
        folder
    }

    pub fn path(&self, below: &str) -> PathBuf {
        self.0.path().join(below)
    }

    /// The path as an argument.
    pub fn name(&self, below: &str) -> String {
        self.path(below).display().to_string()
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Swaps the file whole.
    pub fn write(&self, path: &str, text: &str) {
        fs::write(self.path(".draft"), text).unwrap();
        self.put_draft_at(path);
    }

    /// Makes or swaps a symbolic link.
    pub fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(".draft")).unwrap();
        self.put_draft_at(path);
    }

    /// Settings that serve it. More keys of `config` may follow, indented.
    pub fn settings(&self) -> String {
        format!("config:\n  directory: {:?}\n", self.0.path())
    }

    fn put_draft_at(&self, path: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::rename(self.path(".draft"), self.path(path)).unwrap();
    }
}
