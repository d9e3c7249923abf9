//! Which CUPTI an agent uses, and what to say when that fails.

use std::env;

use cupti::{Cupti, Status};

use crate::protocol::{ATTACHED_VARIABLE, Message};

#[derive(Clone)]
pub(crate) enum Library {
    /// The one that the program has or would load. `after_use` is called whenever CUPTI may have
    /// registered exit handlers.
    Programs { after_use: fn() },
    /// That of a process which traces itself, and may go on using it.
    Given(Cupti),
}

/// Why tracing cannot start or go on.
pub(crate) enum Failure {
    SubscriptionHeld(Option<String>),
    Other(String),
}

impl Library {
    pub(super) fn load(&self) -> Result<Cupti, Failure> {
        match self {
            Self::Given(cupti) => Ok(cupti.clone()),
            Self::Programs { .. } => (Cupti::builder().follow_program(true).load())
                .inspect(|_| self.note_use())
                .map_err(|error| Failure::Other(error.to_string())),
        }
    }

    pub(super) fn note_use(&self) {
        if let Self::Programs { after_use } = self {
            after_use();
        }
    }

    pub(super) fn is_to_stay_attached() -> bool {
        env::var_os(ATTACHED_VARIABLE).is_some_and(|value| value == "1")
    }

    /// Attaches CUPTI if the user has asked for that, and leaves the subscription free.
    pub(crate) fn attach_if_asked(&self) {
        if Self::is_to_stay_attached()
            && let Ok(cupti) = self.load()
        {
            // A capture meets the same failure, and has somebody to tell.
            let _ = cupti.subscribe(|_| {}).map(|it| it.unsubscribe());
        }
    }
}

impl Failure {
    pub(super) fn of(cupti: &Cupti, error: cupti::Error) -> Self {
        let advice = match error.status() {
            // This is what a release says of a GPU that came after it.
            Some(Status::InvalidDevice | Status::NotSupported) => "may be too old for this GPU",
            Some(Status::NotInitialized) => "may not suit this driver or this GPU",
            _ => {
                return match error {
                    cupti::Error::SubscriptionHeld { holder, .. } => Self::SubscriptionHeld(holder),
                    cupti::Error::GpuBusy => Self::Other(
                        "the GPU was busy with work from before the window, and CUPTI can attach \
                         only once that has ended"
                            .into(),
                    ),
                    error => Self::Other(error.to_string()),
                };
            }
        };
        let library = cupti
            .library_path()
            .map_or("CUPTI".into(), |it| it.to_string_lossy());
        Self::Other(format!(
            "{error}. {library} {advice}: install the CUPTI of the driver's CUDA release"
        ))
    }

    /// `consequence` is such as "it is not traced".
    pub(crate) fn tell(&self, consequence: &str, send: impl FnOnce(&[Message<'_>])) {
        match self {
            Self::SubscriptionHeld(holder) => send(&[Message::SubscriptionHeld(holder.as_deref())]),
            Self::Other(why) => send(&[Message::Problem(&format!("{consequence}: {why}"))]),
        }
    }
}
