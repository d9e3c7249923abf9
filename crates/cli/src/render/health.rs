//! A health verdict, in the words that the table and the doctor share.

use nvml::snapshot::Health;

/// Such as "The GPU is lost. Action: reboot the machine.", or `None` for a healthy GPU.
pub(crate) fn sentences(health: &Health) -> Option<String> {
    let reasons = Vec::from_iter(health.reasons.iter().map(ToString::to_string)).join("; ");
    let (first, rest) = reasons.split_at_checked(1)?;
    Some(format!(
        "{}{rest}. Action: {}.",
        first.to_uppercase(),
        health.action()
    ))
}
