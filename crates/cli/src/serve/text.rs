//! Prometheus's text format.
//!
//! The `prometheus` crate copies every label for every sample, which costs more than a poll, and
//! `prometheus-client` writes only OpenMetrics, which forbids dcgm-exporter's names of counters.

use std::fmt::{self, Display, Write};
use std::ops::Range;

use crate::terminal::is_active;

/// A sample without a value is left out, and so is an empty label.
#[derive(Default)]
pub(super) struct Page {
    /// Lines, in the order that they came in.
    text: String,
    /// The place of each sample, with its family's heading if it is the first, and its family.
    samples: Vec<(usize, Range<usize>)>,
    families: Vec<&'static str>,
    /// Each with a comma before it.
    labels: String,
}

impl Page {
    /// Gives more labels to what `write` adds.
    pub(super) fn with(&mut self, labels: &[(&str, &dyn Display)], write: impl FnOnce(&mut Self)) {
        let outer = self.labels.len();
        for (name, value) in labels {
            let start = self.labels.len();
            self.labels.extend([",", name, "=\""]);
            let empty = self.labels.len();
            let _ = write!(Escaped(&mut self.labels), "{value}");
            match self.labels.len() == empty {
                true => self.labels.truncate(start),
                false => self.labels.push('"'),
            }
        }
        write(self);
        self.labels.truncate(outer);
    }

    pub(super) fn gauge(
        &mut self,
        name: &'static str,
        value: Option<impl Into<Number>>,
        help: &str,
    ) {
        self.add(name, "gauge", value.map(Into::into), help);
    }

    pub(super) fn counter(
        &mut self,
        name: &'static str,
        value: Option<impl Into<Number>>,
        help: &str,
    ) {
        self.add(name, "counter", value.map(Into::into), help);
    }

    fn add(&mut self, name: &'static str, kind: &str, value: Option<Number>, help: &str) {
        let Some(value) = value else { return };
        let (text, start) = (
            &mut self.text,
            self.samples.last().map_or(0, |(_, it)| it.end),
        );
        let known = self.families.iter().rposition(|&family| family == name);
        let family = known.unwrap_or_else(|| {
            text.extend([
                "# HELP ",
                name,
                " ",
                help,
                "\n# TYPE ",
                name,
                " ",
                kind,
                "\n",
            ]);
            self.families.push(name);
            self.families.len() - 1
        });
        text.push_str(name);
        if let Some(labels) = self.labels.strip_prefix(',') {
            text.extend(["{", labels, "}"]);
        }
        let _ = match value {
            Number::Whole(value) => writeln!(text, " {value}"),
            Number::Real(value) => writeln!(text, " {value}"),
        };
        self.samples.push((family, start..text.len()));
    }

    /// The text, in which each family's samples must be together.
    pub(super) fn finish(&mut self) -> String {
        self.samples.sort_by_key(|&(family, _)| family);
        let mut page = String::with_capacity(self.text.len());
        page.extend(self.samples.drain(..).map(|(_, place)| &self.text[place]));
        // The memory is kept for the next page.
        self.text.clear();
        self.families.clear();
        page
    }
}

pub(super) enum Number {
    Whole(i128),
    Real(f64),
}

macro_rules! whole {
    ($($ty:ty)+) => {$(
        impl From<$ty> for Number {
            fn from(value: $ty) -> Self {
                Self::Whole(value.into())
            }
        }
    )+};
}

whole! { bool i32 u32 u64 }

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

struct Escaped<'a>(&'a mut String);

impl Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            match c {
                '"' | '\\' | '\n' => self.0.extend(c.escape_default()),
                // The format cannot escape these, and people read it with curl.
                c if is_active(c) => self.0.push(char::REPLACEMENT_CHARACTER),
                c => self.0.push(c),
            }
        }
        Ok(())
    }
}
