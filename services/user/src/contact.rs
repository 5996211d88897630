//! Mails and phones: what counts as one, when two are the same, and how others see them.

use weft_proto::{Error, ErrorKind};

#[derive(Clone, Copy)]
pub(crate) enum Contact {
    Mail,
    Phone,
}

impl Contact {
    /// Part of a ciphertext's context and of its index, so a stored format.
    pub(crate) fn column(self) -> &'static str {
        match self {
            Self::Mail => "mail",
            Self::Phone => "phone",
        }
    }

    /// Gives it without the space around it. Empty is none. The error does not quote it.
    pub(crate) fn check(self, text: &str) -> Result<String, Error> {
        let text = text.trim();
        let (is_valid, rule) = match self {
            Self::Mail => {
                let has_parts =
                    text.rsplit_once('@').is_some_and(|(name, host)| !name.is_empty() && !host.is_empty());
                let is_plain =
                    !text.contains(|c: char| c.is_control() || c.is_whitespace() || "<>,;*".contains(c));
                (has_parts && is_plain && text.len() <= 254, "mail: expected NAME@HOST, in up to 254 bytes")
            }
            Self::Phone => {
                let is_plain = text
                    .strip_prefix('+')
                    .unwrap_or(text)
                    .chars()
                    .all(|c| c.is_ascii_digit() || " -./()".contains(c));
                let digits = text.chars().filter(char::is_ascii_digit).count();
                (
                    is_plain && (5..=15).contains(&digits) && text.len() <= 32,
                    "phone: expected 5 to 15 digits, perhaps after a `+`",
                )
            }
        };
        if is_valid || text.is_empty() {
            Ok(text.to_owned())
        } else {
            Err(ErrorKind::BadRequest.because(rule))
        }
    }

    /// What its index is made from.
    pub(crate) fn essence(self, text: &str) -> String {
        match self {
            Self::Mail => text.to_lowercase(),
            Self::Phone => text.chars().filter(char::is_ascii_digit).collect(),
        }
    }

    pub(crate) fn mask(self, text: &str) -> String {
        match (self, text.rsplit_once('@')) {
            _ if text.is_empty() => String::new(),
            (Self::Mail, Some((name, host))) => {
                let shown = if name.chars().count() > 2 { 1 } else { 0 };
                format!("{name:.shown$}***@{host}")
            }
            _ => {
                let digits = Self::Phone.essence(text);
                format!("****{}", &digits[digits.len() - (digits.len() / 2).min(4)..])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_shows_at_most_half() {
        assert_eq!(
            ["élise@example.com", "al@example.com", ""].map(|mail| Contact::Mail.mask(mail)),
            ["é***@example.com", "***@example.com", ""]
        );
        assert_eq!(
            ["+86 138-0013-8000", "12345"].map(|phone| Contact::Phone.mask(phone)),
            ["****8000", "****45"]
        );
    }
}
