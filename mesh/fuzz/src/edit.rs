//! Makes inputs from random numbers, which proptest chooses and shrinks.

use std::fmt;

const MAX_KEPT: usize = 512;
const MAX_KEPT_BYTES: usize = 1024;
/// What trips parsers of any syntax.
const COMMON_WORDS: &str = " |\t|\n|\r|\r\n|\0|\x7f|\u{85}|\u{a0}|\u{2028}|\u{feff}|\u{ffff}|é|İ|ß|中|😀|\\|\"|%|\
    0|-1|+1|255|65536|2147483648|4294967296|9223372036854775807|18446744073709551615|1e999";

pub(crate) struct Material {
    seeds: Vec<Vec<u8>>,
    /// Recent inputs that the parser took. Editing them further leads far from the seeds.
    kept: Vec<Vec<u8>>,
    words: Vec<Vec<u8>>,
}

pub(crate) struct Input(pub(crate) Vec<u8>);

/// An input whose second and fourth parts repeat.
#[derive(Debug)]
pub(crate) struct Stretchable([Input; 5]);

/// Several small choices from one number.
struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        let choice = self.0 % count as u64;
        self.0 /= count as u64;
        choice as usize
    }

    fn pick<'a>(&mut self, all: &'a [Vec<u8>]) -> &'a [u8] {
        &all[self.below(all.len())]
    }

    fn piece<'a>(&mut self, of: &'a [u8]) -> &'a [u8] {
        let rest = &of[self.below(of.len() + 1)..];
        &rest[..rest.len().min(1 + self.below(24))]
    }
}

impl Material {
    pub(crate) fn new(seeds: &[impl AsRef<[u8]>], words: &[u8]) -> Self {
        let words = words.split(|&byte| byte == b' ').chain(COMMON_WORDS.split('|').map(str::as_bytes));
        let seeds = Vec::from_iter(seeds.iter().map(|seed| seed.as_ref().to_vec()));
        Self { kept: seeds.clone(), seeds, words: words.map(Vec::from).collect() }
    }

    pub(crate) fn keep(&mut self, inputs: Vec<Vec<u8>>) {
        self.kept.extend(inputs.into_iter().filter(|input| input.len() <= MAX_KEPT_BYTES));
        self.kept.drain(..self.kept.len().saturating_sub(MAX_KEPT));
    }

    fn base(&self, dice: &mut Dice) -> &[u8] {
        let all = if dice.below(3) == 0 { &self.seeds } else { &self.kept };
        dice.pick(all)
    }

    pub(crate) fn edited(&self, base: u64, edits: &[u64]) -> Input {
        let mut bytes = self.base(&mut Dice(base)).to_vec();
        for mut dice in edits.iter().copied().map(Dice) {
            let at = dice.below(bytes.len() + 1);
            let (removed, added) = match dice.below(10) {
                0 => (1 + dice.below(8), Vec::new()),
                1 => (dice.below(2), vec![dice.below(256) as u8]),
                2 => (1, Vec::from_iter(bytes.get(at).map(|byte| byte ^ (1 << dice.below(7))))),
                3 => {
                    let character = char::from_u32(dice.below(0x1_2000) as u32).unwrap_or_default();
                    (0, character.to_string().into())
                }
                4 => {
                    let other = self.base(&mut dice);
                    (dice.below(8), dice.piece(other).to_vec())
                }
                5 => (0, dice.piece(&bytes).repeat(1 + dice.below(3))),
                6 => (1 + dice.below(8), dice.pick(&self.words).to_vec()),
                _ => (0, dice.pick(&self.words).to_vec()),
            };
            bytes.splice(at..bytes.len().min(at + removed), added);
        }
        Input(bytes)
    }

    pub(crate) fn stretchable(&self, [base, first, second]: [u64; 3]) -> Stretchable {
        let mut dice = Dice(base);
        let base = dice.pick(&self.seeds);
        let (start, rest) = base.split_at(dice.below(base.len() + 1));
        let (middle, end) = rest.split_at(dice.below(rest.len() + 1));
        let repeated = |mut dice: Dice, next: &[u8]| match dice.below(3) {
            0 => dice.pick(&self.words).to_vec(),
            1 => next[..next.len().min(1)].to_vec(),
            _ => next[..next.len().min(1 + dice.below(12))].to_vec(),
        };
        let (first, second) = (repeated(Dice(first), rest), repeated(Dice(second), end));
        Stretchable([start.into(), first, middle.into(), second, end.into()].map(Input))
    }
}

impl Stretchable {
    /// At about this length.
    pub(crate) fn at(&self, bytes: usize) -> Vec<u8> {
        let [start, first, middle, second, end] = self.0.each_ref().map(|part| &*part.0);
        let [first, second] = [first, second].map(|part| part.repeat(bytes / 2 / part.len().max(1)));
        [start, &first, middle, &second, end].concat()
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(&self.0) {
            Ok(text) => text.fmt(f),
            Err(_) => write!(f, "b\"{}\"", self.0.escape_ascii()),
        }
    }
}
