//! Paging, the same for every list.

use prost::Message;

use crate::{Error, ErrorKind};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// Well under the 4 MiB that gRPC clients accept by default.
const MAX_PAGE_BYTES: usize = 1 << 20;

/// The number of items on a page, for a request's `page_size`.
pub fn page_size(asked: i32) -> usize {
    match usize::try_from(asked) {
        Ok(0) | Err(_) => DEFAULT_PAGE_SIZE,
        Ok(size) => size.min(MAX_PAGE_SIZE),
    }
}

/// Reads a request's `page_token` with `parse`. The first page has none.
pub fn parse_page_token<'a, T>(
    token: &'a str,
    parse: impl FnOnce(&'a str) -> Option<T>,
) -> Result<Option<T>, Error> {
    if token.is_empty() {
        return Ok(None);
    }
    parse(token)
        .map(Some)
        .ok_or_else(|| ErrorKind::BadRequest.because("page_token: this is not from the page before"))
}

/// Takes one page from `items`, and gives it with the next page's token: the key of its last item.
pub fn page<T: Message>(
    items: impl Iterator<Item = T>,
    page_size: i32,
    key: impl Fn(&T) -> &str,
) -> (Vec<T>, String) {
    let size = self::page_size(page_size);
    let (mut page, mut bytes) = (Vec::new(), 0);
    for item in items {
        if let Some(last) = page.last()
            && (page.len() == size || bytes > MAX_PAGE_BYTES)
        {
            let token = key(last).to_owned();
            return (page, token);
        }
        bytes += item.encoded_len();
        page.push(item);
    }
    (page, String::new())
}

/// Takes one page from a list that is not in the order of a key. Its token is a position.
pub fn page_at<T: Message>(
    items: impl Iterator<Item = T>,
    page_size: i32,
    token: &str,
) -> Result<(Vec<T>, String), Error> {
    let start: usize = parse_page_token(token, |token| token.parse().ok())?.unwrap_or(0);
    let (items, more) = page(items.skip(start), page_size, |_| "more");
    let token = if more.is_empty() { more } else { (start + items.len()).to_string() };
    Ok((items, token))
}

/// The `search` of a request for a list.
pub struct Search(String);

impl Search {
    /// Space around the text means nothing.
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_lowercase())
    }

    /// Whether any of these holds the text, in any letter case.
    pub fn finds(&self, texts: impl IntoIterator<Item: AsRef<str>>) -> bool {
        self.0.is_empty() || texts.into_iter().any(|text| text.as_ref().to_lowercase().contains(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letters(text: &str) -> impl Iterator<Item = String> {
        text.chars().map(String::from)
    }

    #[test]
    fn only_a_page_with_a_successor_has_a_token() {
        assert_eq!(page(letters("abc"), 2, |item| item), (letters("ab").collect(), "b".into()));
        assert_eq!(page(letters("ab"), 2, |item| item), (letters("ab").collect(), String::new()));
    }

    #[test]
    fn a_page_of_large_items_ends_early() {
        let (items, _) = page(std::iter::repeat_n("x".repeat(600_000), 9), 100, |item| item);
        assert_eq!(items.len(), 2);
    }
}
