//! The envelope that gives every recording a format and a version.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result};

/// Some twenty times a machine of eight GPUs.
const MOST_BYTES: usize = 32 << 20;

/// The contents of one kind of recording.
pub(crate) trait Format: Serialize + DeserializeOwned {
    const NAME: &'static str;
    const VERSION: u32;
    /// The depth from which a value is written on one line.
    const FLAT_FROM: usize;

    fn to_json(&self) -> Result<String> {
        let (name, version) = (Self::NAME, Self::VERSION);
        let mut text = format!("{{\n  \"format\": \"{name}\",\n  \"version\": {version}");
        let contents = serde_json::to_value(self).map_err(damaged)?;
        for (key, value) in contents.as_object().into_iter().flatten() {
            text += &format!(",\n  \"{key}\": {}", lay_out(value, 1, Self::FLAT_FROM));
        }
        Ok(text + "\n}\n")
    }

    fn from_json(text: &str) -> Result<Self> {
        if text.len() > MOST_BYTES {
            return Err(too_large());
        }
        let text = text.trim_start_matches('\u{feff}');
        let mut contents: Value = serde_json::from_str(text).map_err(damaged)?;
        let envelope = Envelope::deserialize(&contents);
        let is_ours = |envelope: &Envelope| envelope.format == Self::NAME && envelope.version > 0;
        let Some(Envelope { version, .. }) = envelope.ok().filter(is_ours) else {
            return Err(bad(format!("is no {} with a version", Self::NAME)));
        };
        if version > Self::VERSION {
            let known = Self::VERSION;
            return Err(bad(format!(
                "has format version {version}, and this nvkit reads up to {known}; update nvkit"
            )));
        }
        if let Some(fields) = contents.as_object_mut() {
            fields.retain(|key, _| key != "format" && key != "version");
        }
        serde_json::from_value(contents).map_err(damaged)
    }
}

#[derive(Deserialize)]
struct Envelope {
    format: String,
    version: u32,
}

/// The text of a file, which Windows' tools may have saved as UTF-16.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let limited = File::open(path).map(|file| file.take(MOST_BYTES as u64 + 1));
    if let Err(cause) = limited.and_then(|mut file| file.read_to_end(&mut bytes)) {
        let path = path.into();
        return Err(Error::Read { path, cause });
    }
    if bytes.len() > MOST_BYTES {
        return Err(too_large());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(damaged(format!("it is not valid {}", encoding.name()))),
    }
}

fn lay_out(value: &Value, depth: usize, flat_from: usize) -> String {
    let nested = |value| lay_out(value, depth + 1, flat_from);
    let (lines, [open, close]): (Vec<_>, _) = match value {
        Value::Object(map) if depth < flat_from && !map.is_empty() => {
            let line =
                |(key, value): (&String, _)| format!("{}: {}", Value::from(&**key), nested(value));
            (map.iter().map(line).collect(), ['{', '}'])
        }
        Value::Array(list) if depth < flat_from && !list.is_empty() => {
            (list.iter().map(nested).collect(), ['[', ']'])
        }
        _ => return value.to_string(),
    };
    let indent = "  ".repeat(depth);
    let lines = lines.join(&format!(",\n{indent}  "));
    format!("{open}\n{indent}  {lines}\n{indent}{close}")
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    bad(format!("is damaged: {cause}"))
}

fn too_large() -> Error {
    bad(format!("is over the limit of {} MiB", MOST_BYTES >> 20))
}

fn bad(problem: String) -> Error {
    let path = None;
    Error::Capture { path, problem }
}
