//! The settings of a client's connection, on every port.

use std::io;
use std::os::fd::AsFd;

/// The rest of a reply stays in the process, where the memory budget counts it. The kernel would
/// take megabytes for each client that does not read, and then stall every socket, the store's too.
const UNSENT_BYTES: u32 = 32 << 10;

pub fn set_up_accepted(stream: &impl AsFd) -> io::Result<()> {
    let socket = socket2::SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(UNSENT_BYTES)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn the_kernel_takes_little_for_a_client_that_does_not_read() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut stream = listener.accept().unwrap().0;
        super::set_up_accepted(&stream).unwrap();
        stream.set_nonblocking(true).unwrap();
        let taken: usize = std::iter::from_fn(|| stream.write(&[0; 4096]).ok()).sum();
        let at_the_client = socket2::SockRef::from(&client).recv_buffer_size().unwrap();
        assert!(taken <= at_the_client + (256 << 10), "{taken}");
    }
}
