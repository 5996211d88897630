//! The floor: a proxy that copies bytes and parses nothing.

use anyhow::Result;
use tokio::net::TcpStream;

use crate::socket;

const BUFFER: usize = 64 * 1024;

pub async fn serve(port: u16, backend: u16) -> Result<()> {
    let listener = socket::listen(port)?;
    loop {
        tokio::task::spawn_local(copy(listener.accept().await?.0, backend));
    }
}

async fn copy(mut caller: TcpStream, backend: u16) -> Result<()> {
    let mut backend = TcpStream::connect(socket::loopback(backend)).await?;
    caller.set_nodelay(true)?;
    backend.set_nodelay(true)?;
    tokio::io::copy_bidirectional_with_sizes(&mut caller, &mut backend, BUFFER, BUFFER).await?;
    Ok(())
}
