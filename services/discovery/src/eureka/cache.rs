//! Renders a list once for all who ask before it changes, on a thread that may block.

use std::{
    collections::HashMap,
    io::{BufWriter, Write},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::{
    sync::Semaphore,
    time::{self, Instant},
};
use weft_proto::{Error, ErrorKind};
use weft_store::Ledger;

use super::{
    lists::{self, Selection},
    request::Encoding,
    shown,
};
use crate::record::Record;

const AT_ONCE: usize = 4;
/// Callers choose the names of applications and VIPs. Past this, those are rendered for each request.
const MAX_LISTS: usize = 1024;
const KEPT_UNUSED: Duration = Duration::from_secs(60);
/// A list of this many instances may lag, so that a registry that keeps changing does not keep a core busy.
const LONG_LIST: u32 = 1000;
const LAG_PER_INSTANCE: Duration = Duration::from_micros(100);
const GZIP_BUFFER_BYTES: usize = 64 * 1024;

/// Locked while it is rendered, so that others wait for the result.
type Slot = Arc<tokio::sync::Mutex<Option<Rendering>>>;

pub(super) struct Cache {
    ledger: Arc<Ledger<Record>>,
    /// Each with when it was last asked for.
    slots: Mutex<HashMap<(Selection, Encoding), (Slot, Instant)>>,
    turns: Arc<Semaphore>,
    pub(super) renderings: Counter,
}

struct Rendering {
    epoch: String,
    revision: u64,
    /// Until then it is served even if the registry has changed.
    good_until: Instant,
    body: Bytes,
}

impl Cache {
    pub(super) fn new(ledger: Arc<Ledger<Record>>) -> Self {
        let turns = Arc::new(Semaphore::new(AT_ONCE));
        Self { ledger, slots: Mutex::default(), turns, renderings: Counter::default() }
    }

    pub(super) async fn get(&self, selection: Selection, encoding: Encoding) -> Result<Bytes, Error> {
        let (epoch, revision) = {
            let view = self.ledger.read();
            (view.epoch.clone(), view.revision)
        };
        let mut slot = self.slot(&selection, encoding).lock_owned().await;
        if let Some(kept) = slot.as_ref().filter(|kept| kept.epoch == epoch)
            && (kept.revision >= revision || Instant::now() < kept.good_until)
        {
            return Ok(kept.body.clone());
        }
        let (ledger, turn) = (self.ledger.clone(), self.turns.clone().acquire_owned().await);
        self.renderings.inc();
        // It owns the slot, so the work is not lost if this caller hangs up.
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            *slot = None;
            Ok(slot.insert(render(&ledger, &selection, encoding)?).body.clone())
        });
        work.await.map_err(shown::failed)?
    }

    fn slot(&self, selection: &Selection, encoding: Encoding) -> Slot {
        let (mut slots, key) = (self.slots.lock(), (selection.clone(), encoding));
        let is_named = !matches!(selection, Selection::All | Selection::Delta);
        if is_named && slots.len() >= MAX_LISTS && !slots.contains_key(&key) {
            return Slot::default();
        }
        let (slot, asked) = slots.entry(key).or_insert_with(|| (Slot::default(), Instant::now()));
        *asked = Instant::now();
        slot.clone()
    }

    pub(super) async fn drop_unused(self: Arc<Self>) {
        loop {
            time::sleep(KEPT_UNUSED).await;
            self.slots.lock().retain(|_, (_, asked)| asked.elapsed() < KEPT_UNUSED);
        }
    }
}

fn render(ledger: &Ledger<Record>, selection: &Selection, encoding: Encoding) -> Result<Rendering, Error> {
    let (epoch, list) = {
        let view = ledger.read();
        (view.epoch.clone(), lists::select(&view, selection))
    };
    let write = |out: &mut dyn Write| match (selection, list.applications.first()) {
        (Selection::Application(_), Some(only)) => shown::application(only, encoding.format, out),
        (Selection::Application(_), None) => {
            Err(ErrorKind::NotFound.because("the application has no instance"))
        }
        _ => shown::list(&list, encoding.format, out),
    };
    let mut body = Vec::new();
    if encoding.is_gzip {
        let mut out =
            BufWriter::with_capacity(GZIP_BUFFER_BYTES, GzEncoder::new(&mut body, Compression::fast()));
        write(&mut out)?;
        out.into_inner().map_err(shown::failed)?.finish().map_err(shown::failed)?;
    } else {
        write(&mut body)?;
    }
    body.shrink_to_fit();
    let count: u32 = list.applications.iter().map(|application| application.records.len() as u32).sum();
    let lag = if count >= LONG_LIST { LAG_PER_INSTANCE * count } else { Duration::ZERO };
    Ok(Rendering { epoch, revision: list.revision, good_until: Instant::now() + lag, body: body.into() })
}
