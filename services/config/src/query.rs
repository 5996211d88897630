//! What a caller asks for, checked once.

use weft_proto::{Error, ErrorKind, ServiceName};

/// The name of the files that every application reads.
pub(crate) const SHARED: &str = weft_keys::EVERY_APPLICATION;
pub(crate) const DEFAULT_PROFILE: &str = "default";
pub(crate) const MAX_NAME_BYTES: usize = 200;
const MAX_PATH_BYTES: usize = 1024;

/// A request as it came. Each text is a list between commas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Asked {
    pub(crate) application: String,
    pub(crate) profiles: String,
    pub(crate) label: String,
    /// Whose files the caller may read. Nobody stands for an admin.
    pub(crate) reader: Option<ServiceName>,
}

pub(crate) struct Query {
    /// In lower case, as the profiles are.
    pub(crate) applications: Vec<String>,
    pub(crate) profiles: Vec<String>,
    /// An empty label is the default branch.
    pub(crate) labels: Vec<String>,
}

impl Asked {
    pub(crate) fn check(&self) -> Result<Query, Error> {
        let profiles = if self.profiles.trim().is_empty() { DEFAULT_PROFILE } else { &self.profiles };
        Ok(Query {
            applications: list(&self.application, "application", 16, application)?,
            profiles: list(profiles, "profiles", 32, profile)?,
            labels: list(&self.label, "label", 8, label)?,
        })
    }
}

fn bad(field: &str, cause: impl std::fmt::Display) -> Error {
    ErrorKind::BadRequest.because(format!("{field}: {cause}"))
}

fn list(
    text: &str,
    field: &str,
    limit: usize,
    check: impl Fn(&str) -> Result<String, Error>,
) -> Result<Vec<String>, Error> {
    let mut items = Vec::new();
    for (index, item) in text.split(',').enumerate() {
        if index == limit {
            return Err(bad(field, format!("at most {limit} between commas")));
        }
        let item = check(item)?;
        if !items.contains(&item) {
            items.push(item);
        }
    }
    Ok(items)
}

/// Checks an application's name, and gives it in lower case.
pub fn application(text: &str) -> Result<String, Error> {
    let text = text.replace("(_)", "/");
    if text.len() > MAX_PATH_BYTES {
        return name(&text, "application");
    }
    // `team/orders` has its files in the folder `team`.
    Ok(text.split('/').map(|part| name(part, "application")).collect::<Result<Vec<_>, _>>()?.join("/"))
}

fn profile(text: &str) -> Result<String, Error> {
    match name(text, "profiles")? {
        name if name.contains(' ') => {
            Err(bad("profiles", format!("{name:?} has a space: put commas between profiles")))
        }
        name => Ok(name),
    }
}

/// Gives the name in lower case. It can be no path, no pattern and no option.
pub(crate) fn name(text: &str, field: &str) -> Result<String, Error> {
    let text = text.trim();
    if !(1..=MAX_NAME_BYTES).contains(&text.len()) {
        return Err(bad(field, format!("a name has 1 to {MAX_NAME_BYTES} bytes")));
    }
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.+@ ".contains(c);
    if !text.starts_with(char::is_alphanumeric) || !text.chars().all(is_allowed) || text.contains("..") {
        let cause = "use letters, digits and `-_.+@`, and start with a letter or digit";
        return Err(bad(field, format!("{text:?} is not a name: {cause}")));
    }
    Ok(text.to_lowercase())
}

/// Git refuses these in the name of a branch too.
pub(crate) fn label(text: &str) -> Result<String, Error> {
    let text = text.trim().replace("(_)", "/");
    let is_refused = |c: char| c.is_control() || " ~^:?*[\\,".contains(c);
    if text.len() > MAX_NAME_BYTES
        || text.starts_with(['-', '/', '.'])
        || text.contains(is_refused)
        || text.contains("..")
    {
        return Err(bad(
            "label",
            format!("{:?} is not the name of a branch, a tag or a commit", format!("{text:.200}")),
        ));
    }
    Ok(text)
}

pub(crate) fn path(text: &str) -> Result<String, Error> {
    let is_refused = |segment: &str| {
        segment.is_empty()
            || segment.starts_with('.')
            || segment.contains(|c: char| c.is_control() || c == '\\')
    };
    let text = text.replace("(_)", "/");
    if text.len() > MAX_PATH_BYTES || text.split('/').any(is_refused) {
        return Err(bad(
            "path",
            "expected a relative path of up to 1,024 bytes, in which no name starts with a dot",
        ));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_can_be_a_way_out_a_pattern_or_an_option() {
        for text in ["..", "../a", "/etc", "a/../b", "..(_)a", "a\\b", "a\0", "a\nb", ".git"] {
            assert!(application(text).is_err() && label(text).is_err() && path(text).is_err(), "{text:?}");
        }
        for text in ["--upload-pack=x", "-c", "a*", "a[b]", ":(top)a", "HEAD~1", "main:a.yml"] {
            assert!(application(text).is_err() && label(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn lists_are_read_as_people_type_them() {
        let asked = Asked {
            application: "Orders, 订单".into(),
            profiles: "B, a,b".into(),
            label: "feat(_)X".into(),
            reader: None,
        };
        let Query { applications, profiles, labels } = asked.check().unwrap();
        assert_eq!(
            [applications.join(" "), profiles.join(" "), labels.join(" ")],
            ["orders 订单", "b a", "feat/X"]
        );
    }
}
