//! A Bloom filter of the names that are taken. It follows the log of changes, and is believed only while
//! it is known to be complete.

mod bits;

use std::{f64::consts::LN_2, sync::Arc, time::Duration};

use sha2::{Digest, Sha256};
use sqlx::AnyConnection;
use tokio::time;
use weft_store::{Database, RedisLink};

use self::bits::{Bits, Image};
use crate::{
    Settings,
    changes::{self, Changes},
};

/// How often Redis is checked for a filter that was lost.
const CHECK: Duration = Duration::from_secs(1);
/// A Redis that is full would otherwise have every name read again each second.
const AFTER_FAILED_BUILD: Duration = Duration::from_secs(30);
const NAMES_PER_READ: i64 = 2000;

pub(crate) struct Filter {
    size: u64,
    hashes: u64,
    /// Keeps anyone from choosing names that fill the filter.
    salt: String,
    bits: Bits,
}

impl Filter {
    pub(crate) fn new(settings: &Settings, salt: &str, redis: Option<Arc<RedisLink>>) -> Self {
        let per_name = -settings.false_positive_rate.ln() / (LN_2 * LN_2);
        let (size, hashes) = (
            (per_name * f64::from(settings.expected_names)).ceil() as u64,
            (per_name * LN_2).round().max(1.0) as u64,
        );
        let key = format!("weft:v1:user:names:{}:{size}:{hashes}", hex::encode(&Sha256::digest(salt)[..8]));
        let bits = redis.map_or_else(|| Bits::Local(Default::default()), |link| Bits::Redis(link, key));
        Self { size, hashes, salt: salt.to_owned(), bits }
    }

    /// False also when it cannot tell.
    pub(crate) async fn is_surely_free(&self, name: &str, changes: &Changes) -> bool {
        let Some(needed) = changes.known_revision() else { return false };
        matches!(self.bits.test(self.positions(name)).await, Some((revision, false)) if revision >= needed)
    }

    pub(crate) async fn maintain(&self, database: &Database, changes: &Changes) {
        let mut head = changes.head.subscribe();
        loop {
            if let Bits::Redis(link, _) = &self.bits {
                let _ = link.connect().await;
            }
            while self.advance(database).await == Some(true) {}
            let _ = time::timeout(CHECK, head.changed()).await;
        }
    }

    /// Says whether there may be more to do.
    async fn advance(&self, database: &Database) -> Option<bool> {
        let (revision, _) = self.bits.test(std::iter::empty()).await?;
        match changes::after(database, revision).await.ok()? {
            (_, Some(changes)) if changes.is_empty() => return Some(false),
            (_, Some(changes)) => {
                let positions = changes.iter().flat_map(|change| self.positions(&change.username)).collect();
                self.bits.add(revision, revision + changes.len() as i64, positions).await?;
            }
            (end, None) => {
                if self.bits.replace(self.build(database, end).await?).await.is_none() {
                    tracing::warn!(
                        "cannot store the filter of usernames in Redis; checks go to the database"
                    );
                    time::sleep(AFTER_FAILED_BUILD).await;
                }
            }
        }
        Some(true)
    }

    /// Names that come during the scan are in the log after `revision`.
    async fn build(&self, database: &Database, revision: i64) -> Option<Image> {
        let (mut image, mut last) = (Image::new(self.size, revision), String::new());
        loop {
            let read = async |connection: &mut AnyConnection| {
                let sql = "SELECT username FROM users WHERE username > $1 ORDER BY username LIMIT $2";
                Ok(sqlx::query_scalar(sql).bind(last).bind(NAMES_PER_READ).fetch_all(connection).await?)
            };
            let mut names: Vec<String> = database.read(read).await.ok()?;
            names.iter().flat_map(|name| self.positions(name)).for_each(|position| image.set(position));
            let Some(name) = names.pop() else { return Some(image) };
            last = name;
        }
    }

    fn positions(&self, name: &str) -> impl Iterator<Item = u64> + use<> {
        let hash = Sha256::new_with_prefix(&self.salt).chain_update(name).finalize();
        let [start, step] = [0, 1].map(|index| u64::from_le_bytes(hash.as_chunks().0[index]));
        let size = self.size;
        (0..self.hashes).map(move |index| start.wrapping_add(index.wrapping_mul(step)) % size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_filter_has_every_name_and_about_its_rate_of_false_positives() {
        let filter = Filter::new(&Settings { expected_names: 10_000, ..Settings::default() }, "salt", None);
        assert_eq!((filter.size, filter.hashes), (95_851, 7));
        let mut image = Image::new(filter.size, 0);
        (0..10_000)
            .flat_map(|n| filter.positions(&format!("taken{n}")))
            .for_each(|position| image.set(position));
        let hits = |prefix| {
            (0..10_000)
                .filter(|n| filter.positions(&format!("{prefix}{n}")).all(|bit| image.has(bit)))
                .count()
        };
        assert_eq!(hits("taken"), 10_000);
        assert!((60..=140).contains(&hits("free")), "{}", hits("free"));
    }
}
