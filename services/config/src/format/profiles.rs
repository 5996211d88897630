//! Conditions on profiles, such as `prod & !(eu | us)`.

use std::iter::Peekable;

const MAX_DEPTH: usize = 32;
const OPERATORS: [char; 5] = ['(', ')', '&', '|', '!'];

#[derive(Debug, PartialEq)]
pub(super) enum Condition {
    /// In lower case.
    Profile(String),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    /// As in Spring, `&` and `|` do not mix without brackets.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let pieces = text.split_inclusive(OPERATORS).flat_map(|piece| {
            let (name, operator) = piece.split_at(piece.strip_suffix(OPERATORS).unwrap_or(piece).len());
            [name.trim(), operator]
        });
        let mut tokens = pieces.filter(|token| !token.is_empty()).peekable();
        Self::chain(&mut tokens, 0).filter(|_| tokens.next().is_none())
    }

    pub(super) fn holds(&self, active: &[String]) -> bool {
        match self {
            Self::Profile(name) => active.contains(name),
            Self::Not(condition) => !condition.holds(active),
            Self::All(conditions) => conditions.iter().all(|condition| condition.holds(active)),
            Self::Any(conditions) => conditions.iter().any(|condition| condition.holds(active)),
        }
    }

    fn chain<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: usize) -> Option<Self> {
        let mut terms = vec![Self::term(tokens, depth)?];
        let Some(operator @ ("&" | "|")) = tokens.peek().copied() else { return terms.pop() };
        while tokens.next_if_eq(&operator).is_some() {
            terms.push(Self::term(tokens, depth)?);
        }
        Some(if operator == "&" { Self::All(terms) } else { Self::Any(terms) })
    }

    fn term<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: usize) -> Option<Self> {
        match tokens.next().filter(|_| depth < MAX_DEPTH)? {
            "!" => Some(Self::Not(Box::new(Self::term(tokens, depth + 1)?))),
            "(" => Self::chain(tokens, depth + 1).filter(|_| tokens.next() == Some(")")),
            ")" | "&" | "|" => None,
            name => Some(Self::Profile(name.to_lowercase())),
        }
    }
}
