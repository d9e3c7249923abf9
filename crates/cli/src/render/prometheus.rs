//! Prometheus's text format.
//!
//! The `prometheus` crate copies every label for every sample, which costs more than a poll, and
//! `prometheus-client` writes only OpenMetrics, which forbids dcgm-exporter's names of counters.

use std::fmt::{self, Display, Write};
use std::ops::Range;

use nvml::Value;

use super::terminal::is_active;

/// An empty label is left out.
#[derive(Default)]
pub(crate) struct Page {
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
    pub(crate) fn with(&mut self, labels: &[(&str, &dyn Display)], write: impl FnOnce(&mut Self)) {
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

    pub(crate) fn gauge(&mut self, name: &'static str, value: impl Into<f64>, help: &str) {
        self.add(name, Kind::Gauge, Value::Float(value.into()), &[help]);
    }

    /// The parts of `help` are joined.
    pub(crate) fn add(&mut self, name: &'static str, kind: Kind, value: Value, help: &[&str]) {
        let (text, start) = (
            &mut self.text,
            self.samples.last().map_or(0, |(_, it)| it.end),
        );
        let known = self.families.iter().rposition(|&family| family == name);
        let family = known.unwrap_or_else(|| {
            let kind = match kind {
                Kind::Gauge => "gauge",
                Kind::Counter => "counter",
            };
            text.extend(["# HELP ", name, " "].iter().chain(help).copied());
            text.extend(["\n# TYPE ", name, " ", kind, "\n"]);
            self.families.push(name);
            self.families.len() - 1
        });
        text.push_str(name);
        if let Some(labels) = self.labels.strip_prefix(',') {
            text.extend(["{", labels, "}"]);
        }
        let _ = writeln!(text, " {value}");
        self.samples.push((family, start..text.len()));
    }

    /// The text, in which each family's samples must be together.
    pub(crate) fn finish(&mut self) -> String {
        self.samples.sort_by_key(|&(family, _)| family);
        let mut page = String::with_capacity(self.text.len());
        page.extend(self.samples.drain(..).map(|(_, place)| &self.text[place]));
        // The memory is kept for the next page.
        self.text.clear();
        self.families.clear();
        page
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Gauge,
    Counter,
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
