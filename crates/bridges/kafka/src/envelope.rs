//! The envelope that keeps a record's key and headers while it waits.

use bytes::{Buf, BufMut, Bytes};

use crate::record::Record;

pub const OWNER: u8 = b'K';
/// The owner and the version. Then come a byte that is 1 for a null value, the key, and
/// each header's name and value. Those are a 32-bit big-endian length and the bytes, or [`NULL`].
const ENVELOPE: &[u8] = &[OWNER, 1];
const NULL: u32 = u32::MAX;

impl Record {
    /// All but the bytes of the value, which are the message's body.
    pub fn envelope(&self) -> Bytes {
        let mut envelope = Vec::with_capacity(64);
        envelope.put_slice(ENVELOPE);
        envelope.put_u8(self.value.is_none().into());
        put_field(&mut envelope, self.key.as_deref());
        for (name, value) in &self.headers {
            put_field(&mut envelope, Some(name.as_bytes()));
            put_field(&mut envelope, value.as_deref());
        }
        envelope.into()
    }

    /// `None` if the envelope is damaged, or of another version.
    pub fn from_envelope(envelope: &Bytes, body: &Bytes) -> Option<Self> {
        let mut rest = envelope.slice_ref(envelope.strip_prefix(ENVELOPE)?);
        let value = (rest.try_get_u8().ok()? == 0).then(|| body.clone());
        let mut record = Self { key: take_field(&mut rest)?, value, headers: Vec::new() };
        while !rest.is_empty() {
            let name = String::from_utf8(take_field(&mut rest)??.to_vec()).ok()?;
            record.headers.push((name, take_field(&mut rest)?));
        }
        Some(record)
    }
}

fn put_field(envelope: &mut Vec<u8>, field: Option<&[u8]>) {
    // Kafka's own lengths have 31 bits.
    envelope.put_u32(field.map_or(NULL, |bytes| bytes.len() as u32));
    envelope.put_slice(field.unwrap_or_default());
}

fn take_field(rest: &mut Bytes) -> Option<Option<Bytes>> {
    match rest.try_get_u32().ok()? {
        NULL => Some(None),
        length => (length as usize <= rest.len()).then(|| Some(rest.split_to(length as usize))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &[u8] = b"K\x01\0\0\0\0\x01\xff\
        \0\0\0\x01h\xff\xff\xff\xff\0\0\0\x01h\0\0\0\0\0\0\0\x01n\0\0\0\x02\0\x07";

    #[test]
    fn version_1_is_read_and_written_unchanged() {
        let bytes = |bytes| Some(Bytes::from_static(bytes));
        let headers = [("h", None), ("h", bytes(b"")), ("n", bytes(b"\0\x07"))];
        let headers = headers.map(|(name, value)| (name.to_owned(), value)).to_vec();
        let record = Record { key: bytes(b"\xff"), value: bytes(b""), headers };
        assert_eq!(record.envelope(), VERSION_1);
        assert_eq!(Record::from_envelope(&VERSION_1.into(), &Bytes::new()), Some(record));

        let nulls = Record::default();
        assert_eq!(Record::from_envelope(&nulls.envelope(), &Bytes::new()), Some(nulls));
    }

    #[test]
    fn a_damaged_envelope_is_refused_or_reads_back() {
        laterq_fuzz::fuzz(20_000, |mutator| {
            let body = Bytes::new();
            if let Some(record) = Record::from_envelope(&mutator.bytes(VERSION_1).into(), &body) {
                assert_eq!(Record::from_envelope(&record.envelope(), &body), Some(record));
            }
        });
    }
}
