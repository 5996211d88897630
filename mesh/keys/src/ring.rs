//! Keys with one active among them. To rotate: add, activate, encrypt anew, retire.

use crate::{Key, KeyError, KeyKind, KeyState};

/// A set of keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyRing(pub(crate) Vec<Key>);

impl KeyRing {
    /// The keys, oldest first.
    pub fn keys(&self) -> &[Key] {
        &self.0
    }

    /// Makes a key. Only a ring's first is active at once, since others must get a key before it is used.
    /// A key that is to be [`KeyKind::Public`] is made as a pair.
    pub fn add(&mut self, kind: KeyKind) -> &Key {
        let state = if self.active().is_ok() { KeyState::Standby } else { KeyState::Active };
        self.0.push_mut(Key::generate(if kind == KeyKind::Shared { kind } else { KeyKind::Pair }, state))
    }

    /// Makes this the key that encrypts. The one before goes on decrypting.
    pub fn activate(&mut self, id: &str) -> Result<(), KeyError> {
        let index = self.position(id)?;
        self.0
            .iter_mut()
            .filter(|key| key.state == KeyState::Active)
            .for_each(|key| key.state = KeyState::Standby);
        self.0[index].state = KeyState::Active;
        Ok(())
    }

    /// Stops a key from decrypting. It stays in the ring, so that a mistake loses nothing.
    pub fn retire(&mut self, id: &str) -> Result<(), KeyError> {
        let index = self.position(id)?;
        if self.0[index].state == KeyState::Active {
            return Err(KeyError::Active(self.0[index].id.clone()));
        }
        self.0[index].state = KeyState::Retired;
        Ok(())
    }

    /// The public halves of the pairs, which can encrypt and need no protection.
    pub fn public(&self) -> Self {
        Self(self.0.iter().filter_map(Key::public_half).collect())
    }

    /// The key that encrypts.
    pub fn active(&self) -> Result<&Key, KeyError> {
        self.0.iter().find(|key| key.state == KeyState::Active).ok_or(KeyError::NoActiveKey)
    }

    /// Encrypts with the active key, and gives its id too. Opening needs the same `context`.
    pub fn seal(&self, context: &[u8], plaintext: &[u8]) -> Result<(&str, Vec<u8>), KeyError> {
        let key = self.active()?;
        Ok((&key.id, key.seal(context, plaintext).ok_or(KeyError::Mismatch)?))
    }

    /// Decrypts what [`KeyRing::seal`] gave.
    pub fn open(&self, id: &str, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>, KeyError> {
        self.0[self.position(id)?].open(context, sealed)
    }

    fn position(&self, id: &str) -> Result<usize, KeyError> {
        let position = self.0.iter().position(|key| key.id.eq_ignore_ascii_case(id));
        position.ok_or_else(|| KeyError::UnknownKey(id.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_keeps_old_values_readable_until_their_key_is_retired() {
        let mut ring = KeyRing::default();
        let old = ring.add(KeyKind::Shared).id.clone();
        let (_, sealed) = ring.seal(b"c", b"v").unwrap();
        let new = ring.add(KeyKind::Pair).id.clone();
        assert_eq!(ring.active().unwrap().id, old);
        assert!(matches!(ring.retire(&old), Err(KeyError::Active(_))));

        ring.activate(&new).unwrap();
        assert_eq!(ring.seal(b"c", b"v").unwrap().0, new);
        assert_eq!(ring.open(&old, b"c", &sealed).unwrap(), b"v");
        ring.retire(&old).unwrap();
        assert!(matches!(ring.open(&old, b"c", &sealed), Err(KeyError::Retired(_))));
        ring.activate(&old).unwrap();
        assert_eq!(ring.open(&old, b"c", &sealed).unwrap(), b"v");
    }

    #[test]
    fn a_public_ring_encrypts_for_its_pair_and_holds_no_shared_key() {
        let mut ring = KeyRing::default();
        ring.add(KeyKind::Pair);
        ring.add(KeyKind::Shared);
        let public = ring.public();
        assert_eq!(public.keys().len(), 1);
        let (id, sealed) = public.seal(b"c", b"v").unwrap();
        assert!(matches!(public.open(id, b"c", &sealed), Err(KeyError::OnlyPublic(_))));
        assert_eq!(ring.open(id, b"c", &sealed).unwrap(), b"v");
    }

    #[test]
    fn any_change_to_a_ciphertext_or_its_context_is_noticed() {
        for kind in [KeyKind::Shared, KeyKind::Pair] {
            let mut ring = KeyRing::default();
            ring.add(kind);
            let (id, sealed) = ring.seal(b"c", b"v").unwrap();
            assert!(ring.open(id, b"d", &sealed).is_err());
            for index in 0..sealed.len() {
                let mut changed = sealed.clone();
                changed[index] ^= 1;
                assert!(ring.open(id, b"c", &changed).is_err());
                assert!(ring.open(id, b"c", &sealed[..index]).is_err());
            }
        }
    }
}
