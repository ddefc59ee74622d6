//! A proxy through which a test meddles with single requests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use crate::support::laterq;

/// A command that reaches `server` through `meddle`, which gets each request's first line. It gives
/// the reply from its status on, or `None` to pass the request on.
pub fn through(
    server: &str,
    words: &str,
    meddle: impl FnMut(&str) -> Option<String> + Send + 'static,
) -> Command {
    let mut command = laterq(&["--url", &before(server, meddle)]);
    command.args(words.split_whitespace());
    command
}

/// The URL of such a proxy.
pub fn before(
    server: &str,
    mut meddle: impl FnMut(&str) -> Option<String> + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = server.trim_start_matches("http://").to_owned();
    thread::spawn(move || {
        for client in listener.incoming() {
            // A command that ends breaks its connection.
            _ = client.and_then(|client| relay(&client, &server, &mut meddle));
        }
    });
    url
}

fn relay(
    mut client: &TcpStream,
    server: &str,
    meddle: &mut impl FnMut(&str) -> Option<String>,
) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let Some((line, headers)) = head.split_once("\r\n") else { return Ok(()) };
    let length = headers.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    if let Some(reply) = meddle(line) {
        return write!(
            client,
            "HTTP/1.1 {}",
            reply.replacen("\r\n", "\r\nconnection: close\r\n", 1)
        );
    }
    let mut server = TcpStream::connect(server)?;
    write!(server, "{line}\r\nconnection: close\r\n{headers}")?;
    server.write_all(&body)?;
    io::copy(&mut server, &mut client).map(drop)
}
