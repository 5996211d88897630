//! What can go wrong with keys. No message holds a key or a value.

use std::{io, path::PathBuf};

/// An error of the key ring.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The file cannot be read or written.
    #[error("cannot use the key file {0}: {1}")]
    File(PathBuf, io::Error),
    /// The text is not a ring.
    #[error("this is not a key file of Weft's: see line {0}")]
    NotARing(usize),
    /// The key at this place in the file, from 1, has an id that no ciphertext can name.
    #[error("key number {0} needs an id of its own, in pairs of hexadecimal digits")]
    BadId(usize),
    /// A later release wrote the file.
    #[error("the key file has format {0}, which needs a newer weft")]
    NewerFormat(u32),
    /// There is nothing to encrypt with.
    #[error("there is no active key: make one with `weft keys add`, and name its file under `keys`")]
    NoActiveKey,
    /// The ring lacks a key.
    #[error("the key ring has no key {0}")]
    UnknownKey(String),
    /// The key may no longer be used.
    #[error("the key {0} is retired")]
    Retired(String),
    /// The key cannot be retired yet.
    #[error("the key {0} is the active one: activate another first")]
    Active(String),
    /// The key can only encrypt.
    #[error("the key ring has only the public half of the key {0}")]
    OnlyPublic(String),
    /// The text is no ciphertext.
    #[error("it is neither a ciphertext of Weft's nor one that Spring made with a symmetric key")]
    Malformed,
    /// The ciphertext does not fit the key.
    #[error("it is damaged, or was encrypted with another key")]
    Mismatch,
    /// The value is another application's.
    #[error("it was encrypted for the application {0}")]
    OtherApplication(String),
    /// The value needs Spring's key.
    #[error("Spring encrypted it, and no `spring_key` is set")]
    NoSpringKey,
}
