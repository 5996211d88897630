//! The backup file, a stored format that docs/backup.md describes.

use std::io::{self, ErrorKind, Read, Write};

use anyhow::{anyhow, bail, ensure};
use crc32fast::Hasher;
use prost::Message;
use snap::{read::FrameDecoder, write::FrameEncoder};
use weft_proto::backup::{Count, Head, Part, Piece, Preface, piece::Kind};

const MAGIC: &[u8; 12] = b"weft-backup\n";
const FORMAT: u32 = 1;
/// In place of a message's length.
const END: u32 = u32::MAX;

pub(super) struct Writer<W: Write> {
    output: FrameEncoder<W>,
    checksum: Hasher,
}

pub(super) struct Reader<R: Read> {
    input: FrameDecoder<R>,
    checksum: Hasher,
    pub(super) preface: Preface,
}

/// Follows pieces, and refuses any order but whole parts, each once.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) parts: Vec<(Head, Vec<Count>)>,
    /// The part that has not had its tail yet, and its entries so far.
    pub(super) open: Option<(Head, u64)>,
}

fn damaged(cause: &str) -> anyhow::Error {
    anyhow!("it is damaged: {cause}")
}

fn unreadable(error: io::Error) -> anyhow::Error {
    match error.get_ref().is_some_and(|cause| cause.is::<snap::Error>()) {
        true => damaged("a block fails its check"),
        false if error.kind() == ErrorKind::UnexpectedEof => anyhow!("it is cut short"),
        false => error.into(),
    }
}

impl<W: Write> Writer<W> {
    pub(super) fn new(mut output: W, preface: &Preface) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &FORMAT.to_be_bytes()].concat())?;
        let mut writer = Self { output: FrameEncoder::new(output), checksum: Hasher::new() };
        writer.add(preface).map(|()| writer)
    }

    pub(super) fn add(&mut self, message: &impl Message) -> io::Result<()> {
        let bytes = message.encode_to_vec();
        self.write(&(bytes.len() as u32).to_be_bytes())?;
        self.write(&bytes)
    }

    /// Until this, no reader takes the file.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.write(&END.to_be_bytes())?;
        self.write(&self.checksum.clone().finalize().to_be_bytes())?;
        self.output.flush()?;
        self.output.get_mut().flush()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.output.write_all(bytes)
    }
}

impl<R: Read> Reader<R> {
    pub(super) fn new(mut input: R) -> anyhow::Result<Self> {
        let (mut magic, mut format) = (Vec::new(), [0; 4]);
        input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        ensure!(!magic.is_empty(), "it is empty");
        ensure!(MAGIC.starts_with(&magic), "it is not a backup of Weft's");
        input.read_exact(&mut format).map_err(unreadable)?;
        match u32::from_be_bytes(format) {
            FORMAT => {}
            0 => return Err(damaged("it names no format")),
            newer => bail!("it has format {newer}, which needs a newer weft"),
        }
        let mut reader =
            Self { input: FrameDecoder::new(input), checksum: Hasher::new(), preface: Preface::default() };
        reader.preface = reader.message()?.ok_or_else(|| damaged("it has no preface"))?;
        Ok(reader)
    }

    /// Nothing once the end has come and the checksum is right.
    pub(super) fn next(&mut self) -> anyhow::Result<Option<Piece>> {
        self.message()
    }

    fn message<T: Message + Default>(&mut self) -> anyhow::Result<Option<T>> {
        let length = self.number()?;
        if length == END {
            let checksum = self.checksum.clone().finalize();
            ensure!(self.number()? == checksum, damaged("its checksum is wrong"));
            ensure!(matches!(self.input.read(&mut [0]), Ok(0)), damaged("something follows its end"));
            return Ok(None);
        }
        ensure!(length as usize <= Piece::MAX_BYTES, damaged("a piece is too large"));
        let mut bytes = vec![0; length as usize];
        self.read(&mut bytes)?;
        T::decode(&*bytes).map(Some).map_err(|_| damaged("a piece does not decode"))
    }

