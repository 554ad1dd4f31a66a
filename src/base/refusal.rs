//! The error for input that the user has to change.

/// Bad usage, config or input. It exits with 2; every other error exits with 3.
///
/// The message names the cause and then the next step.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Returns a [`Refusal`] from a function that returns `anyhow::Result`.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::base::Refusal(format!($($message)+)).into())
    };
}
pub(crate) use refuse;
