//! The key ring that Weft encrypts with, and the `{cipher}` values of config files.
//!
//! ```
//! use weft_keys::{Cipher, KeyKind, KeyRing};
//!
//! let mut ring = KeyRing::default();
//! ring.add(KeyKind::Shared);
//! let cipher = Cipher { ring, spring: None };
//! let value = cipher.encrypt("orders", "hunter2")?;
//! assert_eq!(cipher.decrypt_for(&["orders"], &value)?, "hunter2");
//! assert!(cipher.decrypt_for(&["billing"], &value).is_err());
//! # Ok::<(), weft_keys::KeyError>(())
//! ```

mod cipher;
mod error;
mod file;
#[cfg(test)]
mod fuzz;
mod key;
mod ring;
mod spring;

pub use cipher::{Cipher, Decrypted, EVERY_APPLICATION, PREFIX};
pub use error::KeyError;
pub use key::{Key, KeyKind, KeyState};
pub use ring::KeyRing;
pub use spring::SpringKey;
