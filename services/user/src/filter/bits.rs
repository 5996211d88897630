//! A Bloom filter's bits, in this process or in Redis, with the revision up to which they are complete.

use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use redis::Script;
use weft_store::RedisLink;

/// The revision is in the same Redis string as the bits, so that neither can be lost without the other.
const HEADER_BITS: u64 = 64;
const REVISION: &str = "local revision = redis.call('BITFIELD', KEYS[1], 'GET', 'i64', 0)[1] - 1";

static TEST: LazyLock<Script> = LazyLock::new(|| {
    let test = "for i = 1, #ARGV do if redis.call('GETBIT', KEYS[1], ARGV[i]) == 0 then return {revision, 0} end end";
    Script::new(&format!("{REVISION} {test} return {{revision, 1}}"))
});
static ADD: LazyLock<Script> = LazyLock::new(|| {
    Script::new(&format!(
        "{REVISION} if revision ~= tonumber(ARGV[1]) then return end
        for i = 3, #ARGV do redis.call('SETBIT', KEYS[1], ARGV[i], 1) end
        redis.call('BITFIELD', KEYS[1], 'SET', 'i64', 0, ARGV[2] + 1)"
    ))
});
static REPLACE: LazyLock<Script> = LazyLock::new(|| Script::new("redis.call('SET', KEYS[1], ARGV[1])"));

/// Bit 0 is the highest of the first byte, as in Redis. The header holds the revision plus one.
#[derive(Default)]
pub(super) struct Image(Vec<u8>);

pub(super) enum Bits {
    Local(RwLock<Image>),
    Redis(Arc<RedisLink>, String),
}

impl Image {
    pub(super) fn new(bits: u64, revision: i64) -> Self {
        let mut image = Self(vec![0; (HEADER_BITS + bits).div_ceil(8) as usize]);
        image.set_revision(revision);
        image
    }

    pub(super) fn set(&mut self, position: u64) {
        self.0[((HEADER_BITS + position) / 8) as usize] |= 0x80 >> (position % 8);
    }

    pub(super) fn has(&self, position: u64) -> bool {
        self.0
            .get(((HEADER_BITS + position) / 8) as usize)
            .is_some_and(|byte| byte & (0x80 >> (position % 8)) != 0)
    }

    fn revision(&self) -> i64 {
        self.0.first_chunk().map_or(0, |header| i64::from_be_bytes(*header)) - 1
    }

    fn set_revision(&mut self, revision: i64) {
        self.0[..8].copy_from_slice(&(revision + 1).to_be_bytes());
    }
}

/// Each method gives nothing while Redis is away.
impl Bits {
    /// The revision, which is -1 if there is no filter, and whether all these bits are set.
    pub(super) async fn test(&self, mut positions: impl Iterator<Item = u64>) -> Option<(i64, bool)> {
        match self {
            Self::Local(image) => {
                let image = image.read();
                Some((image.revision(), positions.all(|position| image.has(position))))
            }
            Self::Redis(link, key) => link.run(TEST.key(key).arg(in_redis(positions))).await.ok(),
        }
    }

    /// Moves the filter from one revision to a later one, unless another replica has.
    pub(super) async fn add(&self, from: i64, to: i64, positions: Vec<u64>) -> Option<()> {
        match self {
            Self::Local(image) => {
                let mut image = image.write();
                positions.into_iter().for_each(|position| image.set(position));
                image.set_revision(to);
                Some(())
            }
            Self::Redis(link, key) => {
                link.run(ADD.key(key).arg(from).arg(to).arg(in_redis(positions.into_iter()))).await.ok()
            }
        }
    }

    pub(super) async fn replace(&self, new: Image) -> Option<()> {
        match self {
            Self::Local(image) => {
                *image.write() = new;
                Some(())
            }
            Self::Redis(link, key) => link.run(REPLACE.key(key).arg(&new.0[..])).await.ok(),
        }
    }
}

fn in_redis(positions: impl Iterator<Item = u64>) -> Vec<u64> {
    positions.map(|position| HEADER_BITS + position).collect()
}
