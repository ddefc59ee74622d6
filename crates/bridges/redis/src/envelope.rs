//! The fields of a stream entry, as they came.
//!
//! Stored as the mark, a byte that is 1 if the entry had a `body`, and then each other field's name
//! and value, each after its length in four big-endian bytes.

pub(crate) const MARK: [u8; 2] = [b'R', 1];

/// The field that is the message's body.
pub(crate) const BODY: &str = "body";

pub(crate) struct Envelope<'a> {
    pub has_body: bool,
    /// Names and values in turn.
    pub fields: Vec<&'a [u8]>,
}

impl<'a> Envelope<'a> {
    /// `bytes` follow the mark.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (has_body, mut rest) = bytes.split_first()?;
        let mut fields = Vec::new();
        while !rest.is_empty() {
            let (length, after) = rest.split_first_chunk()?;
            let (field, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            fields.push(field);
            rest = after;
        }
        fields.len().is_multiple_of(2).then_some(Self { has_body: *has_body == 1, fields })
    }

    /// Redis holds no value of 4 GiB.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&MARK[..], &[self.has_body.into()]].concat();
        for field in &self.fields {
            bytes.extend((field.len() as u32).to_be_bytes());
            bytes.extend(*field);
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_layout() {
        let stored = b"R\x01\x01\0\0\0\x01n\0\0\0\x02\xff\0";
        let envelope = Envelope::decode(&stored[2..]).unwrap();
        assert!(envelope.has_body);
        assert_eq!(envelope.fields, [&b"n"[..], b"\xff\0"]);
        assert_eq!(envelope.encode(), stored);
        assert!((4..stored.len()).all(|end| Envelope::decode(&stored[2..end]).is_none()));
    }
}
