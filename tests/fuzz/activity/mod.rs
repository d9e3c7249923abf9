//! Makes any bytes into a buffer that CUPTI could hand over, and checks what it is decoded to.
//!
//! The decoder follows pointers, so noise would only show that C's contract can be broken. Each
//! pointer is replaced with one to an allocation of exactly the right size, in which the sanitizer
//! sees a read too far, a wrong free or a leak. Every other byte is the fuzzer's.

mod input;
mod selected;
mod typed;

use nvkit_tests::decoding::VERSIONS;

use self::input::Input;

pub(crate) fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    match VERSIONS.get(usize::from(input.byte()) % (VERSIONS.len() + 1)) {
        Some(&version) => typed::run(version, input),
        None => selected::run(input),
    }
}
