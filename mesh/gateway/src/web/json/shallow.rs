//! Bounds how deep prost-reflect prints. Its own limit starts anew inside each `Any`, so a backend's reply
//! could overflow the stack.

use std::io::{self, Write};

use prost_reflect::DynamicMessage;
use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

/// A list and an object for each of prost's 100 levels.
const MAX_DEPTH: usize = 202;

struct Depth(usize);

pub(super) fn write(output: impl Write, message: &DynamicMessage) -> serde_json::Result<()> {
    message.serialize(&mut Serializer::with_formatter(output, Depth(0)))
}

/// For a message that is then printed in another way.
pub(super) fn check(message: &DynamicMessage) -> serde_json::Result<()> {
    write(io::sink(), message)
}

impl Depth {
    fn open(&mut self, output: &mut (impl Write + ?Sized), bracket: u8) -> io::Result<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH {
            return Err(io::Error::other("it is nested too deeply"));
        }
        output.write_all(&[bracket])
    }

    fn close(&mut self, output: &mut (impl Write + ?Sized), bracket: u8) -> io::Result<()> {
        self.0 -= 1;
        output.write_all(&[bracket])
    }
}

impl Formatter for Depth {
    fn begin_array<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.open(output, b'[')
    }

    fn end_array<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.close(output, b']')
    }

    fn begin_object<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.open(output, b'{')
    }

    fn end_object<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.close(output, b'}')
    }
}
