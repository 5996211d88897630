//! Makes each guard a tower layer.
//!
//! ```
//! use std::time::Duration;
//! use tower::{BoxError, ServiceBuilder, ServiceExt};
//! use weft_resilience::{Breaker, Retry, Timeout};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let service = ServiceBuilder::new()
//!     .layer(Breaker::default())
//!     .layer(Timeout(Duration::from_secs(1)))
//!     .layer(Retry::default())
//!     .service_fn(async |id: u32| Ok::<_, BoxError>(id + 1));
//! assert_eq!(service.oneshot(1).await.ok(), Some(2));
//! # }
//! ```

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use tower::{Layer, Service, ServiceExt};

use crate::{Breaker, Bulkhead, Fallback, Refusal, Retry, Timeout};

/// Something that stands between a request and a service.
pub trait Guard<S: Service<R>, R> {
    /// Takes the request to the service, or does not.
    fn guard(self, service: S, request: R) -> impl Future<Output = Result<S::Response, S::Error>> + Send;
}

/// A service behind a guard.
#[derive(Clone, Debug)]
pub struct Guarded<G, S> {
    guard: G,
    service: S,
}

impl<G, S, R> Service<R> for Guarded<G, S>
where
    G: Guard<S, R> + Clone + 'static,
    S: Service<R> + Clone + 'static,
    R: 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<S::Response, S::Error>> + Send>>;

    /// The wait for the inner service is part of the call, so that the guard covers it too.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        Box::pin(self.guard.clone().guard(self.service.clone(), request))
    }
}

macro_rules! layers {
    ($($guard:ident $(<$($parameter:ident),*>)?),*) => {$(
        impl<S $($(, $parameter)*)?> Layer<S> for $guard $(<$($parameter),*>)? where Self: Clone {
            type Service = Guarded<Self, S>;

            fn layer(&self, service: S) -> Self::Service {
                Guarded { guard: self.clone(), service }
            }
        }
    )*};
}

layers!(Breaker, Bulkhead, Timeout, Retry<T, E>, Fallback<F>);

macro_rules! guards_of_one_future {
    ($($guard:ident),*) => {$(
        impl<S, R: Send> Guard<S, R> for $guard
        where
            S: Service<R, Future: Send, Error: From<Refusal>> + Send,
        {
            async fn guard(self, service: S, request: R) -> Result<S::Response, S::Error> {
                self.run(service.oneshot(request)).await
            }
        }
    )*};
}

guards_of_one_future!(Breaker, Bulkhead, Timeout);

impl<S, R> Guard<S, R> for Retry<S::Response, S::Error>
where
    S: Service<R, Future: Send, Response: Send, Error: From<Refusal> + Send> + Clone + Send,
    R: Clone + Send,
{
    async fn guard(self, service: S, request: R) -> Result<S::Response, S::Error> {
        self.run(move || service.clone().oneshot(request.clone())).await
    }
}

impl<S, R: Send, F, Instead> Guard<S, R> for Fallback<F>
where
    S: Service<R, Future: Send, Response: Send, Error: Send> + Send,
    F: Fn(S::Error) -> Instead + Send + Sync,
    Instead: Future<Output = Result<S::Response, S::Error>> + Send,
{
    async fn guard(self, service: S, request: R) -> Result<S::Response, S::Error> {
        self.run(service.oneshot(request)).await
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{
            Arc,
            atomic::{AtomicU32, Ordering::Relaxed},
        },
        time::Duration,
    };

    use tower::{BoxError, ServiceBuilder};

    use super::*;
    use crate::{BreakerConfig, BulkheadConfig};

    #[tokio::test(start_paused = true)]
    async fn all_five_stack_and_the_breaker_counts_timeouts() {
        let calls = Arc::new(AtomicU32::new(0));
        let counted = calls.clone();
        let service = ServiceBuilder::new()
            .layer(Fallback(|error: BoxError| async move { Ok(error.to_string()) }))
            .layer(Breaker::new(BreakerConfig { min_calls: 2, ..BreakerConfig::default() }))
            .layer(Bulkhead::new(BulkheadConfig { max_concurrent: 1, max_queued: 0 }))
            .layer(Timeout(Duration::from_secs(1)))
            .layer(Retry::default())
            .service_fn(move |()| {
                let is_first = counted.fetch_add(1, Relaxed) == 0;
                async move {
                    if is_first {
                        Err::<String, BoxError>("flaky".into())
                    } else {
                        std::future::pending().await
                    }
                }
            });
        for expected in ["timed out", "timed out", "the breaker is open"] {
            assert_eq!(service.clone().oneshot(()).await.unwrap(), expected);
        }
        assert_eq!(calls.load(Relaxed), 3);
    }
}
