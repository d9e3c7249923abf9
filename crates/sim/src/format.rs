//! The envelope that gives every recording a format and a version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The contents of one kind of recording.
pub(crate) trait Format: Serialize + DeserializeOwned {
    const NAME: &'static str;
    const VERSION: u32;

    fn to_json(&self) -> Result<String> {
        let envelope = Envelope {
            format: Self::NAME.into(),
            version: Self::VERSION,
            contents: self,
        };
        Ok(serde_json::to_string_pretty(&envelope).map_err(bad)? + "\n")
    }

    fn from_json(text: &str) -> Result<Self> {
        let Envelope::<serde_json::Value> {
            format,
            version,
            contents,
        } = serde_json::from_str(text).map_err(bad)?;
        if (&*format, version) != (Self::NAME, Self::VERSION) {
            let expected = format_args!("{} version {}", Self::NAME, Self::VERSION);
            return Err(bad(format_args!(
                "it is {format} version {version}, not {expected}"
            )));
        }
        serde_json::from_value(contents).map_err(bad)
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    contents: T,
}

fn bad(cause: impl ToString) -> Error {
    Error::Recording(cause.to_string())
}
