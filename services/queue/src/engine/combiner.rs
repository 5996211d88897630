//! Joins the calls that wait for one bucket into one, so that they share a round trip and a commit.

use std::{collections::VecDeque, hash::Hash, sync::Arc};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::storage::{Edit, Failure, Insertion, MAX_BATCH, Outcome};

const MAX_BYTES: usize = 4 << 20;

pub(super) trait Item: Send + 'static {
    fn id(&self) -> &Bytes;
    fn bytes(&self) -> usize;
}

struct Call<T, R> {
    items: Vec<T>,
    reply: oneshot::Sender<Outcome<Vec<R>>>,
}

type Lines<K, T, R> = HashMap<K, VecDeque<Call<T, R>>>;

/// A key has a line for as long as a task serves it.
pub(super) struct Combiner<K, T, R>(Arc<Mutex<Lines<K, T, R>>>);

impl<K: Hash + Eq + Clone + Send + 'static, T: Item, R: Send + 'static> Combiner<K, T, R> {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// `run` must be the same for the same key, and give a result for each item.
    pub(super) async fn call<F: Future<Output = Outcome<Vec<R>>> + Send>(
        &self,
        key: K,
        items: Vec<T>,
        run: impl Fn(K, Vec<T>) -> F + Send + 'static,
    ) -> Outcome<Vec<R>> {
        let (reply, result) = oneshot::channel();
        let is_first = {
            let mut lines = self.0.lock();
            let is_first = !lines.contains_key(&key);
            lines.entry(key.clone()).or_default().push_back(Call { items, reply });
            is_first
        };
        if is_first {
            let lines = Self(self.0.clone());
            tokio::spawn(async move {
                while let Some(calls) = lines.next_calls(&key) {
                    let (items, replies): (Vec<_>, Vec<_>) =
                        calls.into_iter().map(|call| (call.items, call.reply)).unzip();
                    let lengths = Vec::from_iter(items.iter().map(Vec::len));
                    let mut results = run(key.clone(), items.into_iter().flatten().collect::<Vec<_>>())
                        .await
                        .map(Vec::into_iter);
                    for (reply, length) in replies.into_iter().zip(lengths) {
                        let own = results.as_mut().map(|results| results.take(length).collect());
                        let _ = reply.send(own.map_err(|failure| failure.clone()));
                    }
                }
            });
        }
        result.await.map_err(|error| Failure::Other(error.to_string()))?
    }

    /// As many as fit in one, with distinct ids. With none left, the line is gone.
    fn next_calls(&self, key: &K) -> Option<Vec<Call<T, R>>> {
        let mut lines = self.0.lock();
        let line = lines.get_mut(key)?;
        let (mut calls, mut ids, mut bytes) = (Vec::from_iter(line.pop_front()), HashSet::default(), 0);
        while let Some(last) = calls.last().filter(|_| !line.is_empty()) {
            ids.extend(last.items.iter().map(|item| item.id().clone()));
            bytes += last.items.iter().map(T::bytes).sum::<usize>();
            let fits = |call: &mut Call<T, R>| {
                bytes < MAX_BYTES
                    && ids.len() + call.items.len() <= MAX_BATCH
                    && call.items.iter().all(|item| !ids.contains(item.id()))
            };
            let Some(call) = line.pop_front_if(fits) else { break };
            calls.push(call);
        }
        if calls.is_empty() {
            lines.remove(key);
        }
        Some(calls).filter(|calls| !calls.is_empty())
    }
}

impl Item for Insertion {
    fn id(&self) -> &Bytes {
        &self.id
    }

    fn bytes(&self) -> usize {
        self.body.len()
    }
}

impl Item for Edit {
    fn id(&self) -> &Bytes {
        &self.id
    }

    fn bytes(&self) -> usize {
        self.to.as_ref().and_then(|to| to.reason.as_deref()).map_or(0, str::len)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::storage::{Guard, State};

    #[tokio::test]
    async fn calls_share_a_run_until_an_id_comes_again_and_each_gets_its_own_results() {
        let (combiner, runs) = (Combiner::new(), Arc::new(Mutex::new(Vec::new())));
        let calls = ["ab", "c", "bd", "e"].map(|ids| {
            let edit = |id| Edit { id: vec![id].into(), guard: Guard::In(&[State::Dead]), to: None };
            let runs = runs.clone();
            combiner.call((), ids.bytes().map(edit).collect(), move |(), edits: Vec<Edit>| {
                let ids = Vec::from_iter(edits.iter().map(|edit| edit.id[0]));
                runs.lock().push(String::from_utf8(ids.clone()).unwrap());
                std::future::ready(Ok(ids))
            })
        });
        let results = join_all(calls).await.into_iter().map(|ids| String::from_utf8(ids.unwrap()).unwrap());
        assert_eq!(Vec::from_iter(results), ["ab", "c", "bd", "e"]);
        assert_eq!(*runs.lock(), ["abc", "bde"]);
    }
}
