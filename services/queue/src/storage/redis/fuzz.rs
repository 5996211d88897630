use weft_fuzz::Parser;

use super::address::{RedisAddress, Topology};
use crate::name::{Receipt, TopicName};

#[test]
fn queue_names() {
    weft_fuzz::run([receipts(), addresses(), passwords()]);
}

fn receipts() -> Parser {
    Parser::of_text("receipts", &["Orders.a:1f:id:1", "a:10000000000000:é"], ": - + f { }", |text| {
        let receipt = Receipt::parse(text).ok()?;
        let topic: TopicName = receipt.topic.parse().ok()?;
        assert!(receipt.token > 0 && !topic.contains([':', ' ', '/', '{', '}']));
        let written = receipt.to_string();
        let again = Receipt::parse(&written).unwrap();
        assert_eq!((again.topic, again.token, again.id), (receipt.topic, receipt.token, receipt.id));
        Some(())
    })
}

fn topology(text: String) -> Option<Topology> {
    RedisAddress::try_from(text).ok()?.topology()
}

/// An address that asks for TLS gets it on every node.
fn addresses() -> Parser {
    let seeds = [
        "redis://me:pw@a:1/2",
        "rediss+cluster://:pw@a:1, [::1]:2",
        "rediss+sentinel://:pw@a:1,b/main/3?sentinel_password=x",
    ];
    Parser::of_text("Redis addresses", &seeds, ", : / @ ? # + & [ ] %40 ?protocol=3 unix", |text| {
        let nodes = match topology(text.to_owned())? {
            Topology::Single(node) => vec![node],
            Topology::Sentinel { sentinels: nodes, .. } | Topology::Cluster(nodes) => nodes,
        };
        let is_tls =
            |node: &redis::ConnectionInfo| matches!(node.addr(), redis::ConnectionAddr::TcpTls { .. });
        assert!(!nodes.is_empty() && (!text.starts_with("rediss") || nodes.iter().all(is_tls)));
        Some(())
    })
}

/// A password that is not escaped can be refused, but no part of it becomes a host.
fn passwords() -> Parser {
    Parser::of_text("Redis passwords", &["pw", "p%40w"], ", : / @ ? # & = a 1", |password| {
        let address = format!("redis+sentinel://:pw@a:1/main?sentinel_password={password}");
        let Topology::Sentinel { sentinels, .. } = topology(address)? else { panic!("not Sentinels") };
        assert_eq!(Vec::from_iter(sentinels.iter().map(|node| node.addr().to_string())), ["a:1"]);
        Some(())
    })
}
