//! Kernels' names as their source has them.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
use nvkit_core::text::cut;
use nvkit_core::trace_names::LONGEST_KERNEL_NAME as LONGEST;

/// A kernel's name as its C++ source has it, with no return type, and cut at 64 KiB. Any other
/// name stays as it is.
///
/// The names of templates take many microseconds, so keep the result for one that comes often.
///
/// ```
/// assert_eq!(cupti::demangle("_ZN2at4fillIfEEvPT_"), "at::fill<float>(float*)");
/// assert_eq!(cupti::demangle("saxpy"), "saxpy");
/// ```
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    // Without the prefix, a kernel called `f` would become `float`.
    let Some(Ok(parsed)) = symbol.starts_with("_Z").then(|| Symbol::new(symbol)) else {
        return symbol.into();
    };
    let (mut name, options) = (Bounded::default(), DemangleOptions::new().no_return_type());
    match parsed.structured_demangle(&mut name, &options).is_ok() || name.is_cut {
        true => name.text.into(),
        false => symbol.into(),
    }
}

/// A short symbol can stand for an endless name.
#[derive(Default)]
struct Bounded {
    text: String,
    is_cut: bool,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = LONGEST - self.text.len();
        self.text.push_str(cut(text, room));
        self.is_cut |= text.len() > room;
        (!self.is_cut).then_some(()).ok_or(fmt::Error)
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
        let symbol = format!("_Z1f1AIiiE{doubling}");
        let name = demangle(&symbol);
        assert!(
            name.starts_with("f(A<int, int>, A<A<int, int>") && name.len() == LONGEST,
            "{name}"
        );
    }
}