    fn number(&mut self) -> anyhow::Result<u32> {
        let mut bytes = [0; 4];
        self.read(&mut bytes).map(|()| u32::from_be_bytes(bytes))
    }

    fn read(&mut self, bytes: &mut [u8]) -> anyhow::Result<()> {
        self.input.read_exact(bytes).map_err(unreadable)?;
        self.checksum.update(bytes);
        Ok(())
    }
}

impl Contents {
    pub(super) fn add(&mut self, piece: &Piece) -> anyhow::Result<()> {
        self.open = match (&piece.kind, self.open.take()) {
            (None, _) => bail!("it has a kind of data that needs a newer weft"),
            (Some(Kind::Head(head)), None) => {
                ensure!(head.part() != Part::Unspecified, "it has a part that needs a newer weft");
                ensure!(self.counts(head.part()).is_none(), damaged("a part comes twice"));
                Some((head.clone(), 0))
            }
            (Some(Kind::Head(_)), Some(_)) | (_, None) => return Err(damaged("its pieces are out of order")),
            (Some(Kind::Tail(tail)), Some((head, entries))) => {
                ensure!(tail.entries == entries, damaged("entries are missing"));
                self.parts.push((head, tail.counts.clone()));
                None
            }
            (_, Some((head, entries))) => Some((head, entries + piece.entries())),
        };
        Ok(())
    }

    /// Nothing unless the part is there and whole.
    pub(super) fn counts(&self, part: Part) -> Option<&[Count]> {
        self.parts.iter().find(|(head, _)| head.part() == part).map(|(_, counts)| &**counts)
    }

    /// At the end of the file.
    pub(super) fn finish(self) -> anyhow::Result<Self> {
        ensure!(self.open.is_none(), damaged("its last part has no tail"));
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use weft_proto::backup::{Record, Records, Tail};

    use super::*;

    fn head(part: i32) -> Piece {
        Kind::Head(Head { part, ..Head::default() }).into()
    }

    fn one_record() -> Piece {
        Kind::Records(Records { records: vec![Record { key: "name a".into(), value: vec![7; 40] }] }).into()
    }

    fn tail(entries: u64) -> Piece {
        Kind::Tail(Tail { entries, counts: Vec::new() }).into()
    }

    fn file(pieces: &[Piece]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, &Preface::default()).unwrap();
        pieces.iter().for_each(|piece| writer.add(piece).unwrap());
        writer.finish().unwrap();
        bytes
    }

    fn read(bytes: &[u8]) -> anyhow::Result<Vec<Piece>> {
        let (mut reader, mut contents, mut pieces) = (Reader::new(bytes)?, Contents::default(), Vec::new());
        while let Some(piece) = reader.next()? {
            contents.add(&piece)?;
            pieces.push(piece);
        }
        contents.finish().map(|_| pieces)
    }

    #[test]
    fn no_cut_and_no_flipped_bit_passes_for_other_contents() {
        let pieces = [head(5), one_record(), tail(1)];
        let bytes = file(&pieces);
        assert_eq!(read(&bytes).unwrap(), pieces);
        for length in 1..bytes.len() {
            assert_eq!(read(&bytes[..length]).unwrap_err().to_string(), "it is cut short", "{length}");
        }
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            // Snappy can spell the same bytes in two ways.
            assert!(read(&flipped).ok().is_none_or(|read| read == pieces), "{bit}");
        }
    }

    #[test]
    fn parts_must_be_whole_and_known() {
        for (pieces, cause) in [
            (vec![one_record()], "out of order"),
            (vec![head(5), head(2)], "out of order"),
            (vec![head(5), one_record()], "no tail"),
            (vec![head(5), tail(1)], "entries are missing"),
            (vec![head(5), tail(0), head(5), tail(0)], "comes twice"),
            (vec![head(99), tail(0)], "newer weft"),
            (vec![head(5), Piece::default(), tail(0)], "newer weft"),
        ] {
            let error = read(&file(&pieces)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
