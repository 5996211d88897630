//! Answers in place of an operation that failed.

/// An async closure that is given the error. It may hand the error back.
#[derive(Clone, Copy, Debug)]
pub struct Fallback<F>(pub F);

impl<F> Fallback<F> {
    /// Runs `operation`, and the closure if that fails.
    pub async fn run<T, E, Instead>(&self, operation: impl Future<Output = Result<T, E>>) -> Result<T, E>
    where
        F: Fn(E) -> Instead,
        Instead: Future<Output = Result<T, E>>,
    {
        match operation.await {
            Ok(value) => Ok(value),
            Err(error) => (self.0)(error).await,
        }
    }
}
