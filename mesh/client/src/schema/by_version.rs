//! Learns what a service offers, from one instance of each version.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    task::{AbortHandle, JoinSet},
    time,
};
use tonic::Code;
use weft_proto::discovery::{Instance, Protocol, TlsPolicy};
use weft_tls::Connector;
use weft_wire::AddressGuard;

use super::{Schema, learn};
use crate::{Channel, transport::Transport};

const LEARNING_PAUSE: Duration = Duration::from_secs(2);
const LEARNING_TIME: Duration = Duration::from_secs(10);

/// The schemas of one service's versions.
pub struct Schemas {
    guard: AddressGuard,
    connector: Connector,
    by_version: BTreeMap<String, Asked>,
    /// How they were asked.
    tls: Option<TlsPolicy>,
    asking: JoinSet<Option<Schema>>,
}

struct Asked {
    instance: Instance,
    task: AbortHandle,
    schema: Option<Arc<Schema>>,
}

impl Schemas {
    pub fn new(guard: AddressGuard, connector: Connector) -> Self {
        Self { guard, connector, by_version: BTreeMap::new(), tls: None, asking: JoinSet::new() }
    }

    /// Asks again for each version whose instance is no longer among these. Until the answer comes, the
    /// last one holds: calls need their retries most just when an instance has left.
    pub fn follow<'a>(&mut self, serving: impl Iterator<Item = &'a Instance>, tls: Option<&TlsPolicy>) {
        let has_new_tls = std::mem::replace(&mut self.tls, tls.cloned()) != self.tls;
        let mut chosen = BTreeMap::new();
        for instance in serving {
            let choice = chosen.entry(&instance.version).or_insert(instance);
            if self.by_version.get(&instance.version).is_some_and(|asked| asked.instance == *instance) {
                *choice = instance;
            }
        }
        let outdated = self
            .by_version
            .extract_if(.., |version, asked| has_new_tls || chosen.get(version) != Some(&&asked.instance));
        let mut outdated: BTreeMap<_, _> = outdated.inspect(|(_, asked)| asked.task.abort()).collect();
        for (version, instance) in chosen {
            if !self.by_version.contains_key(version) {
                let transport = Transport::for_checks(self.guard.clone(), self.connector.clone());
                let task = self.asking.spawn(ask(instance.clone(), self.tls.clone(), transport));
                let schema = outdated.remove(version).and_then(|asked| asked.schema);
                self.by_version.insert(version.clone(), Asked { instance: instance.clone(), task, schema });
            }
        }
    }

    /// Waits for the next answer. Gives nothing if no question is open.
    pub async fn learned(&mut self) -> Option<()> {
        if let Ok((task, schema)) = self.asking.join_next_with_id().await?
            && let Some(asked) = self.by_version.values_mut().find(|asked| asked.task.id() == task)
        {
            asked.schema = schema.map(Arc::new);
        }
        Some(())
    }

    pub fn known(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.by_version.values().filter_map(|asked| asked.schema.as_ref())
    }
}

/// Asks until the instance answers, if only to refuse.
async fn ask(instance: Instance, tls: Option<TlsPolicy>, transport: Transport) -> Option<Schema> {
    let endpoint = transport.endpoint_of(&instance, None, tls.as_ref());
    let channel =
        Channel::to_endpoints(vec![endpoint.filter(|endpoint| endpoint.protocol() == Protocol::Grpc)?]);
    loop {
        match time::timeout(LEARNING_TIME, learn(channel.clone())).await {
            Ok(Err(status)) if status.code() == Code::Unavailable => time::sleep(LEARNING_PAUSE).await,
            Ok(learned) => return learned.ok(),
            Err(_) => {}
        }
    }
}
