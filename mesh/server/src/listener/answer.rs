//! The task of one HTTP/2 call. It is written by hand because an `async fn` would hold its arguments
//! twice, and the size of this task shows in the cost of every call.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use h2::{Reason, RecvStream, SendStream, server::SendResponse};
use http::{Request, Response};
use weft_wire::{Body, Chunk, Pump, PumpError, Source};

use super::{
    Handler,
    connection::{Place, Session},
};

pub(super) fn spawn<H: Handler>(
    session: &Arc<Session<H>>,
    request: Request<RecvStream>,
    respond: SendResponse<Chunk>,
) {
    match Place::take(session, request.headers()) {
        (place, None) => {
            let response = session.context.handler.handle(request.map(Body::from), &session.peer);
            tokio::spawn(Answer::new(response, respond, place));
        }
        (place, Some(refusal)) => {
            drop(tokio::spawn(Answer::new(std::future::ready(*refusal), respond, place)))
        }
    }
}

pin_project_lite::pin_project! {
    struct Answer<H, F, B> {
        #[pin]
        response: F,
        respond: SendResponse<Chunk>,
        has_started: bool,
        sending: Option<(B, SendStream<Chunk>, Pump)>,
        place: Place<H>,
    }
}

impl<H, F, B> Answer<H, F, B> {
    fn new(response: F, respond: SendResponse<Chunk>, place: Place<H>) -> Self {
        Self { response, respond, has_started: false, sending: None, place }
    }
}

impl<H, F: Future<Output = Response<B>>, B: Source> Future for Answer<H, F, B> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let (body, stream, pump) = match this.sending {
            Some(sending) => sending,
            None => {
                // A call that was cancelled along with its arrival must not reach a backend.
                let is_first = !std::mem::replace(this.has_started, true);
                if is_first && this.respond.poll_reset(cx).is_ready() {
                    return Poll::Ready(());
                }
                let Poll::Ready(response) = this.response.poll(cx) else {
                    return if is_first { Poll::Pending } else { this.respond.poll_reset(cx).map(drop) };
                };
                let (head, body) = response.into_parts();
                let has_body = !body.is_end_stream();
                match this.respond.send_response(Response::from_parts(head, ()), !has_body) {
                    Ok(stream) if has_body => this.sending.insert((body, stream, Pump::default())),
                    _ => return Poll::Ready(()),
                }
            }
        };
        if let Err(PumpError::Source(_)) =
            ready!(pump.poll(cx, body, stream, Some(&this.place.0.peer.account)))
        {
            stream.send_reset(Reason::INTERNAL_ERROR);
        }
        Poll::Ready(())
    }
}
