//! Which folders of a source hold config.

use std::sync::Arc;

use foldhash::HashSet;
use glob::{MatchOptions, Pattern};
use serde::Deserialize;

use crate::{
    format::Format,
    tree::{File, Parts, Tree},
};

const MAX_SEARCH_PATHS: usize = 32;
const VARIABLES: [&str; 3] = ["{application}", "{profile}", "{label}"];
const WILDCARDS: [char; 2] = ['*', '?'];

/// A folder, or a pattern of folders, in lower case. The root is empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Folder {
    text: String,
    pattern: Option<Pattern>,
}

/// The folders that are searched after the root. A later one wins.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct SearchPaths {
    templates: Vec<String>,
    /// Each template with a wildcard for each variable.
    widest: Vec<Folder>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of folders, each in quotes if it starts with `{` or `*`")]
enum Written {
    Text(String),
    List(Vec<String>),
    Nothing,
}

impl Folder {
    pub(crate) fn exactly(text: &str) -> Self {
        Self { text: text.to_lowercase(), pattern: None }
    }

    fn parse(text: String) -> Option<Self> {
        let pattern = text.contains(WILDCARDS).then(|| Pattern::new(&text)).transpose().ok()?;
        Some(Self { text, pattern })
    }

    pub(crate) fn join(&self, below: &str) -> Option<Self> {
        match (&self.pattern, below) {
            (_, "") => Some(self.clone()),
            (None, _) => Some(Self::exactly(format!("{}/{below}", self.text).trim_start_matches('/'))),
            (Some(_), _) => Self::parse(format!("{}/{}", self.text, Pattern::escape(below))),
        }
    }

    pub(crate) fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    pub(crate) fn fixed_start(&self) -> &str {
        self.text.split(['*', '?', '[']).next().filter(|_| self.is_pattern()).unwrap_or(&self.text)
    }

    pub(crate) fn matches(&self, folder: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        match &self.pattern {
            Some(pattern) => !folder.is_empty() && pattern.matches_with(folder, options),
            None => self.text == folder,
        }
    }
}

impl TryFrom<Written> for SearchPaths {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let paths = match written {
            Written::Text(text) => text.split(',').map(String::from).collect(),
            Written::List(paths) => paths,
            Written::Nothing => Vec::new(),
        };
        if paths.len() > MAX_SEARCH_PATHS {
            return Err(format!("at most {MAX_SEARCH_PATHS} search paths"));
        }
        let mut all = Self::default();
        for path in paths {
            let fault =
                || format!("{path} is not a folder inside the source; `**` must stand alone between slashes");
            let template = normalize("", &path.trim().to_lowercase());
            let template = template.filter(|text| !text.contains('\0')).ok_or_else(fault)?;
            // Without a wildcard of its own, its brackets stand for themselves.
            let is_literal = template.contains('{') && !template.contains(WILDCARDS);
            let widest = if is_literal { Pattern::escape(&template) } else { template.clone() };
            let widest = VARIABLES.iter().fold(widest, |text, variable| text.replace(variable, "\0"));
            let widest = widest.replace("\0*", "\0").replace("*\0", "\0").replace('\0', "?*");
            if widest.contains(['{', '}']) {
                return Err(format!("{path}: the variables are {}", VARIABLES.join(", ")));
            }
            // A label can have slashes.
            let deeper = template
                .contains("{label}")
                .then(|| Some(format!("{}**", widest.split_once("?*")?.0.trim_end_matches(|c| c != '/'))))
                .flatten();
            all.widest.push(Folder::parse(widest).ok_or_else(fault)?);
            all.widest.extend(deeper.and_then(Folder::parse));
            all.templates.push(template);
        }
        Ok(all)
    }
}

impl SearchPaths {
    /// The root, and then each path for each profile and application.
    pub(crate) fn folders(&self, applications: &[String], profiles: &[String], label: &str) -> Vec<Folder> {
        let mut texts = vec![String::new()];
        for template in &self.templates {
            let choices = |variable, all: &[String]| if template.contains(variable) { all.len() } else { 1 };
            for profile in &profiles[..choices("{profile}", profiles)] {
                for application in &applications[..choices("{application}", applications)] {
                    let text = template.replace("{application}", application).replace("{profile}", profile);
                    texts.push(text.replace("{label}", &label.to_lowercase()).trim_matches('/').to_owned());
                }
            }
        }
        texts.into_iter().filter_map(Folder::parse).collect()
    }

    /// Whether a path spells out this folder name, which is then no application's.
    pub(crate) fn names(&self, segment: &str) -> bool {
        self.templates.iter().any(|template| template.split('/').any(|own| own == segment))
    }

    /// The format of a file that may be config. Any folder can be imported from, but JSON cannot, and
    /// a repository with source code can hold much of it.
    pub(crate) fn format_of(&self, path: &str) -> Option<Format> {
        Format::of(path).filter(|&format| format != Format::Json || self.cover(path))
    }

    /// The broken files that some application could read. Others, such as templates, are nobody's fault.
    pub(crate) fn broken_in_use(&self, tree: &Tree) -> Vec<Arc<File>> {
        let mut imported = HashSet::default();
        for file in tree.files() {
            let directives =
                file.documents.iter().flatten().filter_map(|document| document.directives.as_ref());
            for import in directives.flat_map(|directives| &directives.imports) {
                let folder = normalize(Parts::of(&file.path).folder, Parts::of(import).folder);
                imported.extend(folder.map(|folder| folder.to_lowercase()));
            }
        }
        let is_used =
            |path: &str| self.cover(path) || imported.contains(&Parts::of(path).folder.to_lowercase());
        tree.files().filter(|file| file.fault.is_some() && is_used(&file.path)).cloned().collect()
    }

    fn cover(&self, path: &str) -> bool {
        let folder = Parts::of(path).folder.to_lowercase();
        folder.is_empty() || self.widest.iter().any(|pattern| pattern.matches(&folder))
    }
}

/// `path` as seen from `folder`, without `.` and `..`. Nothing if it leaves the source.
pub(crate) fn normalize(folder: &str, path: &str) -> Option<String> {
    let mut segments = Vec::new();
    for segment in folder.split('/').chain(path.split('/')) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()?),
            name => segments.push(name),
        }
    }
    Some(segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_read_in_every_folder_that_a_variable_can_lead_to() {
        for (template, path) in
            [("{application}/[ab]", "orders/[ab]/a.json"), ("at-{label}", "at-feat/x/a.json")]
        {
            let paths = SearchPaths::try_from(Written::Text(template.into())).unwrap();
            assert_eq!(paths.format_of(path), Some(Format::Json), "{template}");
        }
    }

    #[test]
    fn a_nul_is_not_taken_for_a_variable() {
        assert!(SearchPaths::try_from(Written::Text("a\0".into())).is_err());
    }
}
