//! How services are to be called: their policies, and the breakers that operators have forced.

use std::{collections::BTreeMap, time::SystemTime};

use weft_proto::{
    Error, ErrorKind, ServiceName,
    discovery::{ForcedBreaker, ForcedBreakers, ForcedState, ServicePolicy, TlsPolicy},
};
use weft_store::{Key, Transaction};

use crate::{
    eureka::mapping::following_tls,
    record::{FORCED, POLICIES, Record},
    registry::Registry,
    validate::is_grpc_name,
};

const MAX_FORCED_PER_SERVICE: usize = 100;
const HTTP_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Those of a record's forced breakers that have not lapsed.
pub(crate) fn still_forced(record: &Record) -> impl Iterator<Item = &ForcedBreaker> {
    let has_lapsed = |end| SystemTime::try_from(end).is_ok_and(|end| end <= SystemTime::now());
    record
        .forced
        .iter()
        .flat_map(|forced| &forced.breakers)
        .filter(move |breaker| !breaker.expire_time.is_some_and(has_lapsed))
}

impl Registry {
    pub(crate) fn tls_of(&self, service: &str) -> Option<TlsPolicy> {
        self.ledger.read().get(&Key::new(POLICIES, service))?.policy.as_ref()?.tls.clone()
    }

    /// Makes these the only policies.
    pub(crate) async fn set_policies(
        &self,
        policies: BTreeMap<ServiceName, ServicePolicy>,
    ) -> Result<(), Error> {
        let stored: Vec<_> =
            self.ledger.read().group(POLICIES, "").map(|(service, _)| service.to_owned()).collect();
        if stored.is_empty() && policies.is_empty() {
            return Ok(());
        }
        let replace = move |transaction: &mut Transaction<'_, Record>| {
            for service in stored.into_iter().filter(|service| !policies.contains_key(&**service)) {
                following_tls(transaction, &service, |transaction| {
                    transaction.delete(Key::new(POLICIES, &service));
                });
            }
            for (service, policy) in policies {
                let (key, record) = (
                    Key::new(POLICIES, &*service),
                    Record { policy: Some(Box::new(policy)), ..Record::default() },
                );
                if transaction.get(&key).as_deref() != Some(&record) {
                    following_tls(transaction, &service, |transaction| transaction.put(key, record));
                }
            }
        };
        Ok(self.ledger.write(replace).await?)
    }

    /// A breaker without a state is no longer forced.
    pub(crate) async fn force(&self, mut breaker: ForcedBreaker) -> Result<(), Error> {
        breaker.service = breaker.service.parse::<ServiceName>()?.to_string();
        breaker.method = method_name(&breaker.method)?;
        let decide = move |transaction: &mut Transaction<'_, Record>| {
            let key = Key::new(FORCED, &breaker.service);
            let before = transaction.get(&key).unwrap_or_default();
            let mut breakers: Vec<_> =
                still_forced(&before).filter(|other| other.method != breaker.method).cloned().collect();
            breakers.extend((breaker.state() != ForcedState::Unspecified).then_some(breaker));
            match breakers.len() {
                0 => drop(transaction.delete(key)),
                1..=MAX_FORCED_PER_SERVICE => transaction
                    .put(key, Record { forced: Some(ForcedBreakers { breakers }), ..Record::default() }),
                _ => {
                    return Err(ErrorKind::OutOfCapacity
                        .because(format!("at most {MAX_FORCED_PER_SERVICE} forced breakers a service")));
                }
            }
            Ok(())
        };
        self.ledger.write(decide).await?
    }
}

/// Spells a method as calls do. grpcurl leaves the first slash out, so people will.
fn method_name(given: &str) -> Result<String, Error> {
    match given.trim_start_matches('/').split_once('/') {
        Some((service, method)) if is_grpc_name(service) && is_grpc_name(method) => {
            Ok(format!("/{service}/{method}"))
        }
        None if given.is_empty() || HTTP_METHODS.iter().any(|method| method.eq_ignore_ascii_case(given)) => {
            Ok(given.to_ascii_uppercase())
        }
        _ => Err(ErrorKind::BadRequest.because("method: such as /shop.Orders/Get, or GET for plain HTTP")),
    }
}
