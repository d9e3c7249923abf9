//! CUPTI's releases, and the numbers that `cuptiGetVersion` gives for them.

use crate::CudaVersion;

/// The first release whose subscribers can share. 13.2 has the flag too, but its list of them must
/// not change while in use.
pub(crate) const SHARING: u32 = version("13.3");

/// The first release in which finalising can break a graph.
pub(crate) const BREAKS_GRAPHS: u32 = version("13.0");

pub(crate) fn of(version: u32) -> CudaVersion {
    match version {
        ..=28 => CudaVersion::new(12, version.saturating_sub(18).min(9)),
        _ => CudaVersion::new(version / 10_000, version / 100 % 100),
    }
}

/// The version of a release such as "12.8" or "13.2.1". It is for constants, where a wrong name
/// stops the build.
pub(crate) const fn version(release: &str) -> u32 {
    const fn digit(byte: u8) -> u32 {
        (byte - b'0') as u32
    }
    match *release.as_bytes() {
        [b'1', b'2', b'.', b'0'] => 18,
        [b'1', b'2', b'.', minor @ (b'2'..=b'6' | b'8'..=b'9')] => 18 + digit(minor),
        [b'1', b'3', b'.', minor] => 130_000 + 100 * digit(minor),
        [b'1', b'3', b'.', minor, b'.', update] => 130_000 + 100 * digit(minor) + digit(update),
        _ => panic!("no such CUPTI release"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_versions_agree_with_the_headers() {
        let name = |version| of(version).to_string();
        for (release, number) in [("12.0", 18), ("12.2", 20), ("12.8", 26), ("13.5", 130_500)] {
            assert_eq!((version(release), &*name(number)), (number, release));
        }
        assert_eq!((version("13.2.1"), &*name(28)), (130_201, "12.9"));
    }
}
