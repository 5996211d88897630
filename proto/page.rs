//! Paging, the same for every list.

use prost::Message;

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
