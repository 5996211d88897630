//! A value that is built from a certificate, its key and a CA, and again whenever their files change.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use parking_lot::Mutex;

use crate::pem::Pem;

/// Reading by path also sees the files that Kubernetes replaces by swapping a symbolic link.
const POLL: Duration = Duration::from_millis(500);

/// The paths, or what is read from them.
#[derive(Clone, PartialEq)]
pub(crate) struct Files<T> {
    /// A certificate chain and its key.
    pub(crate) pair: Option<(T, T)>,
    pub(crate) ca: Option<T>,
}

type Build<T> = fn(&Files<Pem>) -> Result<T, String>;

/// The last good value, and what it was built from.
pub(crate) struct Loaded<T> {
    pub(crate) value: T,
    pub(crate) files: Files<Pem>,
    pub(crate) expiry: Expiry,
}

/// When certificates end, in Unix time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expiry {
    /// The first to end in its own chain.
    pub certificate: Option<u64>,
    /// The first to end in its CA file.
    pub ca: Option<u64>,
}

pub(crate) struct Followed<T>(Mutex<Arc<Loaded<T>>>);

impl Files<PathBuf> {
    fn read(&self) -> Result<Files<Pem>, String> {
        let pair = self.pair.as_ref().map(|(cert, key)| Ok::<_, String>((Pem::read(cert)?, Pem::read(key)?)));
        Ok(Files { pair: pair.transpose()?, ca: self.ca.as_deref().map(Pem::read).transpose()? })
    }
}

impl<T> Loaded<T> {
    fn new(files: Files<Pem>, build: Build<T>) -> Result<Arc<Self>, String> {
        let expiry = Expiry {
            certificate: files.pair.as_ref().and_then(|(chain, _)| chain.expiries().min()),
            ca: files.ca.as_ref().and_then(|ca| ca.expiries().min()),
        };
        Ok(Arc::new(Self { value: build(&files)?, files, expiry }))
    }
}

impl<T: Send + Sync + 'static> Followed<T> {
    /// Follows the files until it is dropped. That takes a thread, so it needs and blocks no runtime.
    pub(crate) fn start(paths: Files<PathBuf>, build: Build<T>) -> Result<Arc<Self>, String> {
        let followed = Arc::new(Self(Mutex::new(Loaded::new(paths.read()?, build)?)));
        if paths.pair.is_some() || paths.ca.is_some() {
            let weak = Arc::downgrade(&followed);
            let thread = thread::Builder::new().name("weft-tls".to_owned());
            thread.spawn(move || Self::follow(&weak, &paths, build)).map_err(|error| error.to_string())?;
        }
        Ok(followed)
    }

    pub(crate) fn current(&self) -> Arc<Loaded<T>> {
        self.0.lock().clone()
    }

    fn follow(weak: &Weak<Self>, paths: &Files<PathBuf>, build: Build<T>) {
        let Some(mut judged) = weak.upgrade().map(|followed| Ok(followed.current().files.clone())) else {
            return;
        };
        let mut seen = judged.clone();
        loop {
            thread::sleep(POLL);
            let Some(followed) = weak.upgrade() else { return };
            // A chain that is half written can look whole, so a change counts once it has stood still.
            let is_steady = std::mem::replace(&mut seen, paths.read()) == seen;
            if !is_steady || seen == judged {
                continue;
            }
            judged = seen.clone();
            match seen.clone().and_then(|files| Loaded::new(files, build)) {
                Ok(loaded) => {
                    *followed.0.lock() = loaded;
                    let file = paths.pair.as_ref().map(|(cert, _)| cert).or(paths.ca.as_ref());
                    tracing::info!(file = file.and_then(|file| file.to_str()), "reloaded certificates");
                }
                Err(cause) => tracing::error!(cause, "kept the last good certificates"),
            }
        }
    }
}
