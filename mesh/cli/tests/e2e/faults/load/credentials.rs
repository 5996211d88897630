//! An acknowledged login or access token works on both sides until it is revoked, and then stays refused.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
};

use futures_util::future::join_all;
use tokio::{sync::Mutex, time::timeout};

use super::{SIDES, Scene, converges, same};
use crate::{
    faults::{fault::Fault, journal::Work},
    support::*,
};

/// So that a fault meets the revocation of some that were in use before it.
const KEPT: usize = 3;
/// A frozen replica must not hold up the load.
const PROBE_TIME: Duration = secs(1);

pub struct Credential {
    pub name: String,
    pub secret: String,
}

pub trait Kind {
    const GRANT: Work;
    const REVOKE: Work;
    /// What revoking answers if there is nothing to revoke.
    const UNKNOWN: Code;
    /// How long after its revocation is acknowledged a credential may still pass.
    const GRACE: Duration;

    async fn grant(&self, number: usize) -> Result<Credential, Status>;
    async fn revoke(&self, credential: &Credential, attempt: usize) -> Result<(), Status>;
    async fn present(&self, credential: &Credential, side: usize) -> Result<(), Status>;
    /// Whether this side may hear of a revocation only when the fault is over.
    fn can_be_late(fault: Fault, side: usize) -> bool;
}

struct Revoked {
    credential: Credential,
    /// Nothing if the acknowledgement was lost.
    acknowledged: Option<Instant>,
    was_refused: [Cell<bool>; 2],
}

pub struct Credentials<'a, K> {
    scene: &'a Scene,
    kind: K,
    valid: Mutex<VecDeque<Credential>>,
    revoked: RefCell<Vec<Rc<Revoked>>>,
    prompt_refusals: Cell<usize>,
}

impl<'a, K: Kind> Credentials<'a, K> {
    pub fn new(scene: &'a Scene, kind: K) -> Self {
        Self {
            scene,
            kind,
            valid: Mutex::default(),
            revoked: RefCell::default(),
            prompt_refusals: Cell::new(0),
        }
    }

    pub async fn run(&self) {
        tokio::join!(self.churn(), join_all(SIDES.map(|side| self.keep_trying_the_revoked(side))));
    }

    async fn churn(&self) {
        for number in 0.. {
            sleep(ms(300)).await;
            let mut valid = self.valid.lock().await;
            valid.extend(self.scene.journal.attempt(K::GRANT, self.kind.grant(number)).await);
            if valid.len() > KEPT {
                let revoked = self.revoke(valid.pop_front().unwrap()).await;
                self.revoked.borrow_mut().push(Rc::new(revoked));
            }
        }
    }

    async fn revoke(&self, credential: Credential) -> Revoked {
        // Only a side that has it in its cache could go on honouring it.
        join_all(SIDES.map(|side| timeout(ms(200), self.kind.present(&credential, side)))).await;
        let mut attempt = 0;
        let acknowledged = loop {
            match self.scene.journal.attempt(K::REVOKE, self.kind.revoke(&credential, attempt)).await {
                Ok(()) => break Some(Instant::now()),
                Err(status) if status.code() == K::UNKNOWN => {
                    assert!(attempt > 0, "{} was lost", credential.name);
                    break None;
                }
                Err(_) => sleep(ms(200)).await,
            }
            attempt += 1;
        };
        Revoked { credential, acknowledged, was_refused: Default::default() }
    }

    /// Tries in turn the latest whose grace is over, and any.
    async fn keep_trying_the_revoked(&self, side: usize) {
        for is_latest in [true, false].into_iter().cycle() {
            sleep(ms(100)).await;
            let revoked = {
                let all = self.revoked.borrow();
                let is_due =
                    |revoked: &&Rc<Revoked>| revoked.acknowledged.is_none_or(|at| at.elapsed() >= K::GRACE);
                if is_latest { all.iter().rfind(is_due) } else { fastrand::choice(&*all).filter(is_due) }
                    .cloned()
            };
            if let Some(revoked) = revoked {
                self.try_revoked(&revoked, side).await;
            }
        }
    }

    async fn try_revoked(&self, revoked: &Revoked, side: usize) {
        let (journal, name) = (&self.scene.journal, &revoked.credential.name);
        let was_refused = revoked.was_refused[side].get();
        let Ok(reply) = timeout(PROBE_TIME, self.kind.present(&revoked.credential, side)).await else {
            return;
        };
        let must_know =
            revoked.acknowledged.filter(|at| !journal.has_seen(*at, |fault| K::can_be_late(fault, side)));
        match (reply, must_know) {
            (Ok(()), Some(at)) => {
                panic!(
                    "side {side} honours {name} {:?} late, in {:?}",
                    at.elapsed(),
                    journal.phases_since(at)
                )
            }
            (Ok(()), None) => assert!(!was_refused, "side {side} honours {name} again"),
            (Err(status), _) if status.code() == Code::Unauthenticated => {
                revoked.was_refused[side].set(true);
                self.prompt_refusals.update(|count| count + usize::from(must_know.is_some() && !was_refused));
            }
            (Err(_), _) => {}
        }
    }

    pub async fn audit(&self) {
        let valid = self.valid.lock().await;
        let revoked = self.revoked.borrow().clone();
        for side in SIDES {
            for credential in &*valid {
                let honours = async || Ok(self.kind.present(credential, side).await?);
                converges(&format!("side {side} honours {}", credential.name), honours).await;
            }
            for revoked in revoked.iter().filter(|revoked| !revoked.was_refused[side].get()) {
                converges(&format!("side {side} refuses {}", revoked.credential.name), async || {
                    let reply = self.kind.present(&revoked.credential, side).await;
                    same(reply.map_err(|status| status.code()), Err(Code::Unauthenticated))
                })
                .await;
                revoked.was_refused[side].set(true);
            }
        }
    }

    pub fn assert_prompt_refusals_were_seen(&self) {
        println!(
            "{:?}: {} first tries were refused as promptly as promised",
            K::REVOKE,
            self.prompt_refusals.get()
        );
        assert!(self.prompt_refusals.get() >= 10);
    }
}
