//! An application's settings as its own type, kept current by the config service.
//!
//! ```no_run
//! #[derive(serde::Deserialize)]
//! struct Settings {
//!     page_size: usize,
//! }
//!
//! # async fn run() -> Result<(), weft_client::Error> {
//! let mesh = weft_client::Mesh::from_env()?;
//! let settings = mesh.config::<Settings>("orders").profiles(["prod"]).load().await?;
//! println!("{}", settings.get().page_size);
//! # Ok(()) }
//! ```

mod local_copy;
mod nest;
mod placeholders;
mod subscription;
mod typed;
mod values;

use std::{path::PathBuf, sync::Arc};

use serde::de::DeserializeOwned;
use tokio::sync::watch;
pub use weft_keys::{Cipher, KeyRing, SpringKey};
use weft_proto::config::WatchRequest;

use self::subscription::Subscription;
#[doc(hidden)]
pub use self::{
    nest::{Node, Quoted},
    values::{Value, Values},
};
use crate::{Error, Mesh};

struct Current<T> {
    value: Arc<T>,
    version: String,
}

/// The latest good settings. The watch behind it ends when the last clone is dropped.
pub struct Config<T>(watch::Receiver<Current<T>>);

/// Says which settings to load, and how.
#[must_use]
pub struct ConfigBuilder<T> {
    subscription: Subscription<T>,
    waits: bool,
}

impl Mesh {
    /// Starts to describe the settings of `application`.
    pub fn config<T: DeserializeOwned + 'static>(&self, application: impl Into<String>) -> ConfigBuilder<T> {
        let request = WatchRequest {
            application: application.into(),
            instance: std::env::var("HOSTNAME").unwrap_or_else(|_| format!("pid {}", std::process::id())),
            with_origins: true,
            heartbeats: true,
            ..WatchRequest::default()
        };
        let convert = Box::new(typed::deserialize);
        let subscription = Subscription {
            mesh: self.clone(),
            request,
            cipher: None,
            local_copy: None,
            convert,
            check_change: None,
            held: None,
        };
        ConfigBuilder { subscription, waits: false }
    }
}

impl<T: Send + Sync + 'static> ConfigBuilder<T> {
    /// The profiles, of which the last wins.
    pub fn profiles(mut self, profiles: impl IntoIterator<Item: Into<String>>) -> Self {
        self.subscription.request.profiles = profiles.into_iter().map(Into::into).collect();
        self
    }

    /// A git branch, tag or commit.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.subscription.request.label = label.into();
        self
    }

    /// The name that an operator sees. By default it is `HOSTNAME`, or else the process id.
    pub fn instance(mut self, instance: impl Into<String>) -> Self {
        self.subscription.request.instance = instance.into();
        self
    }

    /// Decrypts here, so that secrets stay encrypted on the wire and in the local copy.
    pub fn decrypt_with(mut self, cipher: Cipher) -> Self {
        let request = &mut self.subscription.request;
        (request.keep_encrypted, request.keep_placeholders, self.subscription.cipher) =
            (true, true, Some(cipher));
        self
    }

    /// Keeps the last good settings in this file, and starts from it if the mesh gives no good ones.
    pub fn local_copy(mut self, path: impl Into<PathBuf>) -> Self {
        self.subscription.local_copy = Some(path.into());
        self
    }

    /// Refuses the versions for which `check` gives a cause. An operator sees that cause.
    pub fn check(mut self, check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static) -> Self {
        let convert = self.subscription.convert;
        self.subscription.convert = Box::new(move |values, message| {
            convert(values, message).and_then(|value| check(&value).map(|()| value))
        });
        self
    }

    /// Like [`ConfigBuilder::check`], given the settings that are held and then the new ones. At a start,
    /// those of the local copy count as held.
    pub fn check_change(
        mut self,
        check: impl Fn(&T, &T) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.subscription.check_change = Some(Box::new(check));
        self
    }

    /// Makes [`ConfigBuilder::load`] try until it has good settings, where it would fail.
    pub fn wait(self) -> Self {
        Self { waits: true, ..self }
    }

    /// Gets the settings, and follows them from then on. A later version that does not fit `T` is
    /// logged and skipped. Call this within a tokio runtime.
    pub async fn load(self) -> Result<Config<T>, Error> {
        let (mut subscription, mut stream) = (self.subscription, None);
        subscription.recall_held();
        let first = match subscription.next(&mut stream).await {
            Ok(current) => current,
            Err(error) => match subscription.fall_back(&error) {
                Some(current) => current,
                None if self.waits => {
                    tracing::warn!(application = subscription.request.application, cause = %error, "waiting for the config");
                    subscription.next_good(&mut stream).await
                }
                None => return Err(error),
            },
        };
        let (sender, receiver) = watch::channel(first);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    () = sender.closed() => return,
                    current = subscription.next_good(&mut stream) => drop(sender.send_replace(current)),
                }
            }
        });
        Ok(Config(receiver))
    }
}

impl<T> Config<T> {
    /// The settings now. They do not change while they are held.
    pub fn get(&self) -> Arc<T> {
        self.0.borrow().value.clone()
    }

    /// The version of [`Config::get`].
    pub fn version(&self) -> String {
        self.0.borrow().version.clone()
    }

    /// Waits for settings that this method has not given yet, and that came after the load.
    pub async fn changed(&mut self) -> Arc<T> {
        if self.0.changed().await.is_err() {
            // The runtime that loaded it has stopped, so nothing will change.
            std::future::pending::<()>().await;
        }
        self.0.borrow_and_update().value.clone()
    }
}

impl<T> Clone for Config<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
