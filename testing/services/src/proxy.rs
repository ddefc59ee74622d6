//! A network between two local processes, which a test can break.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use anyhow::Result;

/// Forwards a loopback port of its own to another.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn start(to_port: u16) -> Result<Self> {
        let port = crate::free_port();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let shared = Arc::new(Shared::default());
        let acceptor = shared.clone();
        thread::spawn(move || acceptor.accept(&listener, to_port));
        Ok(Self { port, shared })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes every connection, and each new one, until [`heal`](Self::heal).
    pub fn cut(&self) {
        self.shared.enter(Mode::Cut);
    }

    /// Holds all bytes back without a sign, as a partition does. They arrive after `heal`.
    pub fn black_hole(&self) {
        self.shared.enter(Mode::Silent);
    }

    pub fn heal(&self) {
        self.shared.enter(Mode::Open);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.enter(Mode::Over);
        // Wakes the thread that accepts.
        crate::accepts(self.port);
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Open,
    Silent,
    Cut,
    Over,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    mode: Mode,
    streams: Vec<std::sync::Weak<TcpStream>>,
}

impl Shared {
    fn enter(&self, mode: Mode) {
        let mut state = self.state.lock().unwrap();
        state.mode = mode;
        if matches!(mode, Mode::Cut | Mode::Over) {
            for stream in state.streams.drain(..).filter_map(|stream| stream.upgrade()) {
                _ = stream.shutdown(Shutdown::Both);
            }
        }
        self.changed.notify_all();
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, to_port: u16) {
        for near in listener.incoming().flatten() {
            let mut state = self.state.lock().unwrap();
            match state.mode {
                Mode::Over => return,
                Mode::Cut => continue,
                Mode::Open | Mode::Silent => {}
            }
            let Ok(far) = TcpStream::connect((Ipv4Addr::LOCALHOST, to_port)) else { continue };
            let (near, far) = (Arc::new(near), Arc::new(far));
            for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                _ = from.set_nodelay(true);
                state.streams.push(Arc::downgrade(&from));
                let shared = self.clone();
                thread::spawn(move || shared.pump(&from, &to));
            }
        }
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = [0; 1 << 16];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let state = self.state.lock().unwrap();
            drop(self.changed.wait_while(state, |state| state.mode == Mode::Silent));
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_delays_bytes_and_a_cut_closes_the_connection() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy::start(server.local_addr().unwrap().port()).unwrap();
        let mut client = TcpStream::connect(("127.0.0.1", proxy.port())).unwrap();
        let (mut accepted, mut byte) = (server.accept().unwrap().0, [0]);

        proxy.black_hole();
        client.write_all(b"x").unwrap();
        accepted.set_read_timeout(Some(std::time::Duration::from_millis(50))).unwrap();
        assert!(accepted.read(&mut byte).is_err());

        proxy.heal();
        accepted.set_read_timeout(None).unwrap();
        accepted.read_exact(&mut byte).unwrap();
        assert_eq!(&byte, b"x");

        proxy.cut();
        assert_eq!(client.read(&mut byte).unwrap(), 0);
    }
}
