//! Lengths of time.

use std::time::Duration;

/// Parses seconds, or a time such as 5m or 300ms.
pub(crate) fn any(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text).map_err(|error| error.to_string()),
    }
}

pub(crate) fn positive(text: &str) -> Result<Duration, String> {
    Some(any(text)?)
        .filter(|time| !time.is_zero())
        .ok_or("it must be more than zero".into())
}
