//! One tiny library that passes for NVML, CUPTI and the CUDA driver. The tests compile it.

#![no_std]

unsafe extern "C" {
    safe fn abort() -> !;
    fn getenv(name: *const core::ffi::c_char) -> *const u8;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

/// The two-digit number in an environment variable, or zero.
fn setting(name: &core::ffi::CStr) -> i32 {
    // SAFETY: the tests set these variables to two digits.
    match unsafe { getenv(name.as_ptr()).cast::<[u8; 2]>().as_ref() } {
        Some([tens, ones]) => i32::from((tens & 15) * 10 + (ones & 15)),
        None => 0,
    }
}

/// A test changes the last byte in the file, for a copy that fails beside one that starts.
static OWN_STATUS: [u8; 12] = *b"own status \0";

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> i32 {
    setting(c"INIT_STATUS") + i32::from(core::hint::black_box(&OWN_STATUS)[11])
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(count: &mut u32) -> i32 {
    *count = 0;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInitWithFlags(flags: i32) -> i32 {
    1000 + flags
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut i32) -> i32 {
    *version = setting(c"CUDA_MAJOR") * 1000;
    // 34 is what the toolkit's stub returns.
    if *version == 0 { 34 } else { 0 }
}

/// As CUPTI 13.2, it crashes if it is called with no driver.
#[unsafe(no_mangle)]
extern "C" fn cuptiGetVersion() -> i32 {
    if setting(c"CUDA_MAJOR") == 0 { abort() } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityEnable_v2() {}
