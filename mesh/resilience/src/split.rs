//! Shares calls out by weight.

/// Arms with their weights. One of weight zero is never drawn.
#[derive(Clone, Debug)]
pub struct Split<T>(pub Vec<(u32, T)>);

impl<T> Split<T> {
    /// Every arm.
    pub fn arms(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, arm)| arm)
    }

    /// Draws among the `allowed` arms. One that is not `healthy` yields its share, unless none is.
    pub fn draw(&self, allowed: impl Fn(&T) -> bool, healthy: impl Fn(&T) -> bool) -> Option<&T> {
        if let [(1.., only)] = &self.0[..] {
            return allowed(only).then_some(only);
        }
        self.draw_from(|arm| allowed(arm) && healthy(arm)).or_else(|| self.draw_from(&allowed))
    }

    fn draw_from(&self, usable: impl Fn(&T) -> bool) -> Option<&T> {
        let mut seen = 0;
        self.0.iter().filter(|(weight, arm)| *weight > 0 && usable(arm)).fold(None, |kept, (weight, arm)| {
            seen += u64::from(*weight);
            if fastrand::u64(..seen) < u64::from(*weight) { Some(arm) } else { kept }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percentages(healthy: [bool; 4]) -> [u32; 4] {
        fastrand::seed(3);
        let (split, mut counts) = (Split(vec![(60, 0), (30, 1), (10, 2), (0, 3)]), [0; 4]);
        (0..100_000).for_each(|_| counts[*split.draw(|_| true, |&arm| healthy[arm]).unwrap()] += 1);
        counts.map(|count| (count + 500) / 1000)
    }

    #[test]
    fn an_unhealthy_arm_yields_its_share_in_proportion() {
        assert_eq!(percentages([true; 4]), [60, 30, 10, 0]);
        assert_eq!(percentages([false, true, true, true]), [0, 75, 25, 0]);
        assert_eq!(percentages([false, false, false, true]), [60, 30, 10, 0]);
    }
}
