//! Finished replies, until any source changes.

use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;

use crate::{
    catalog::Stamp,
    reply::{Read, Reply},
};

const MAX_BYTES: usize = 32 << 20;
/// What an entry takes besides its body and its texts.
const OVERHEAD: usize = 512;

pub(crate) struct Cache(Mutex<Entries>);

struct Entries {
    stamp: Stamp,
    replies: LruCache<Read, Arc<Reply>>,
    bytes: usize,
}

fn weight(read: &Read, reply: &Reply) -> usize {
    OVERHEAD + read.text_bytes() + reply.body.len()
}

impl Cache {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Entries { stamp: Stamp::default(), replies: LruCache::new_unbounded(), bytes: 0 }))
    }

    pub(crate) fn get(&self, stamp: Stamp, read: &Read) -> Option<Arc<Reply>> {
        let mut entries = self.0.lock();
        if entries.stamp != stamp {
            entries.replies.clear();
            (entries.stamp, entries.bytes) = (stamp, 0);
        }
        entries.replies.get(read).cloned()
    }

    /// `stamp` is from before the reply was made.
    pub(crate) fn put(&self, stamp: Stamp, read: &Read, reply: &Arc<Reply>) {
        let mut entries = self.0.lock();
        if entries.stamp != stamp || entries.replies.contains_key(read) {
            return;
        }
        entries.bytes += weight(read, reply);
        entries.replies.insert(read.clone(), reply.clone());
        while entries.bytes > MAX_BYTES
            && let Some((read, reply)) = entries.replies.remove_lru()
        {
            entries.bytes -= weight(&read, &reply);
        }
    }
}
