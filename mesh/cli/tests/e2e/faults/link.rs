//! A relay that can lose connections without closing them, as a firewall does that has forgotten them.

use std::sync::{Arc, Mutex, Weak};

use tokio::{io, net::TcpStream};
use tokio_util::sync::CancellationToken;

use crate::support::*;

pub struct Link {
    pub address: SocketAddr,
    /// Each connection keeps the one that was here when it began.
    cut: Arc<Mutex<CancellationToken>>,
    /// Each lost connection holds a clone, until both its ends have closed.
    lost: Arc<()>,
    _server: TcpServer,
}

impl Link {
    pub async fn to(target: impl ToString) -> Self {
        let target = target.to_string();
        let cut = Arc::new(Mutex::new(CancellationToken::new()));
        let lost = Arc::new(());
        let (current, counted) = (cut.clone(), Arc::downgrade(&lost));
        let server = TcpServer::start(move |near| {
            carry(near, target.clone(), current.lock().unwrap().clone(), counted.clone())
        })
        .await;
        Self { address: server.address, cut, lost, _server: server }
    }

    /// The lost connections of which an end is still open.
    pub fn leftovers(&self) -> usize {
        Arc::strong_count(&self.lost) - 1
    }

    /// Loses the connections that exist, and all that are made until it is mended.
    pub fn cut(&self) {
        self.cut.lock().unwrap().cancel();
    }

    /// New connections work again. The lost ones stay lost.
    pub fn mend(&self) {
        *self.cut.lock().unwrap() = CancellationToken::new();
    }
}

async fn carry(
    mut near: TcpStream,
    target: String,
    cut: CancellationToken,
    lost: Weak<()>,
) -> io::Result<()> {
    if cut.is_cancelled() {
        let _counted = lost.upgrade();
        swallow(near).await;
        return Ok(());
    }
    let mut far = TcpStream::connect(target).await?;
    far.set_nodelay(true)?;
    if cut.run_until_cancelled(io::copy_bidirectional(&mut near, &mut far)).await.is_none() {
        let _counted = lost.upgrade();
        // Neither end hears that the other has given up.
        tokio::join!(swallow(near), swallow(far));
    }
    Ok(())
}

async fn swallow(mut stream: TcpStream) {
    let _ = io::copy(&mut stream, &mut io::sink()).await;
}
