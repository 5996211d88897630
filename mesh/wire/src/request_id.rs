//! The id that follows a call through the mesh.

use std::cell::RefCell;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

/// The header that carries it.
pub static HEADER: HeaderName = HeaderName::from_static("x-request-id");

const MAX_LENGTH: usize = 128;
/// 80 random bits.
const LENGTH: usize = 20;
/// The hexadecimal digits.
const ALPHABET: &[u8; 16] = b"0123456789abcdef";
const IDS_PER_BATCH: usize = 128;

thread_local! {
    /// Ids are slices of one allocation, so making and cloning one allocates nothing.
    static BATCH: RefCell<Bytes> = const { RefCell::new(Bytes::new()) };
}

/// The caller's id if it is fit for a log (up to 128 visible ASCII characters), or else a new one.
pub fn keep_or_make(given: Option<&HeaderValue>) -> HeaderValue {
    let is_fit = |id: &&HeaderValue| {
        (1..=MAX_LENGTH).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
    };
    let mut id = given.filter(is_fit).cloned().unwrap_or_else(make);
    // It differs on every call, so it would only push useful entries out of the HPACK table.
    id.set_sensitive(true);
    id
}

/// An id from [`keep_or_make`] as text.
pub fn text(id: &HeaderValue) -> &str {
    id.to_str().unwrap_or_default()
}

fn make() -> HeaderValue {
    BATCH.with_borrow_mut(|batch| {
        if batch.is_empty() {
            let mut random = vec![0; LENGTH * IDS_PER_BATCH];
            // Left alone, fastrand seeds itself from the clock, which replicas can share.
            fastrand::Rng::with_seed(getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)))
                .fill(&mut random);
            random.iter_mut().for_each(|byte| *byte = ALPHABET[usize::from(*byte & 15)]);
            *batch = random.into();
        }
        HeaderValue::from_maybe_shared(batch.split_to(LENGTH)).expect("hexadecimal digits")
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn made_ids_differ() {
        assert_eq!((0..10_000).map(|_| keep_or_make(None)).collect::<HashSet<_>>().len(), 10_000);
    }

    #[test]
    fn only_a_fit_id_is_kept() {
        let kept = |id: &str| keep_or_make(Some(&id.parse().unwrap())) == id;
        assert!(kept("order-17"));
        assert!(!kept("") && !kept("two words") && !kept(&"x".repeat(129)));
    }
}
