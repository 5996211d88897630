use weft_fuzz::Parser;

use super::names::{Kind, Name};

/// A resource is sent under the name that was asked for.
pub(crate) fn names() -> Parser {
    Parser::of_text("xDS names", &["Orders:443", "orders", "orders+tls/1.0"], ": / + +tls +open", |text| {
        let names = Kind::ALL.into_iter().filter_map(|kind| Name::parse(kind, text));
        let check = |name: Name| match name {
            Name::Listener(target, service) => assert!(target.to_lowercase().starts_with(&*service)),
            Name::Routes(service) => assert_eq!(&*service, text),
            Name::Cluster(cluster) | Name::Endpoints(cluster) => assert_eq!(cluster.to_string(), text),
        };
        (names.map(check).count() > 0).then_some(())
    })
}
