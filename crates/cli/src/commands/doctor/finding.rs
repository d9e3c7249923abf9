//! One line of the report, with its advice.

use crate::render::terminal::{Colour, FAULT, GOOD, WARNING, WIDTH, escape};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Level {
    Ok,
    /// Something will not work, but each GPU can be used.
    Warning,
    /// A GPU cannot be read, or is not fit for use.
    Error,
}

#[derive(Debug)]
pub(super) struct Finding {
    pub(super) level: Level,
    pub(super) subject: String,
    pub(super) fact: String,
    /// Empty if all is well, or if the fact holds it.
    pub(super) advice: String,
}

impl Finding {
    pub(super) fn ok(subject: impl Into<String>, fact: impl Into<String>) -> Self {
        Self {
            level: Level::Ok,
            subject: subject.into(),
            fact: fact.into(),
            advice: String::new(),
        }
    }

    pub(super) fn warning(
        subject: impl Into<String>,
        fact: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            level: Level::Warning,
            advice: advice.into(),
            ..Self::ok(subject, fact)
        }
    }

    pub(super) fn error(
        subject: impl Into<String>,
        fact: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            level: Level::Error,
            ..Self::warning(subject, fact, advice)
        }
    }

    pub(super) fn text(&self, colour: Colour) -> String {
        const MARGIN: &str = "                   ";
        let (style, word) = match self.level {
            Level::Ok => (GOOD, "ok     "),
            Level::Warning => (WARNING, "warning"),
            Level::Error => (FAULT, "error  "),
        };
        // A path is never split, so that it can be copied.
        let options = textwrap::Options::new(usize::from(WIDTH) - MARGIN.len())
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let wrap = |line| {
            let line = escape(line);
            let hang = if line.starts_with(' ') { "    " } else { "" };
            let lines = textwrap::wrap(&line, options.clone().subsequent_indent(hang));
            Vec::from_iter(lines.into_iter().map(String::from))
        };
        let lines = Vec::from_iter(self.fact.lines().chain(self.advice.lines()).flat_map(wrap));
        let body = lines.join(&format!("\n{MARGIN}"));
        format!(
            "{}  {:8}  {body}\n",
            colour.paint(style, word),
            self.subject
        )
    }
}
