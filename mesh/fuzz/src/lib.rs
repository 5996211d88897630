//! Feeds parsers changed copies of good inputs. A target is a test in a module named `fuzz` that calls [`run`].
//!
//! Under `cargo test` each parser gets the same few cases every time. `scripts/fuzz` sets `WEFT_FUZZ_TIME` and
//! `WEFT_FUZZ_SEED`, and then long inputs also show whether a parser's time grows faster than its input.

mod edit;

use std::{cell::RefCell, env, time::Duration};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{RngAlgorithm, RngSeed, TestRunner},
};

use self::edit::{Input, Material};

const CASES_PER_ROUND: u32 = 200;
const SHORT_BYTES: usize = 16 << 10;

type Check = dyn Fn(&[u8]) -> Option<()>;

/// A parser, with what must hold for it.
pub struct Parser {
    name: &'static str,
    material: Material,
    check: Box<Check>,
}

/// The fields of an input that has several, between `¦`. Missing ones are empty.
pub fn fields<const N: usize>(text: &str) -> [&str; N] {
    let mut fields = text.splitn(N, '¦');
    [(); N].map(|()| fields.next().unwrap_or_default())
}

/// Runs each parser for its share of the time.
pub fn run<const N: usize>(parsers: [Parser; N]) {
    let time = env::var("WEFT_FUZZ_TIME").ok();
    let time = time.map(|time| humantime::parse_duration(&time).expect("a time such as 2m") / N as u32);
    let seed = env::var("WEFT_FUZZ_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let faults = Vec::from_iter(parsers.into_iter().filter_map(|mut parser| {
        parser.run(time, seed).err().map(|fault| format!("{}: {fault}", parser.name))
    }));
    assert!(faults.is_empty(), "with the seed {seed}:\n{}", faults.join("\n"));
}

/// Of the whole process, so long runs take one target at a time.
fn cpu_time() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may see its own usage");
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs())
}

impl Parser {
    /// `check` panics on a fault, and gives nothing if the parser refuses the input. It must take all the
    /// seeds. `words` are pieces of the syntax, between spaces.
    pub fn of_bytes(
        name: &'static str,
        seeds: &[impl AsRef<[u8]>],
        words: impl AsRef<[u8]>,
        check: impl Fn(&[u8]) -> Option<()> + 'static,
    ) -> Self {
        for seed in seeds.iter().map(AsRef::as_ref) {
            assert!(check(seed).is_some(), "{name} refuses its seed {}", seed.escape_ascii());
        }
        Self { name, material: Material::new(seeds, words.as_ref()), check: Box::new(check) }
    }

    /// The same, for a parser of UTF-8.
    pub fn of_text(
        name: &'static str,
        seeds: &[impl AsRef<[u8]>],
        words: &str,
        check: impl Fn(&str) -> Option<()> + 'static,
    ) -> Self {
        Self::of_bytes(name, seeds, words, move |bytes| check(&String::from_utf8_lossy(bytes)))
    }

    fn run(&mut self, time: Option<Duration>, seed: u64) -> Result<(), String> {
        let (start, mut rounds, mut taken) = (cpu_time(), 0, 0);
        while time.map_or(rounds == 0, |time| cpu_time() - start < time) {
            let runner = |cases, max_shrink_iters| {
                TestRunner::new(ProptestConfig {
                    cases,
                    max_shrink_iters,
                    rng_algorithm: RngAlgorithm::XorShift,
                    rng_seed: RngSeed::Fixed((seed << 32) + rounds),
                    failure_persistence: None,
                    ..ProptestConfig::default()
                })
            };
            let (material, good) = (&self.material, RefCell::new(Vec::new()));
            let inputs = (any::<u64>(), vec(any::<u64>(), 1..6))
                .prop_map(|(base, edits)| material.edited(base, &edits));
            let outcome = runner(CASES_PER_ROUND, 100).run(&inputs, |Input(bytes)| {
                good.borrow_mut().extend((self.check)(&bytes).map(|()| bytes));
                Ok(())
            });
            outcome.map_err(|fault| fault.to_string())?;
            if time.is_some() {
                let long = any::<[u64; 3]>().prop_map(|choices| material.stretchable(choices));
                let outcome = runner(1, 0).run(&long, |input| self.check_growth(|bytes| input.at(bytes)));
                outcome.map_err(|fault| fault.to_string())?;
            }
            (rounds, taken) = (rounds + 1, taken + good.borrow().len());
            self.material.keep(good.into_inner());
        }
        let (name, cases, time) = (self.name, rounds * u64::from(CASES_PER_ROUND), cpu_time() - start);
        println!("  {name}: {cases} cases, of which it took {taken}, in {time:.1?}");
        Ok(())
    }

    /// Four times the input may not take ten times as long. Small costs are mostly noise.
    fn check_growth(&self, input: impl Fn(usize) -> Vec<u8>) -> Result<(), TestCaseError> {
        let cost = |bytes| {
            let (input, start) = (input(bytes), cpu_time());
            (self.check)(&input);
            cpu_time() - start
        };
        let short = cost(SHORT_BYTES);
        let is_slow = || cost(4 * SHORT_BYTES) > 10 * short;
        prop_assert!(short.as_millis() < 20 || !(is_slow() && is_slow()), "its time grows too fast");
        Ok(())
    }
}
