//! What the errors of a watch mean.

use kube::runtime::watcher::Error;

fn code(error: &Error) -> Option<u16> {
    match error {
        Error::InitialListFailed(kube::Error::Api(status))
        | Error::WatchStartFailed(kube::Error::Api(status))
        | Error::WatchFailed(kube::Error::Api(status))
        | Error::WatchError(status) => Some(status.code),
        _ => None,
    }
}

/// Whether the server no longer serves what is watched.
pub fn is_gone(error: &Error) -> bool {
    code(error) == Some(404)
}

pub fn log(kind: &str, error: &Error) {
    let text = std::error::Error::source(error).map_or_else(|| error.to_string(), crate::api::describe);
    // An expired resourceVersion is routine: the watcher lists again.
    if code(error) == Some(410) {
        tracing::debug!(kind, error = text, "watch expired");
    } else {
        tracing::error!(kind, error = text, "watch failed and will be retried");
    }
}
