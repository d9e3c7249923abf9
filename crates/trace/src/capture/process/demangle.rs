//! Kernels' names as their source has them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
use nvkit_agent::protocol::LONGEST_KERNEL_NAME as LONGEST;
use nvkit_core::text::cut;

/// A name that is not C++'s stays as it is.
pub(super) fn demangle(symbol: &str) -> String {
    let mut name = Bounded(String::new());
    // Without the prefix, a kernel called `f` would become `float`.
    let parsed = symbol
        .starts_with("_Z")
        .then(|| Symbol::new(symbol).ok())
        .flatten();
    let options = DemangleOptions::new().no_return_type();
    let is_done = parsed.is_some_and(|it| it.structured_demangle(&mut name, &options).is_ok());
    if !is_done && name.0.len() < LONGEST {
        name.0.clear();
        let _ = fmt::Write::write_str(&mut name, symbol);
    }
    name.0
}

/// A short symbol can stand for an endless name.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = LONGEST.saturating_sub(self.0.len());
        self.0.push_str(cut(text, room));
        if text.len() > room {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cpp_names_change() {
        for (symbol, name) in [
            ("_Z4tickPi", "tick(int*)"),
            ("_ZN2at4fillILi4EfEEvPT0_", "at::fill<4, float>(float*)"),
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_name_that_doubles_with_each_argument_is_cut() {
        let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUV".chars();
        let doubling = String::from_iter(digits.map(|it| format!("S_IS{it}_S{it}_E")));
        let name = demangle(&format!("_Z1f1AIiiE{doubling}"));
        assert!(
            name.starts_with("f(A<int, int>, A<A<int, int>") && name.len() == LONGEST,
            "{name}"
        );
    }
}
