//! `--encoding`: how a text file's bytes become text. It is never detected.

use std::io::{BufReader, Read};
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::row::BadRow;

/// `None` is UTF-8, which needs no decoding.
#[derive(Debug, Clone, Copy, Default)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes())
            .ok_or("give a name such as gbk, big5, shift_jis, windows-1252 or utf-16le")?;
        Ok(Self((encoding != encoding_rs::UTF_8).then_some(encoding)))
    }
}

impl Encoding {
    /// Every piece of the result must pass through [`Self::text`].
    pub fn decode(self, input: impl Read) -> impl Read {
        // Read a few bytes at a time, the decoder can cut its last character short.
        BufReader::new(
            DecodeReaderBytesBuilder::new().encoding(self.0).bom_sniffing(false).build(input),
        )
    }

    /// Refuses bytes that were not valid in the file. The decoder marks those with U+FFFD.
    pub fn text(self, decoded: &[u8], line: u64) -> Result<&str, BadRow> {
        let problem = match (str::from_utf8(decoded), self.0) {
            (Ok(text), Some(encoding)) if text.contains(char::REPLACEMENT_CHARACTER) => format!(
                "not {} text; give --encoding the encoding that the file was saved in",
                encoding.name()
            ),
            (Ok(text), _) => return Ok(text),
            (Err(_), _) => "not UTF-8 text; name the file's encoding with --encoding, \
                            such as gbk, windows-1252 or utf-16le"
                .to_owned(),
        };
        Err(BadRow::new(line, problem))
    }
}
