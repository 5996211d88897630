use std::{io::Cursor, net::IpAddr};

use bytes::BytesMut;
use futures_util::FutureExt;
use tokio::io::{self, AsyncReadExt};
use weft_fuzz::Parser;

use super::preface::proxy_header;
use crate::Network;

#[test]
fn server_prefaces() {
    weft_fuzz::run([proxy_headers(), networks()]);
}

/// The caller's address and what follows the header, if the bytes come in two reads.
fn read(bytes: &[u8], cut: usize) -> Option<(Option<IpAddr>, Vec<u8>)> {
    let [first, second] = [&bytes[..cut], &bytes[cut..]].map(|part| Cursor::new(part.to_vec()));
    let (mut stream, mut ahead) = (io::join(first.chain(second), io::sink()), BytesMut::new());
    let address = proxy_header(&mut stream, &mut ahead).now_or_never().unwrap().ok()?;
    let mut rest = ahead.to_vec();
    stream.read_to_end(&mut rest).now_or_never().unwrap().unwrap();
    Some((address, rest))
}

/// It does not matter where the network cuts a header.
fn proxy_headers() -> Parser {
    let seeds: [&[u8]; 5] = [
        b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\nGET",
        b"PROXY TCP6 2001:db8::1 ::1 1 2\r\n\x16\x03\xfc",
        b"PROXY UNKNOWN\r\n",
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10\xc0\0\x02\x01\xc0\0\x02\x02\0\x01\0\x02\x04\0\x01\0PRI",
        b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0",
    ];
    Parser::of_bytes("PROXY headers", &seeds, b"PROXY TCP6 UNKNOWN : . \x21 \x31 \xff", |bytes| {
        let whole = read(bytes, 0);
        (1..bytes.len().min(64)).for_each(|cut| assert_eq!(read(bytes, cut), whole, "cut at {cut}"));
        whole.map(|(_, rest)| assert!(bytes.ends_with(&rest)))
    })
}

/// A range holds the address that it is written with.
fn networks() -> Parser {
    Parser::of_text("networks", &["10.0.0.7", " 10.0.0.0/8", "fd00::/64"], ". : / ::ffff: /128 /96", |text| {
        let network = Network::try_from(text.to_owned()).ok()?;
        assert_eq!(network.to_string().try_into(), Ok(network));
        let written = network.to_string();
        let (address, bits) = written.split_once('/')?;
        let is_wider_than_ipv4 = address.starts_with("::ffff:") && bits.parse::<u8>().unwrap() < 96;
        assert!(is_wider_than_ipv4 || Network::any_holds(&[network], address.parse().unwrap()));
        Some(())
    })
}
