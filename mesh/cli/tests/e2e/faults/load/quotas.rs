//! Quotas hold, within the bounds of docs/routes.md. Each window has a key of its own, and gets more
//! calls at each gateway than its limit.

use std::cell::Cell;

use futures_util::future::join_all;

use super::{SIDES, Scene, echo};
use crate::{
    faults::{
        fault::Fault,
        journal::{Phase, Work},
    },
    support::*,
};

pub const LIMIT: usize = 6;
pub const WINDOW: Duration = secs(60);
const SHARE: usize = LIMIT / 2;
/// After this long without an answer, a gateway takes Redis to be down. A busy machine can cause that.
const REDIS_TIME: Duration = ms(500);

pub struct Quotas<'a> {
    scene: &'a Scene,
    held_to_limit: Cell<usize>,
    held_to_share: Cell<usize>,
}

#[derive(Debug, Default)]
struct Window {
    allowed: [usize; 2],
    /// Calls to a dead gateway, which may have been counted.
    lost: usize,
    slowest: Duration,
}

impl<'a> Quotas<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self { scene, held_to_limit: Cell::new(0), held_to_share: Cell::new(0) }
    }

    pub async fn run(&self) {
        for key in 0_u64.. {
            let began = Instant::now();
            self.judge(self.use_up(&key.to_string()).await, began);
            self.scene.journal.done(Work::QuotaWindow, began);
        }
    }

    async fn use_up(&self, key: &str) -> Window {
        let (gateways, mut window) = (self.scene.gateways.map(channel), Window::default());
        for _ in 0..=LIMIT {
            let began = Instant::now();
            let calls = gateways.iter().map(|gateway| echo(gateway, "/limited", Some(("x-key", key))));
            for (side, reply) in join_all(calls).await.into_iter().enumerate() {
                match reply {
                    Ok(_) => window.allowed[side] += 1,
                    Err(status) if ErrorKind::of(&status) == Some(ErrorKind::OverQuota) => {}
                    Err(_) if self.scene.journal.was_gateway_down(side, began) => window.lost += 1,
                    Err(status) => panic!("a call under a quota at {side}: {status:?}"),
                }
            }
            sleep(ms(60)).await;
            window.slowest = window.slowest.max(began.elapsed());
        }
        window
    }

    fn judge(&self, window: Window, began: Instant) {
        let (journal, total) = (&self.scene.journal, window.allowed.iter().sum::<usize>());
        let phases = journal.phases_since(began);
        let check = |holds: bool| assert!(holds, "{window:?} under a limit of {LIMIT}, in {phases:?}");
        let may_be_alone = SIDES.into_iter().filter(|&side| {
            window.slowest >= REDIS_TIME
                || journal.has_seen(began, |fault| fault.can_keep_gateway_from_redis(side))
        });
        let may_be_alone = may_be_alone.count();
        if may_be_alone == 0 {
            check(total <= LIMIT && total + window.lost >= LIMIT);
            return self.held_to_limit.update(|count| count + 1);
        }
        for side in SIDES {
            if matches!(phases[..], [Phase::Lasting(fault)] if fault.keeps_gateway_from_redis(side)) {
                check((1..=SHARE).contains(&window.allowed[side]));
                self.held_to_share.update(|count| count + 1);
            }
        }
        // Beside what Redis grants, a gateway without it allows its share. An empty Redis grants all again.
        let grants = if phases.contains(&Phase::Ending(Fault::KillRedis)) { 2 } else { 1 };
        check((1..=grants * LIMIT + may_be_alone * SHARE).contains(&total));
    }

    pub fn assert_all_bounds_were_tried(&self) {
        let (to_limit, to_share) = (self.held_to_limit.get(), self.held_to_share.get());
        println!("quotas: {to_limit} windows kept exactly to the limit, and {to_share} to a gateway's share");
        // Two faults take Redis from both gateways, and one from one.
        assert!(to_limit >= 25 && to_share >= 5);
    }
}
