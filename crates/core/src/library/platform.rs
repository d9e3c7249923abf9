//! The programs that cannot use NVIDIA's libraries, whatever is installed.

/// What a program was built for.
#[derive(Clone, Copy)]
pub(super) struct Platform {
    system: &'static str,
    bits: u32,
    is_little_endian: bool,
    is_static: bool,
}

/// Why a program may not load a library. Each message follows "cannot load NAME: ".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("this program is built for {0}, for which NVIDIA does not make it")]
    System(&'static str),
    #[error("this is a {0}-bit program, and the structs' layouts are checked only for 64 bits")]
    Width(u32),
    #[error("this program is big-endian, and the structs' layouts are not checked for that")]
    ByteOrder,
    #[error(
        "this program is linked statically, so it can load no library; link it dynamically, which \
         on Linux takes a -gnu target and not a -musl one"
    )]
    Static,
}

impl Platform {
    pub(super) const THIS: Self = Self {
        system: std::env::consts::OS,
        bits: usize::BITS,
        is_little_endian: cfg!(target_endian = "little"),
        // Static musl's `dlopen` always fails, and static glibc's can crash. Windows' is unaffected.
        is_static: cfg!(all(unix, target_feature = "crt-static")),
    };

    /// Checks that a library which exists for `systems` may be loaded.
    pub(super) fn check(self, systems: &[&str]) -> Result<(), Obstacle> {
        if !systems.contains(&self.system) {
            return Err(Obstacle::System(self.system));
        }
        self.check_layouts()?;
        match self.is_static {
            true => Err(Obstacle::Static),
            false => Ok(()),
        }
    }

    /// The rule of the -sys crates' `LAYOUTS_ARE_CHECKED`.
    pub(super) fn check_layouts(self) -> Result<(), Obstacle> {
        match (self.bits, self.is_little_endian) {
            (64, true) => Ok(()),
            (64, false) => Err(Obstacle::ByteOrder),
            (bits, _) => Err(Obstacle::Width(bits)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Obstacle::*;
    use super::*;

    #[test]
    fn the_obstacle_that_is_hardest_to_remove_is_named() {
        for (system, bits, is_little_endian, is_static, expected) in [
            ("linux", 64, true, false, Ok(())),
            ("linux", 64, true, true, Err(Static)),
            ("linux", 64, false, true, Err(ByteOrder)),
            ("linux", 32, true, true, Err(Width(32))),
            ("android", 32, true, true, Err(System("android"))),
        ] {
            let platform = Platform {
                system,
                bits,
                is_little_endian,
                is_static,
            };
            assert_eq!(platform.check(&["linux"]), expected);
        }
    }
}
