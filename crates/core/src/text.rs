//! Strings to and from C. What a library sends is decoded lossily, so it never fails a query.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};

/// A string argument holds a NUL, at which C would cut it short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the {argument} has a NUL at byte {position}, which a C string cannot hold")]
#[non_exhaustive]
pub struct NulError {
    /// What the string was for.
    pub argument: &'static str,
    /// The offset of its first NUL.
    pub position: usize,
}

/// Prepares `text` for C. `argument` names it in the error.
pub fn to_c(argument: &'static str, text: &str) -> Result<CString, NulError> {
    CString::new(text).map_err(|error| NulError {
        argument,
        position: error.nul_position(),
    })
}

/// Decodes `buffer` up to its first NUL, or all of it if it has none.
pub fn from_buffer(buffer: &[c_char]) -> Cow<'_, str> {
    // SAFETY: `c_char` is `i8` or `u8`, either of which has the layout of `u8`.
    let bytes = unsafe { std::slice::from_raw_parts(buffer.as_ptr().cast(), buffer.len()) };
    String::from_utf8_lossy(CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes))
}

/// Decodes the string at `pointer`, unless that is null.
///
/// # Safety
///
/// `pointer` must be null, or point to a NUL-terminated string that stays unchanged for `'a`.
pub unsafe fn from_ptr<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })?;
    // The strict check reads a word at a time, and the lossy one a byte.
    Some(
        text.to_str()
            .map_or_else(|_| text.to_string_lossy(), Cow::Borrowed),
    )
}

/// The longest start of `text` that has at most `most` bytes.
pub fn cut(text: &str, most: usize) -> &str {
    let start = (0..=most.min(text.len()))
        .rev()
        .find_map(|end| text.get(..end));
    start.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> String {
        let buffer: Vec<_> = bytes.iter().map(|&b| c_char::from_ne_bytes([b])).collect();
        from_buffer(&buffer).into_owned()
    }

    #[test]
    fn bytes_above_127_decode_whatever_the_sign_of_c_char() {
        assert_eq!(decode("Größe\0".as_bytes()), "Größe");
        assert_eq!(decode(b"H\xff00\0"), "H\u{fffd}00");
    }

    #[test]
    fn a_buffer_ends_at_its_first_nul_or_its_end() {
        assert_eq!(decode(b"a\0b\0"), "a");
        assert_eq!(decode(b"full"), "full");
        assert_eq!(decode(b""), "");
    }

    #[test]
    fn no_letter_is_cut_in_two() {
        let starts = [0, 1, 2, 3, 99].map(|most| cut("aé!", most));
        assert_eq!(starts, ["", "a", "a", "aé", "aé!"]);
    }

    #[test]
    fn a_nul_is_refused_with_its_place() {
        let error = to_c("UUID", "GPU\0-1").unwrap_err();
        assert_eq!((error.argument, error.position), ("UUID", 3));
    }
}
