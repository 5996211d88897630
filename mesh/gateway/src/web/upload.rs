//! Reads a request's body whole, to send another in its place.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use tokio::time;
use weft_client::call::Call;
use weft_proto::{Error, ErrorKind};
use weft_wire::{Body, Charge};

const UPLOAD_TIME: Duration = Duration::from_secs(60);
const DISCARD_TIME: Duration = Duration::from_secs(1);

/// What `content-length` said.
#[derive(Clone, Copy)]
pub(super) struct Length(pub(super) Option<usize>);

pub(super) fn stated_length(call: &Call) -> Option<usize> {
    call.head.extensions.get::<Length>()?.0
}

/// The body counts against the caller's account for as long as the charge is held.
pub(super) async fn take(call: &mut Call, limit_mib: usize) -> Result<(Bytes, Option<Charge>), Error> {
    let limit = limit_mib << 20;
    let (mut body, account) = (call.replace_body(Body::default()), call.account());
    if stated_length(call).is_some_and(|length| length > limit) {
        return Err(refuse(&mut body, limit_mib).await);
    }
    let read = async {
        // Most bodies are one frame, which need not be copied.
        let (mut first, mut all, mut charge) = (Bytes::new(), BytesMut::new(), None);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| ErrorKind::Cancelled.because("the request broke off"))?;
            let data = frame.into_data().unwrap_or_default();
            if first.len() + all.len() + data.len() > limit {
                return Err(refuse(&mut body, limit_mib).await);
            } else if first.is_empty() && all.is_empty() {
                first = data;
            } else if !data.is_empty() {
                all.extend_from_slice(&std::mem::take(&mut first));
                all.extend_from_slice(&data);
            }
            Charge::set(&mut charge, account.as_ref(), first.len() + all.capacity());
        }
        Ok((if all.is_empty() { first } else { all.freeze() }, charge))
    };
    let too_slow = |_| ErrorKind::BadRequest.because("the request's body did not arrive within 60 s");
    time::timeout(UPLOAD_TIME, read).await.map_err(too_slow)?
}

/// Many clients lose a reply that comes while they are still sending.
async fn refuse(body: &mut Body, limit_mib: usize) -> Error {
    let _ = time::timeout(DISCARD_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    ErrorKind::TooLarge.because(format!("the request's body has more than {limit_mib} MiB"))
}

pub(super) fn put(call: &mut Call, body: Bytes) {
    call.replace_body(body.into());
    // The service is not to blame for the time that the caller took.
    call.restart_clock();
}
