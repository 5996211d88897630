//! The rows: a queue, its store, and how durable the two are.

use clap::ValueEnum;

use crate::{arguments, sample};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum System {
    WeftSqlite,
    #[value(name = "beanstalkd-50ms")]
    Beanstalkd50ms,
    BeanstalkdAlways,
    WeftRedisAlways,
    BullmqAlways,
    WeftRedisEverysec,
    BullmqEverysec,
    WeftPostgres,
}

/// Each Weft, with a peer that it is held against.
const RIVALS: [(System, System); 4] = [
    (System::WeftSqlite, System::Beanstalkd50ms),
    (System::WeftSqlite, System::BeanstalkdAlways),
    (System::WeftRedisAlways, System::BullmqAlways),
    (System::WeftRedisEverysec, System::BullmqEverysec),
];

impl System {
    pub fn name(self) -> String {
        arguments::name(&self)
    }

    pub fn is_beanstalkd(self) -> bool {
        matches!(self, Self::Beanstalkd50ms | Self::BeanstalkdAlways)
    }

    pub fn is_bullmq(self) -> bool {
        matches!(self, Self::BullmqAlways | Self::BullmqEverysec)
    }

    pub fn uses_redis(self) -> bool {
        self.is_bullmq() || matches!(self, Self::WeftRedisAlways | Self::WeftRedisEverysec)
    }

    /// Whether it replies before the sync.
    pub fn is_relaxed(self) -> bool {
        matches!(self, Self::Beanstalkd50ms | Self::WeftRedisEverysec | Self::BullmqEverysec)
    }

    /// The first two cells of its row.
    pub fn cells(self) -> String {
        let durability = match self {
            Self::WeftSqlite | Self::WeftPostgres => "Synced before each reply",
            Self::Beanstalkd50ms => "A sync per 50 ms (`-f 50`)",
            Self::BeanstalkdAlways => "A sync per write (`-f 0`)",
            Self::WeftRedisAlways | Self::BullmqAlways => "Synced before each reply (`always`)",
            Self::WeftRedisEverysec | Self::BullmqEverysec => "A sync per second (`everysec`)",
        };
        format!("{} | {durability}", self.name())
    }
}

/// Ends a table with the ratio of each pair of rivals that it has.
pub fn print_ratios(metric: &str, figures: &[(System, f64)]) {
    let figure = |wanted| figures.iter().find(|(system, _)| *system == wanted).map(|(_, figure)| figure);
    println!();
    for (weft, peer) in RIVALS {
        if let Some((ours, theirs)) = figure(weft).zip(figure(peer)) {
            println!("{} ÷ {}: {metric} {}\n", weft.name(), peer.name(), sample::times(ours / theirs));
        }
    }
}
