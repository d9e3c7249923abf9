//! Why a query gives no result, and nvidia-smi's exit code for that.

use std::fmt;

use nvml::Status;

use crate::machine::StartError;

pub(crate) const BAD_ARGUMENT: u8 = 2;
pub(crate) const NO_PERMISSION: u8 = 4;
pub(crate) const NOT_FOUND: u8 = 6;
pub(crate) const NO_LIBRARY: u8 = 12;
pub(crate) const GPU_LOST: u8 = 15;
pub(crate) const OTHER: u8 = 255;

#[derive(Debug)]
pub(crate) enum Failure {
    UnknownField { name: String, advice: String },
    Start(StartError),
    NoGpu,
    Denied,
    Output(String),
}

impl Failure {
    pub(crate) fn code(&self) -> u8 {
        match self {
            Self::UnknownField { .. } => BAD_ARGUMENT,
            Self::Start(StartError::Nvml(nvml::Error::Load(_))) => NO_LIBRARY,
            Self::Start(StartError::Nvml(error)) => match error.status() {
                Some(Status::GpuNotFound) => NOT_FOUND,
                status => match status.map(u32::from) {
                    Some(code @ (3 | 4 | 8 | 9 | 11..=15 | 17 | 18)) => code as u8,
                    _ => OTHER,
                },
            },
            Self::NoGpu => NOT_FOUND,
            Self::Denied => NO_PERMISSION,
            Self::Start(_) | Self::Output(_) => OTHER,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownField { name, advice } => write!(f, "{name:?} is not a field. {advice}"),
            Self::Start(error) => error.fmt(f),
            Self::NoGpu => f.write_str("no devices were found"),
            Self::Denied => Status::NoPermission.fmt(f),
            Self::Output(reason) => f.write_str(reason),
        }
    }
}
