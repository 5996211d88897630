//! Argon2id on a few threads of low priority, so that a flood of logins takes bounded memory and
//! yields the processor to the gateway.

use std::{
    io,
    net::IpAddr,
    sync::{Arc, mpsc},
    thread,
};

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use unicode_normalization::UnicodeNormalization;
use weft_proto::{Error, ErrorKind};

use crate::gates::{Gates, Pass};

const MAX_THREADS: usize = 4;
const NICENESS: i32 = 10;
const MAX_WAITING: usize = 4000;
const MAX_WAITING_FROM_ONE_ORIGIN: usize = 1000;
const MIN_CHARACTERS: usize = 8;
const MAX_BYTES: usize = 1024;

type Work = Box<dyn FnOnce() + Send>;

/// In Unicode's composed form, since keyboards differ in how they send an accent.
pub(crate) struct Password(String);

pub(crate) struct Hasher {
    work: mpsc::Sender<Work>,
    threads: Arc<Semaphore>,
    waiting: Semaphore,
    /// Each origin has only a few callers in the line for a thread, so that its flood delays only itself.
    origins: Gates<IpAddr>,
}

/// The use of one thread.
pub(crate) struct Turn<'a> {
    hasher: &'a Hasher,
    thread: Arc<OwnedSemaphorePermit>,
    _origin: Pass<'a, IpAddr>,
}

impl Password {
    /// One that is too long is nobody's.
    pub(crate) fn guess(text: &str) -> Self {
        Self(if text.len() > MAX_BYTES { String::new() } else { text.nfc().collect() })
    }

    pub(crate) fn choose(text: &str, username: &str) -> Result<Self, Error> {
        let password = Self::guess(text);
        if password.0.chars().count() < MIN_CHARACTERS || password.0.to_lowercase() == username {
            let rule = "password: at least 8 characters and at most 1,024 bytes, and not the username";
            return Err(ErrorKind::BadRequest.because(rule));
        }
        Ok(password)
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Internal.because(format!("cannot hash the password: {cause}"))
}

impl Hasher {
    pub(crate) fn start() -> io::Result<Self> {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (work, queue) = mpsc::channel::<Work>();
        let queue = Arc::new(Mutex::new(queue));
        for queue in std::iter::repeat_n(queue, count) {
            thread::Builder::new().name("passwords".into()).spawn(move || {
                // Only Linux gives a thread a priority of its own.
                if cfg!(target_os = "linux") {
                    let _ = rustix::process::nice(NICENESS);
                }
                std::iter::from_fn(|| queue.lock().recv().ok()).for_each(|work| work());
            })?;
        }
        let (threads, waiting) = (Arc::new(Semaphore::new(count)), Semaphore::new(MAX_WAITING));
        Ok(Self { work, threads, waiting, origins: Gates::new(count, MAX_WAITING_FROM_ONE_ORIGIN) })
    }

    pub(crate) async fn turn(&self, origin: IpAddr) -> Result<Turn<'_>, Error> {
        let busy = || ErrorKind::OutOfCapacity.because("too many passwords are waiting to be checked");
        let _place = self.waiting.try_acquire().map_err(|_| busy())?;
        let origin = self.origins.enter(origin).await.ok_or_else(busy)?;
        let thread = Arc::new(self.threads.clone().acquire_owned().await.map_err(failed)?);
        Ok(Turn { hasher: self, thread, _origin: origin })
    }
}

impl Turn<'_> {
    /// The crate's default cost is OWASP's: 19 MiB, two passes, one lane. The text says so itself.
    pub(crate) async fn hash(&self, password: Password) -> Result<String, Error> {
        self.run(move || Argon2::default().hash_password(password.0.as_bytes()).map(|hash| hash.to_string()))
            .await?
            .map_err(failed)
    }

    /// Without a hash it does the same work, so that the time does not tell whether an account exists.
    pub(crate) async fn verify(&self, password: Password, hash: Option<String>) -> Result<bool, Error> {
        let Some(hash) = hash else { return self.hash(password).await.map(|_| false) };
        self.run(move || Argon2::default().verify_password(password.0.as_bytes(), &*hash).is_ok()).await
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
        // The thread stays taken if the caller hangs up.
        let ((reply, result), thread) = (oneshot::channel(), self.thread.clone());
        self.hasher.work.send(Box::new(move || drop((reply.send(work()), thread)))).map_err(failed)?;
        result.await.map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hash_has_owasps_cost_and_takes_either_form_of_an_accent() {
        let hasher = Hasher::start().unwrap();
        let turn = hasher.turn([127, 0, 0, 1].into()).await.unwrap();
        let hash = turn.hash(Password::choose("crème brûlée", "x").unwrap()).await.unwrap();
        assert!(hash.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"), "{hash}");
        for (guess, is_right) in [("cre\u{300}me bru\u{302}le\u{301}e", true), ("creme brulee", false)] {
            assert_eq!(turn.verify(Password::guess(guess), Some(hash.clone())).await.unwrap(), is_right);
        }
    }
}
