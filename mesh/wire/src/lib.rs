//! How Weft moves bytes. Its client and its servers share this, and it never decodes a message.

mod account;
mod address;
mod body;
#[cfg(test)]
mod fuzz;
pub mod grpc;
pub mod hop;
mod pump;
mod refusal;
pub mod request_id;
mod socket;
mod stream;
pub mod trace;

pub use account::{Account, Accounts, Charge};
pub use address::{Address, AddressError, AddressGuard};
pub use body::{Body, BodyError, Source};
pub use pump::{Chunk, Pump, PumpError};
pub use refusal::refusal;
pub use socket::Socket;
pub use stream::{Duplex, Stream};

/// The flow-control window of each HTTP/2 stream: how much of it may wait here unread.
pub const STREAM_WINDOW: u32 = 256 * 1024;

/// The window of each HTTP/2 connection: so large that stalled streams cannot use it up.
pub const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// The largest HTTP/2 frame that a peer may send. Large frames save system calls.
pub const MAX_FRAME_SIZE: u32 = 128 * 1024;

/// With this `max_send_buffer_size`, a stream has capacity exactly when h2 holds none of its data,
/// which is what [`Pump`] waits for.
pub const SEND_BUFFER: usize = 1;
