//! The kinds of fault, and what each is allowed to disturb.

use fastrand::Rng;

use super::{journal::Work, load::LEASE};
use crate::support::*;

/// A number names a side. A cut swallows the bytes of the connections that exist, for good. One that is
/// isolated cannot make new connections either, until the fault ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillGateway(usize),
    KillReplica(usize),
    KillReplicas,
    FreezeReplica(usize),
    IsolateReplicaFromCallers(usize),
    CutCallers,
    CrashPostgres,
    FreezePostgres,
    IsolateReplicaFromPostgres(usize),
    CutPostgres,
    KillRedis,
    FreezeRedis,
    IsolateSideFromRedis(usize),
    CutRedis,
}

use Fault::*;

impl Fault {
    /// Every kind once. After the first round side 0 is not killed, so that a leak there would show.
    pub fn round(number: usize, random: &mut Rng) -> Vec<Self> {
        let mut faults = vec![
            KillGateway(1),
            KillReplica(1),
            FreezeReplica(0),
            IsolateReplicaFromCallers(0),
            CutCallers,
            CrashPostgres,
            FreezePostgres,
            IsolateReplicaFromPostgres(0),
            CutPostgres,
            KillRedis,
            FreezeRedis,
            IsolateSideFromRedis(random.usize(..2)),
            CutRedis,
        ];
        if number == 1 {
            faults.extend([KillGateway(0), KillReplica(0), KillReplicas]);
        }
        random.shuffle(&mut faults);
        faults
    }

    /// Callers stay with the replica that they have fled to, so a fault of the other would test little.
    pub fn aimed_at(self, replica: usize) -> Self {
        match self {
            FreezeReplica(_) => FreezeReplica(replica),
            IsolateReplicaFromCallers(_) => IsolateReplicaFromCallers(replica),
            IsolateReplicaFromPostgres(_) => IsolateReplicaFromPostgres(replica),
            other => other,
        }
    }

    /// Those that could keep renewals from the database outlast a lease.
    pub fn length(self, random: &mut Rng) -> Duration {
        match self {
            KillReplicas
            | FreezeReplica(_)
            | IsolateReplicaFromCallers(_)
            | FreezePostgres
            | IsolateReplicaFromPostgres(_) => LEASE + ms(random.u64(500..1500)),
            CutCallers | CutPostgres | CutRedis => Duration::ZERO,
            _ => ms(random.u64(500..2500)),
        }
    }

    /// What must get done while it lasts.
    pub fn spared_work(self) -> &'static [Work] {
        match self {
            KillReplicas | CrashPostgres | FreezePostgres => &Work::WITHOUT_CONTROL_PLANE,
            CutCallers | CutPostgres | CutRedis => &[],
            _ => &Work::ALL,
        }
    }

    pub fn can_keep_replica_from_postgres(self, side: usize) -> bool {
        match self {
            FreezeReplica(own) | IsolateReplicaFromPostgres(own) => own == side,
            CrashPostgres | FreezePostgres | CutPostgres => true,
            _ => false,
        }
    }

    pub fn can_keep_gateway_from_mesh(self) -> bool {
        !matches!(self, KillGateway(_) | KillRedis | FreezeRedis | IsolateSideFromRedis(_) | CutRedis)
    }

    pub fn can_keep_gateway_from_redis(self, side: usize) -> bool {
        self == CutRedis || self.keeps_gateway_from_redis(side)
    }

    /// For as long as it lasts.
    pub fn keeps_gateway_from_redis(self, side: usize) -> bool {
        [KillRedis, FreezeRedis, IsolateSideFromRedis(side)].contains(&self)
    }
}
