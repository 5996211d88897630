//! The `spring.*` keys that say when a document counts, and what it brings along.

use super::{Fault, Property, profiles::Condition};
use crate::query::MAX_NAME_BYTES;

const MAX_ITEMS: usize = 1000;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Directives {
    /// One must hold, if there are any.
    conditions: Vec<Condition>,
    /// The server cannot know where the application runs.
    needs_platform: bool,
    /// Profiles, in lower case.
    pub(crate) includes: Vec<String>,
    /// A group with one of its members, in lower case.
    pub(crate) groups: Vec<(String, String)>,
    /// Paths from the document's folder, which may hold placeholders.
    pub(crate) imports: Vec<String>,
}

impl Directives {
    pub(super) fn read(properties: &[Property]) -> Result<Option<Self>, Fault> {
        let mut all = Self::default();
        for property in properties {
            if !property.key.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("spring.")) {
                continue;
            }
            let key = property.key[7..].to_lowercase();
            let key =
                key.strip_suffix(']').and_then(|key| key.rsplit_once('[')).map_or(&*key, |(list, _)| list);
            let items = property.text.split(',').map(str::trim).filter(|item| !item.is_empty());
            let items = items.take(MAX_ITEMS + 1);
            match &*key.replace(['-', '_'], "") {
                // The second is how Spring Boot spelt it before 2.4.
                "config.activate.onprofile" | "profiles" => {
                    let cause = "this is not a condition on profiles; `&` and `|` mix only with brackets";
                    for item in items {
                        all.conditions
                            .push(Condition::parse(item).ok_or_else(|| Fault::at(property.line, cause))?);
                    }
                }
                "config.activate.oncloudplatform" => {
                    all.needs_platform =
                        items.into_iter().any(|platform| !platform.eq_ignore_ascii_case("none"));
                }
                "profiles.include" => all.includes.extend(items.map(str::to_lowercase)),
                "config.import" => {
                    all.imports.extend(items.map(|item| item.trim_start_matches("optional:").to_owned()))
                }
                _ => {
                    if let Some(group) = key.strip_prefix("profiles.group.") {
                        // Each member holds a copy.
                        if group.len() > MAX_NAME_BYTES {
                            return Err(Fault::at(property.line, "a group's name has at most 200 bytes"));
                        }
                        all.groups.extend(items.map(|member| (group.to_owned(), member.to_lowercase())));
                    }
                }
            }
            if all.conditions.len() + all.includes.len() + all.groups.len() + all.imports.len() > MAX_ITEMS {
                return Err(Fault::at(property.line, "a document names at most 1,000 profiles and imports"));
            }
        }
        Ok(Some(all).filter(|all| *all != Self::default()))
    }

    /// `None` stands for the time before the profiles are known.
    pub(crate) fn is_active(&self, profiles: Option<&[String]>) -> bool {
        let holds = |profiles| self.conditions.iter().any(|condition| condition.holds(profiles));
        !self.needs_platform && (self.conditions.is_empty() || profiles.is_some_and(holds))
    }
}
