//! What the rows of a query are, and the lists of their fields.

use super::field::{Field, Fields};
use super::fields;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Gpus,
    Processes,
}

impl Subject {
    /// The option that asks for it, less its dashes.
    pub(crate) fn option(self) -> &'static str {
        match self {
            Self::Gpus => "query-gpu",
            Self::Processes => "query-compute-apps",
        }
    }

    /// The name of its list in JSON.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Gpus => "gpus",
            Self::Processes => "processes",
        }
    }

    pub(super) fn fields(self) -> Fields {
        match self {
            Self::Gpus => fields::of_gpus(),
            Self::Processes => fields::of_processes(),
        }
    }

    /// A line for each field, with its names and its unit.
    pub(super) fn short_help(self) -> String {
        let line = |field: &Field| {
            let names = Vec::from_iter(field.names()).join(" or ");
            field.with_unit(&names) + "\n"
        };
        self.fields().0.iter().map(line).collect()
    }

    /// A paragraph for each field, in nvidia-smi's layout. Exporters take whatever is in quotes
    /// after an empty line for a field.
    pub(crate) fn long_help(self) -> String {
        let mut help = format!("The fields of --{}, as nvkit has them:\n\n", self.option());
        for field in self.fields().0 {
            let names = Vec::from_iter(field.names().map(|name| format!("\"{name}\"")));
            help += &format!(
                "{}\n{}\n\n",
                names.join(" or "),
                field.with_unit(&field.help)
            );
        }
        help
    }
}
