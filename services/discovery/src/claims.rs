//! Which service holds which gRPC service name at the gateway. The first to claim one keeps it.

use std::collections::{BTreeMap, BTreeSet};

use weft_proto::{Error, ErrorKind, ServiceName, discovery::GrpcServices, is_reserved_grpc_service};
use weft_store::{Key, Transaction};

use crate::{
    record::{CLAIMS, HOLDERS, Record, instance_group},
    registry::{MAX_RECORDS, Registry},
    validate::is_grpc_name,
};

const MAX_NAMES: usize = 1000;

impl Registry {
    /// Gives the names that were refused, each with its holder.
    pub(crate) async fn claim(
        &self,
        service: ServiceName,
        names: BTreeSet<String>,
        release_others: bool,
    ) -> Result<BTreeMap<String, String>, Error> {
        if let Some(name) = names.iter().find(|name| !is_grpc_name(name) || is_reserved_grpc_service(name)) {
            let name: String = name.chars().take(255).collect();
            return Err(
                ErrorKind::BadRequest.because(format!("{name:?} is not a gRPC service that can be exposed"))
            );
        }
        let keeps_idle_claims = self.options.keeps_idle_claims;
        let decide = move |transaction: &mut Transaction<'_, Record>| {
            let held = held_by(transaction, &service);
            let mut wanted = if release_others { names } else { &held | &names };
            if wanted.len() > MAX_NAMES || transaction.total() >= MAX_RECORDS && !wanted.is_subset(&held) {
                return Err(ErrorKind::OutOfCapacity
                    .because(format!("a service holds at most {MAX_NAMES} gRPC services")));
            }
            let mut refused = BTreeMap::new();
            for name in &wanted - &held {
                match transaction.get(&Key::new(HOLDERS, &name)).map(|holder| holder.text.clone()) {
                    Some(holder) if keeps_idle_claims || transaction.count(&instance_group(&holder)) > 0 => {
                        wanted.remove(&name);
                        refused.insert(name, holder);
                    }
                    Some(holder) => {
                        let mut rest = held_by(transaction, &holder);
                        rest.remove(&name);
                        set_held(transaction, &holder, &rest);
                    }
                    None => {}
                }
            }
            set_held(transaction, &service, &wanted);
            Ok(refused)
        };
        self.ledger.write(decide).await?
    }
}

fn held_by(transaction: &Transaction<'_, Record>, service: &str) -> BTreeSet<String> {
    let claims = transaction.get(&Key::new(CLAIMS, service)).and_then(|record| record.claims.clone());
    claims.unwrap_or_default().names.into_iter().collect()
}

fn set_held(transaction: &mut Transaction<'_, Record>, service: &str, names: &BTreeSet<String>) {
    let before = held_by(transaction, service);
    for name in before.difference(names) {
        transaction.delete(Key::new(HOLDERS, name));
    }
    for name in names.difference(&before) {
        transaction.put(Key::new(HOLDERS, name), Record::of_text(service.to_owned()));
    }
    if names.is_empty() {
        transaction.delete(Key::new(CLAIMS, service));
    } else if *names != before {
        let claims = Some(GrpcServices { names: names.iter().cloned().collect() });
        transaction.put(Key::new(CLAIMS, service), Record { claims, ..Record::default() });
    }
}
