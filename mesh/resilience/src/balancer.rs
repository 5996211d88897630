//! Picks an instance for each call: the less loaded of two drawn by weight.

use tokio::time::Instant;

use crate::Vitals;

/// Random draws before a scan takes over.
const DRAWS: usize = 4;

/// An instance as the balancer sees it.
#[derive(Clone, Debug)]
pub struct Member<T> {
    /// What [`Balancer::pick`] returns.
    pub instance: T,
    /// Its share of calls. Zero counts as one.
    pub weight: u32,
    /// Whether it is in the caller's zone.
    pub local: bool,
}

/// An immutable set of instances. Their changing state is in their [`Vitals`].
#[derive(Debug)]
pub struct Balancer<T> {
    /// Local members first.
    slots: Vec<Slot<T>>,
    locals: usize,
}

/// Owns the tickets `start..start + weight` of the weighted draw.
#[derive(Debug)]
struct Slot<T> {
    instance: T,
    start: u64,
    weight: u64,
}

impl<T: AsRef<Vitals>> Balancer<T> {
    /// A balancer over these members.
    pub fn new(mut members: Vec<Member<T>>) -> Self {
        members.sort_by_key(|member| !member.local);
        let locals = members.partition_point(|member| member.local);
        let mut next = 0;
        let slots = members.into_iter().map(|member| {
            let slot = Slot { instance: member.instance, start: next, weight: member.weight.max(1).into() };
            next += slot.weight;
            slot
        });
        Self { slots: slots.collect(), locals }
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Whether some member is not ejected.
    pub fn has_healthy(&self, now: Instant) -> bool {
        self.slots.iter().any(|slot| !slot.instance.as_ref().is_ejected(now))
    }

    /// Picks among the `allowed` members: a local one if it can, and an ejected one only if all are.
    pub fn pick(&self, now: Instant, allowed: impl Fn(&T) -> bool) -> Option<&T> {
        if let [only] = &self.slots[..] {
            return Some(&only.instance).filter(|instance| allowed(instance));
        }
        let healthy = |instance: &T| allowed(instance) && !instance.as_ref().is_ejected(now);
        pick_from(&self.slots[..self.locals], healthy)
            .or_else(|| pick_from(&self.slots, healthy))
            .or_else(|| pick_from(&self.slots, &allowed))
    }
}

fn pick_from<T: AsRef<Vitals>>(slots: &[Slot<T>], usable: impl Fn(&T) -> bool) -> Option<&T> {
    let first = draw(slots, None, &usable)?;
    let load = |slot: &Slot<T>| u64::from(slot.instance.as_ref().load());
    // A tie goes to the first draw, so that idle instances are called by weight.
    let second = (load(first) > 0).then(|| draw(slots, Some(first), &usable)).flatten();
    let lighter = second.filter(|second| load(second) * first.weight < load(first) * second.weight);
    Some(&lighter.unwrap_or(first).instance)
}

fn draw<'a, T>(
    slots: &'a [Slot<T>],
    except: Option<&Slot<T>>,
    usable: impl Fn(&T) -> bool,
) -> Option<&'a Slot<T>> {
    let (gap_start, gap) = except.map_or((u64::MAX, 0), |slot| (slot.start, slot.weight));
    let tickets = slots.last().map(|last| last.start + last.weight - gap).filter(|&tickets| tickets > 0)?;
    for _ in 0..DRAWS {
        let ticket = fastrand::u64(..tickets);
        let ticket = if ticket >= gap_start { ticket + gap } else { ticket };
        let slot = &slots[slots.partition_point(|slot| slot.start <= ticket) - 1];
        if usable(&slot.instance) {
            return Some(slot);
        }
    }
    let mut seen = 0;
    slots.iter().filter(|slot| slot.start != gap_start && usable(&slot.instance)).fold(None, |kept, slot| {
        seen += slot.weight;
        if fastrand::u64(..seen) < slot.weight { Some(slot) } else { kept }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Debug)]
    struct Node(usize, Vitals);

    impl AsRef<Vitals> for Node {
        fn as_ref(&self) -> &Vitals {
            &self.1
        }
    }

    fn node(index: usize, weight: u32, local: bool) -> Member<Node> {
        Member { instance: Node(index, Vitals::default()), weight, local }
    }

    fn shares(members: Vec<Member<Node>>, hold: bool) -> Vec<u32> {
        fastrand::seed(7);
        let mut counts = vec![0; members.len()];
        let balancer = Balancer::new(members);
        for _ in 0..10_000 {
            let node = balancer.pick(Instant::now(), |_| true).unwrap();
            counts[node.0] += 1;
            if hold {
                node.1.enter();
            }
        }
        counts.iter().map(|count| (count + 250) / 500 * 5).collect()
    }

    #[test]
    fn calls_follow_the_weights_both_idle_and_loaded() {
        for hold in [false, true] {
            assert_eq!(
                shares(vec![node(0, 1, false), node(1, 3, false), node(2, 6, false)], hold),
                [10, 30, 60]
            );
        }
    }

    #[test]
    fn a_busy_instance_gets_nothing_while_another_is_idle() {
        let members = vec![node(0, 100, false), node(1, 1, false)];
        members[0].instance.1.enter();
        assert_eq!(shares(members, false), [0, 100]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_pick_is_from_the_best_class_that_has_a_member(
            specs in prop::collection::vec((0..50u32, any::<[bool; 3]>(), 0..4u32), 0..12),
        ) {
            let now = Instant::now();
            let members = specs.iter().enumerate().map(|(index, &(weight, [local, ejected, _], load))| {
                let member = node(index, weight, local);
                (0..load).for_each(|_| member.instance.1.enter());
                if ejected {
                    member.instance.1.unreachable(now);
                }
                member
            });
            let balancer = Balancer::new(members.collect());
            let class = |[local, ejected, allowed]: [bool; 3]| allowed.then_some(if ejected { 2 } else { u8::from(!local) });
            let picked = balancer.pick(now, |node| specs[node.0].1[2]);
            prop_assert_eq!(picked.map(|node| class(specs[node.0].1)), specs.iter().filter_map(|spec| class(spec.1)).min().map(Some));
        }
    }
}
