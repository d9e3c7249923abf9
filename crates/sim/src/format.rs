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

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        value: u64,
    }

    impl Format for Sample {
        const NAME: &'static str = "sample";
        const VERSION: u32 = 1;
    }

    #[test]
    fn only_the_same_format_and_version_is_read() {
        let sample = Sample { value: u64::MAX };
        let text = sample.to_json().unwrap();
        assert_eq!(Sample::from_json(&text).unwrap(), sample);

        let newer = text.replace("\"version\": 1", "\"version\": 2");
        let error = Sample::from_json(&newer).unwrap_err().to_string();
        assert!(
            error.ends_with("it is sample version 2, not sample version 1"),
            "{error}"
        );
    }
}
