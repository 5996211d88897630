//! Shares work out among the replicas that are running.

use sha2::{Digest, Sha256};

/// One replica's part. Each piece of work goes to the replica that scores highest for it, so one that
/// comes or goes moves only its own pieces.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Share {
    pub(crate) own: String,
    pub(crate) others: Vec<String>,
}

impl Share {
    /// That of a replica that knows of no other.
    pub(crate) fn whole() -> Self {
        Self { own: uuid::Uuid::new_v4().simple().to_string(), others: Vec::new() }
    }

    pub(crate) fn has(&self, service: &str, piece: &str) -> bool {
        // Replicas of different releases must agree, which the standard library's hashers do not promise.
        let score = |replica: &str| Sha256::digest([replica, service, piece].join(" "));
        self.others.iter().all(|other| score(other)[..] < score(&self.own)[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_has_one_replica_and_keeps_it_when_another_leaves() {
        let pieces_of = |own: &str, others: &[&str]| {
            let share = Share { own: own.into(), others: others.iter().map(ToString::to_string).collect() };
            Vec::from_iter((0..900).filter(|piece| share.has("orders", &piece.to_string())))
        };
        let parts = [pieces_of("a", &["b", "c"]), pieces_of("b", &["a", "c"]), pieces_of("c", &["a", "b"])];
        assert!(parts.iter().all(|part| (250..350).contains(&part.len())));
        let mut all = parts.concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..900));
        let after = pieces_of("a", &["b"]);
        assert!(parts[0].iter().all(|piece| after.contains(piece)));
    }
}
