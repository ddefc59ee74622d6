//! The checked rows, in a temporary file: memory stays bounded, a pipe is read only once, and what
//! is sent is what was checked.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use laterq_api::Publish;

use super::repeat::ID_BYTES;

/// A batch holds more only if it is a single message.
const BATCH_BYTES: usize = 1 << 20;

pub struct SpoolWriter(BufWriter<File>);

pub struct Spool {
    file: BufReader<File>,
    /// The line and size of a row that did not fit the last batch.
    pending: Option<(u64, usize)>,
}

pub struct Batch {
    pub first_line: u64,
    pub last_line: u64,
    pub messages: Vec<Publish>,
}

impl SpoolWriter {
    pub fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile()?)))
    }

    pub fn push(&mut self, line: u64, json: &[u8]) -> io::Result<()> {
        self.0.write_all(&line.to_ne_bytes())?;
        self.0.write_all(&(json.len() as u64).to_ne_bytes())?;
        self.0.write_all(json)
    }

    pub fn finish(self) -> io::Result<Spool> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        Ok(Spool { file: BufReader::new(file), pending: None })
    }
}

impl Spool {
    /// The line of the first row that no batch has taken.
    pub fn next_line(&mut self) -> io::Result<Option<u64>> {
        Ok(self.peek()?.map(|(line, _)| line))
    }

    pub fn next_batch(&mut self, max: usize) -> io::Result<Option<Batch>> {
        let Some(first_line) = self.next_line()? else { return Ok(None) };
        let mut batch = Batch { first_line, last_line: first_line, messages: Vec::new() };
        let (mut bytes, mut json) = (0, Vec::new());
        while let Some((line, size)) = self.peek()? {
            bytes += size + ID_BYTES + ",".len();
            if batch.messages.len() == max || (bytes >= BATCH_BYTES && line != first_line) {
                break;
            }
            self.pending = None;
            json.resize(size, 0);
            self.file.read_exact(&mut json)?;
            batch.messages.push(serde_json::from_slice(&json)?);
            batch.last_line = line;
        }
        Ok(Some(batch))
    }

    fn peek(&mut self) -> io::Result<Option<(u64, usize)>> {
        if self.pending.is_none() && !self.file.fill_buf()?.is_empty() {
            self.pending = Some((self.number()?, self.number()? as usize));
        }
        Ok(self.pending)
    }

    fn number(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.file.read_exact(&mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_bounded_by_count_and_by_bytes() {
        let mut writer = SpoolWriter::new().unwrap();
        for (line, size) in (1..).zip([1, 1, 1, 1, 600_000, 600_000, 2_000_000, 1]) {
            writer.push(line, format!("{{\"body\":\"{}\"}}", "x".repeat(size)).as_bytes()).unwrap();
        }
        let mut spool = writer.finish().unwrap();
        let batches = std::iter::from_fn(|| spool.next_batch(3).unwrap());
        let lines: Vec<_> = batches.map(|batch| (batch.first_line, batch.last_line)).collect();
        assert_eq!(lines, [(1, 3), (4, 5), (6, 6), (7, 7), (8, 8)]);
    }
}
