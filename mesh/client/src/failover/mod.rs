//! Calls to the mesh's own services, at addresses that may run different roles and may fail.

mod choice;
mod link;

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use http::Request;
use parking_lot::Mutex;
use weft_wire::Body;

use self::choice::Choice;
pub(crate) use self::link::Door;
use crate::{Control, call::Call};

/// There must be at least one door.
pub(crate) fn control(doors: Vec<Door>) -> Control {
    let doors: Arc<[_]> = doors.into_iter().map(Arc::new).collect();
    let choices = Arc::new(Mutex::new(HashMap::<String, Arc<Choice>>::new()));
    Control::new(tower::service_fn(move |request: Request<tonic::body::Body>| {
        let (doors, choices) = (doors.clone(), choices.clone());
        async move {
            let mut call = Call::in_current_span(request.map(Body::new));
            let (service, _) = call.grpc_method();
            let choice = choices
                .lock()
                .entry(service.to_owned())
                .or_insert_with(|| Choice::start(service, doors))
                .clone();
            let response = choice.send(&mut call).await.unwrap_or_else(|error| call.refuse(&error));
            Ok::<_, Infallible>(response.map(tonic::body::Body::new))
        }
    }))
}
