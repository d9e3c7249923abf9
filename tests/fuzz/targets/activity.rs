//! Fuzzes the decoder of activity records.

#![no_main]

#[path = "../activity/mod.rs"]
mod activity;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| activity::run(bytes));
