//! Where streams wait until their first request, and with it their token, has come.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time};
use weft_proto::{Error, ErrorKind};

const PLACES: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);

/// When it is full, the one that came first must go. So silent streams cannot lock out one that speaks.
#[derive(Default)]
pub(super) struct Lobby(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    arrivals: u64,
    /// Dropping a sender turns its stream out.
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
}

struct Place<'a> {
    lobby: &'a Lobby,
    number: u64,
}

impl Lobby {
    pub(super) async fn wait_for<T>(&self, request: impl Future<Output = T>) -> Result<T, Error> {
        let turned_out = async {
            let (sender, receiver) = oneshot::channel();
            let _place = self.enter(sender);
            match time::timeout(PATIENCE, receiver).await {
                Ok(_) => {
                    ErrorKind::OutOfCapacity.because(format!("{PLACES} newer streams have sent no request"))
                }
                Err(_) => ErrorKind::TimedOut.because(format!("the stream sent no request in {PATIENCE:?}")),
            }
        };
        tokio::select! {
            biased;
            request = request => Ok(request),
            error = turned_out => Err(error),
        }
    }

    fn enter(&self, sender: oneshot::Sender<()>) -> Place<'_> {
        let mut queue = self.0.lock();
        if queue.waiting.len() == PLACES {
            queue.waiting.pop_first();
        }
        queue.arrivals += 1;
        let number = queue.arrivals;
        queue.waiting.insert(number, sender);
        Place { lobby: self, number }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.lobby.0.lock().waiting.remove(&self.number);
    }
}
