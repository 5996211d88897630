use std::io::{Read, Write};

use snap::{read::FrameDecoder, write::FrameEncoder};
use weft_fuzz::Parser;
use weft_proto::backup::{Head, Piece, Preface, Record, Records, Tail, piece::Kind};

use super::file::{Contents, Reader, Writer};
use crate::settings::fuzz::placeholders;

/// The magic and the format, which are not compressed.
const START_BYTES: usize = 16;

#[test]
fn cli_files() {
    weft_fuzz::run([placeholders(), damaged_backups(), forged_backups()]);
}

fn pieces() -> Vec<Piece> {
    let records = vec![Record { key: "name a".into(), value: vec![7; 12] }];
    let (head, tail) = (Head { part: 5, ..Head::default() }, Tail { entries: 1, counts: Vec::new() });
    [Kind::Head(head), Kind::Records(Records { records }), Kind::Tail(tail)].map(Into::into).into()
}

fn write(pieces: &[Piece]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &Preface::default()).unwrap();
    pieces.iter().for_each(|piece| writer.add(piece).unwrap());
    writer.finish().unwrap();
    bytes
}

fn read(bytes: &[u8]) -> Option<Vec<Piece>> {
    let (mut reader, mut contents, mut pieces) = (Reader::new(bytes).ok()?, Contents::default(), Vec::new());
    while let Some(piece) = reader.next().ok()? {
        contents.add(&piece).ok()?;
        pieces.push(piece);
    }
    contents.finish().ok().map(|_| pieces)
}

/// No change passes for other contents.
fn damaged_backups() -> Parser {
    Parser::of_bytes("damaged backups", &[write(&pieces())], b"\xfe\0\0\0 \xff\x06\0\0sNaPpY", |bytes| {
        read(bytes).map(|read| assert_eq!(read, pieces()))
    })
}

/// With the checksums made right, changes reach the pieces.
fn forged_backups() -> Parser {
    let (file, mut seed) = (write(&pieces()), Vec::new());
    FrameDecoder::new(&file[START_BYTES..]).read_to_end(&mut seed).unwrap();
    seed.truncate(seed.len() - 4);
    Parser::of_bytes("forged backups", &[seed], b"\0\0\0\0 \xff\xff\xff\xff \x08 \x0a \x12", move |bytes| {
        let mut encoder = FrameEncoder::new(file[..START_BYTES].to_vec());
        encoder.write_all(&[bytes, &crc32fast::hash(bytes).to_be_bytes()].concat()).unwrap();
        let pieces = read(&encoder.into_inner().unwrap())?;
        assert_eq!(read(&write(&pieces)), Some(pieces));
        Some(())
    })
}
