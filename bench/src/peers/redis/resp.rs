//! Just enough of Redis's protocol, written into and read from the socket's buffers without copies.

use anyhow::{Context, Result, bail};
use laterq_loadgen::Wire;

/// Sends one command.
pub async fn call<'a>(wire: &'a mut Wire, words: &[&str]) -> Result<Reply<'a>> {
    write_count(&mut wire.request, words.len());
    words.iter().for_each(|word| write_word(&mut wire.request, word.as_bytes()));
    send(wire).await
}

/// Sends the command that has been written to the wire's buffer.
pub async fn send(wire: &mut Wire) -> Result<Reply<'_>> {
    let ((), reply) = wire.exchange(|arrived| Reply(arrived).skip()).await?;
    Ok(Reply(reply))
}

/// Starts a command of `words` words.
pub fn write_count(out: &mut Vec<u8>, words: usize) {
    write_header(out, b'*', words);
}

pub fn write_word(out: &mut Vec<u8>, word: &[u8]) {
    write_header(out, b'$', word.len());
    out.extend_from_slice(word);
    out.extend_from_slice(b"\r\n");
}

pub fn write_number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    write_word(out, itoa::Buffer::new().format(number).as_bytes());
}

/// The unread part of a reply.
#[derive(Clone)]
pub struct Reply<'a>(&'a [u8]);

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    Integer(i64),
    /// Empty for a nil.
    Bytes(&'a [u8]),
    /// Its items follow.
    Array(usize),
}

impl<'a> Reply<'a> {
    pub fn token(&mut self) -> Result<Token<'a>> {
        self.try_token()?.context("Redis's reply is cut short")
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.token()? {
            Token::Integer(integer) => Ok(integer),
            other => bail!("Redis answered {other:?} instead of a number"),
        }
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        match self.token()? {
            Token::Bytes(bytes) => Ok(bytes),
            other => bail!("Redis answered {other:?} instead of a string"),
        }
    }

    pub fn array(&mut self) -> Result<usize> {
        match self.token()? {
            Token::Array(length) => Ok(length),
            other => bail!("Redis answered {other:?} instead of an array"),
        }
    }

    /// Passes one value with all its items, or returns `None` if some of it is yet to arrive.
    pub fn skip(&mut self) -> Result<Option<()>> {
        let mut left = 1;
        while left > 0 {
            match self.try_token()? {
                None => return Ok(None),
                Some(Token::Array(length)) => left += length,
                Some(_) => {}
            }
            left -= 1;
        }
        Ok(Some(()))
    }

    fn try_token(&mut self) -> Result<Option<Token<'a>>> {
        let Some(end) = self.0.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let (line, mut rest) = self.0.split_at(end + 1);
        let number = |digits| anyhow::Ok(str::from_utf8(digits)?.parse::<i64>()?);
        let token = match line {
            [b':', digits @ .., b'\r', b'\n'] => Token::Integer(number(digits)?),
            [b'*', digits @ .., b'\r', b'\n'] => Token::Array(number(digits)?.max(0) as usize),
            b"$-1\r\n" => Token::Bytes(&[]),
            [b'$', digits @ .., b'\r', b'\n'] => {
                let length = usize::try_from(number(digits)?)?;
                let Some(bytes) = rest.split_off(..length + 2) else { return Ok(None) };
                Token::Bytes(&bytes[..length])
            }
            _ => bail!("Redis answered {}", line.trim_ascii().escape_ascii()),
        };
        self.0 = rest;
        Ok(Some(token))
    }
}

fn write_header(out: &mut Vec<u8>, kind: u8, length: usize) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_reply_is_whole_only_with_its_last_byte() {
        let bytes = b"*2\r\n*1\r\n$4\r\na\r\nb\r\n*2\r\n$-1\r\n:-1\r\n";
        for end in 0..bytes.len() {
            assert_eq!(Reply(&bytes[..end]).skip().unwrap(), None);
        }
        assert_eq!(Reply(bytes).skip().unwrap(), Some(()));
        let mut reply = Reply(bytes);
        assert_eq!([reply.array().unwrap(), reply.array().unwrap()], [2, 1]);
        assert_eq!(reply.bytes().unwrap(), b"a\r\nb");
    }

    #[test]
    fn an_error_reply_is_an_error() {
        let error = Reply(b"-LOADING Redis is loading\r\n").skip().unwrap_err();
        assert_eq!(error.to_string(), "Redis answered -LOADING Redis is loading");
    }
}
