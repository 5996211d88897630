//! Spring's `${key}` and `${key:default}`. They see only the settings, never the environment.

use std::collections::HashMap;

use weft_proto::{Error, ErrorKind};

use super::Values;

const MAX_DEPTH: usize = 100;
/// Ten keys that each name the next ten times would otherwise fill the memory.
const MAX_FILLED_BYTES: usize = 16 << 20;

#[derive(Clone, Default)]
struct Filled {
    text: String,
    is_secret: bool,
}

struct Resolver<'v, 'a> {
    values: &'v Values<'a>,
    done: HashMap<usize, Filled>,
    /// The values that wait for the current one.
    chain: Vec<usize>,
    filled_bytes: usize,
}

impl Values<'_> {
    /// Fills the placeholders in all values. One that names nothing and has no default stays, and so does
    /// one that names an encrypted value. What was decrypted is never searched for placeholders.
    pub fn resolve(&mut self) -> Result<(), Error> {
        let mut resolver = Resolver::new(self);
        (0..self.0.len()).try_for_each(|index| resolver.finish(index, 0))?;
        for (index, Filled { text, is_secret }) in resolver.done {
            (self.0[index].text, self.0[index].is_secret) = (text.into(), is_secret);
        }
        Ok(())
    }

    /// Fills these values into the placeholders of a text.
    pub fn fill(&self, text: &str) -> Result<String, Error> {
        Resolver::new(self).fill(text, 0).map(|filled| filled.text)
    }
}

impl<'v, 'a> Resolver<'v, 'a> {
    fn new(values: &'v Values<'a>) -> Self {
        Self { values, done: HashMap::new(), chain: Vec::new(), filled_bytes: 0 }
    }

    /// Puts a value in `done`, if it has placeholders.
    fn finish(&mut self, index: usize, depth: usize) -> Result<(), Error> {
        let value = &self.values.0[index];
        if value.is_secret || self.done.contains_key(&index) || !value.text.contains("${") {
            return Ok(());
        }
        let start_of_cycle = self.chain.iter().position(|&waiting| waiting == index);
        self.chain.push(index);
        if let Some(start) = start_of_cycle {
            let keys: Vec<_> = self.chain[start..].iter().map(|&index| self.key(index)).collect();
            return Err(
                ErrorKind::ConfigBroken.because(format!("placeholders form a cycle: {}", keys.join(" -> ")))
            );
        }
        let filled = self.fill(&value.text, depth)?;
        self.chain.pop();
        self.done.insert(index, filled);
        Ok(())
    }

    fn fill(&mut self, mut text: &str, depth: usize) -> Result<Filled, Error> {
        if depth > MAX_DEPTH {
            return Err(self.too_much(&format!("are nested more than {MAX_DEPTH} deep")));
        }
        let mut filled = Filled::default();
        while let Some(start) = text.find("${") {
            if let Some(before) = text[..start].strip_suffix('\\') {
                filled.text.extend([before, "${"]);
                text = &text[start + 2..];
                continue;
            }
            let Some(length) = find_outside_braces(&text[start + 2..], b'}') else { break };
            let end = start + 2 + length;
            filled.text += &text[..start];
            match self.replacement(&text[start + 2..end], depth + 1)? {
                Some(part) => {
                    self.filled_bytes += part.text.len();
                    if self.filled_bytes > MAX_FILLED_BYTES {
                        return Err(self.too_much("expand to more than 16 MiB"));
                    }
                    filled.text += &part.text;
                    filled.is_secret |= part.is_secret;
                }
                None => filled.text += &text[start..=end],
            }
            text = &text[end + 1..];
        }
        filled.text += text;
        Ok(filled)
    }

    fn replacement(&mut self, inner: &str, depth: usize) -> Result<Option<Filled>, Error> {
        // A key can have a colon in it.
        let colon = find_outside_braces(inner, b':').filter(|_| !self.values.0.contains_key(inner));
        let key = self.fill(&inner[..colon.unwrap_or(inner.len())], depth)?.text;
        match self.values.0.get_full(&*key) {
            Some((.., value)) if value.is_sealed() => Ok(None),
            Some((index, _, value)) => {
                self.finish(index, depth)?;
                let as_it_is = || Filled { text: value.text.to_string(), is_secret: value.is_secret };
                Ok(Some(self.done.get(&index).cloned().unwrap_or_else(as_it_is)))
            }
            None => colon.map(|colon| self.fill(&inner[colon + 1..], depth)).transpose(),
        }
    }

    fn key(&self, index: usize) -> &'a str {
        self.values.0.get_index(index).map_or("", |(key, _)| key)
    }

    fn too_much(&self, what: &str) -> Error {
        let place = self.chain.first().map_or("the file", |&index| self.key(index));
        ErrorKind::ConfigBroken.because(format!("the placeholders of {place} {what}"))
    }
}

fn find_outside_braces(text: &str, wanted: u8) -> Option<usize> {
    let mut depth = 0_usize;
    text.bytes().position(|byte| {
        let is_found = depth == 0 && byte == wanted;
        depth = depth.saturating_add_signed(isize::from(byte == b'{') - isize::from(byte == b'}'));
        is_found
    })
}

#[cfg(test)]
mod tests {
    use weft_proto::config::ValueKind;

    use super::*;
    use crate::config::Value;

    fn values<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Values<'a> {
        Values(pairs.into_iter().map(|(key, text)| (key, Value::new(text, ValueKind::Unspecified))).collect())
    }

    #[test]
    fn placeholders_resolve_as_in_spring() {
        let known =
            values([("n", "5"), ("name", "foo"), ("foo.bar", "${n}"), ("empty", ""), ("s", "{cipher}ab")]);
        for (text, expected) in [
            ("a${n}b${n}", "a5b5"),
            ("${${name}.bar}", "5"),
            ("${no:${n}} ${no:} ${no:a:b} ${no:{x}} ${empty:x}", "5  a:b {x} "),
            (r"\${n} $${n} ${} ${no} ${HOME} ${n", "${n} $5 ${} ${no} ${HOME} ${n"),
            ("${s:default}", "${s:default}"),
        ] {
            assert_eq!(known.fill(text).unwrap(), expected);
        }
    }

    #[test]
    fn a_secret_is_filled_in_as_it_is_and_marks_what_holds_it() {
        let mut known = values([("url", "db:${password}"), ("password", "${x}"), ("x", "1")]);
        known.0["password"].is_secret = true;
        known.resolve().unwrap();
        assert_eq!((&*known.0["url"].text, known.0["url"].is_secret), ("db:${x}", true));
    }

    #[test]
    fn a_cycle_is_named() {
        let error = values([("x", "${a}"), ("a", "${b}"), ("b", "${a:1}")]).resolve().unwrap_err();
        assert_eq!(error.message, "placeholders form a cycle: a -> b -> a");
    }

    #[test]
    fn endless_growth_and_depth_are_refused() {
        let keys: Vec<_> = (0..200).map(|n| (format!("k{n}"), format!("${{k{}}}", n + 1))).collect();
        let chain = values(keys.iter().map(|(key, text)| (&**key, &**text))).resolve();
        assert_eq!(chain.unwrap_err().message, "the placeholders of k0 are nested more than 100 deep");
        let keys: Vec<_> = keys[..20].iter().map(|(key, text)| (key, text.repeat(10))).collect();
        let growth = values(keys.iter().map(|(key, text)| (&***key, &**text))).resolve();
        assert_eq!(growth.unwrap_err().message, "the placeholders of k0 expand to more than 16 MiB");
    }
}
