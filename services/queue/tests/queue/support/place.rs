//! Where a test's jobs are kept.

use std::sync::Arc;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::sync::OnceCell;
use weft_queue::{DelayQueue, StartError, Store};

use super::{Caller, Servers};

/// A store, and a topic that is new in it. Each `open` is another engine, as another replica would be.
pub struct Place {
    pub buckets: u32,
    topic: String,
    settings: String,
    postgres: Option<String>,
    folder: Arc<TempDir>,
}

impl Place {
    pub fn sqlite() -> Self {
        let (topic, folder) = (format!("t{:016x}", fastrand::u64(..)), Arc::new(TempDir::new().unwrap()));
        Self { buckets: 1, topic, settings: String::new(), postgres: None, folder }
    }

    pub async fn postgres() -> Self {
        let server =
            std::env::var("WEFT_TEST_POSTGRES").expect("WEFT_TEST_POSTGRES must be a superuser's URL");
        let name = format!("weft_test_{}", uuid::Uuid::new_v4().simple());
        let mut connection = PgConnection::connect(&server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .execute(&mut connection)
            .await
            .unwrap();
        let url = format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' });
        Self { postgres: Some(url), ..Self::sqlite() }
    }

    pub async fn redis() -> Self {
        static URL: OnceCell<String> = OnceCell::const_new();
        let place = Self::at(URL.get_or_init(async || Servers::single("").await.share()).await);
        Self { buckets: 4, settings: format!("{}buckets: 4\n", place.settings), ..place }
    }

    pub async fn sentinel() -> Self {
        static URL: OnceCell<String> = OnceCell::const_new();
        Self::at(URL.get_or_init(async || Servers::sentinel(1, "", "", 60_000).await.share()).await)
    }

    pub async fn cluster() -> Self {
        static URL: OnceCell<String> = OnceCell::const_new();
        Self::at(URL.get_or_init(async || Servers::cluster(0, "").await.share()).await)
    }

    /// On the Redis with this URL.
    pub fn at(url: &str) -> Self {
        let buckets = if url.starts_with("redis+cluster") { 8 } else { 1 };
        Self { buckets, settings: format!("store: redis\nredis: {url:?}\n"), ..Self::sqlite() }
    }

    pub async fn open(&self) -> Caller {
        self.open_with("").await
    }

    /// On which a failed job is ready again at once.
    pub async fn open_eager(&self) -> Caller {
        self.open_with("backoff: {kind: none}").await
    }

    /// `TOPIC` in the settings stands for the test's own.
    pub async fn open_with(&self, yaml: &str) -> Caller {
        self.try_open(yaml).await.unwrap()
    }

    /// The message of a start that must fail.
    pub async fn refusal(&self) -> String {
        self.try_open("").await.err().expect("it started").to_string()
    }

    async fn try_open(&self, yaml: &str) -> Result<Caller, StartError> {
        let yaml = format!("{}{}", self.settings, yaml.replace("TOPIC", &self.topic));
        let settings = serde_saphyr::from_str(if yaml.is_empty() { "{}" } else { &yaml }).unwrap();
        let store = match &self.postgres {
            Some(url) => Store::postgres(url),
            None if self.settings.is_empty() => Store::sqlite(self.folder.path())?,
            None => Store::sqlite(&self.folder.path().join(fastrand::u64(..).to_string()))?,
        };
        let queue = DelayQueue::embedded_in(store, &settings).await?.into_client();
        Ok(Caller { queue, topic: self.topic.clone(), _folder: self.folder.clone() })
    }
}
