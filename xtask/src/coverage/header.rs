//! What there is to account for.

use std::collections::BTreeSet;

use super::patterns::captures;

pub(super) struct Header {
    /// In the header's order.
    pub(super) functions: Vec<String>,
    pub(super) deprecated: BTreeSet<String>,
    pub(super) enumerators: Vec<Enumerator>,
}

pub(super) struct Enumerator {
    pub(super) name: String,
    pub(super) ty: String,
    pub(super) value: String,
}

impl Header {
    /// From the generated bindings, and from nvml.h for the attribute that they lack.
    pub(super) fn parse(generated: &str, header: &str) -> Self {
        let name = |[name]: [String; 1]| name;
        let constants = captures(
            r"pub const (\w+): (nvml\w+) =\s+nvml\w+\((-?\d+)\);",
            generated,
        );
        let deprecated = captures(r"(?m)^DEPRECATED\([\d.]+\) .*?DECLDIR (\w+)", header);
        Self {
            functions: captures(r"(?m)^    fn (nvml\w+)\(", generated)
                .map(name)
                .collect(),
            deprecated: deprecated.map(name).collect(),
            enumerators: constants
                .map(|[name, ty, value]| Enumerator { name, ty, value })
                .collect(),
        }
    }

    /// Whether an enumerator only says where its enum ends.
    pub(super) fn is_marker(&self, Enumerator { name, ty, .. }: &Enumerator) -> bool {
        let last = self.enumerators.iter().rfind(|other| other.ty == *ty);
        (name.ends_with("_COUNT") || name.ends_with("_MAX"))
            && last.is_some_and(|last| last.name == *name)
    }
}

/// A function's name without its version, and that version.
pub(super) fn family(function: &str) -> (&str, u32) {
    let split = function.rsplit_once("_v");
    let versioned = split.and_then(|(family, version)| Some((family, version.parse().ok()?)));
    versioned.unwrap_or((function, 1))
}
