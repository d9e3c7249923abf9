//! Where each release of CPython keeps what a stack needs, on a 64-bit machine.
//!
//! These are offsets in bytes, as `offsetof` gives them with that release's headers.

pub(super) struct Layout {
    /// The size of `PyObject`. Its type is its last word, and a variable object's size the next.
    pub(super) object: usize,
    pub(super) thread: ThreadLayout,
    pub(super) frame: FrameLayout,
    pub(super) code: CodeLayout,
    pub(super) text: TextLayout,
}

pub(super) struct ThreadLayout {
    /// The thread's `pthread_t`.
    pub(super) id: usize,
    /// The innermost frame, or else the struct that has that at `frame_in_top`.
    pub(super) top: usize,
    pub(super) frame_in_top: Option<usize>,
}

pub(super) struct FrameLayout {
    pub(super) caller: usize,
    pub(super) code: usize,
    /// A pointer into the bytecode or, before 3.11, a 32-bit index.
    pub(super) instruction: usize,
    /// The byte that tells the interpreter's own frames from those of functions.
    pub(super) owner: Option<usize>,
    /// Which copy of the bytecode it runs, in a build that gives each thread one.
    pub(super) copy: Option<usize>,
}

pub(super) struct CodeLayout {
    /// Of the struct without its bytecode. From 3.11 that follows it.
    pub(super) size: usize,
    pub(super) has_inline_bytecode: bool,
    pub(super) file: usize,
    /// The qualified name, from 3.11.
    pub(super) name: usize,
    pub(super) first_line: usize,
    pub(super) line_table: usize,
    /// A number that no other code object of the interpreter has had.
    pub(super) version: Option<usize>,
    pub(super) copies: Option<usize>,
}

pub(super) struct TextLayout {
    /// Where the characters of a compact string begin, if it is ASCII and if not.
    pub(super) ascii: usize,
    pub(super) other: usize,
    /// The lowest bit of its state's `kind`. After those three come `compact` and `ascii`.
    pub(super) kind_bit: u32,
}

/// From this value of a frame's owner on, it is the interpreter's.
pub(super) const OWNED_BY_INTERPRETER: u8 = 3;

#[rustfmt::skip]
const V3_10: Layout = Layout {
    object: 16,
    thread: ThreadLayout { id: 176, top: 24, frame_in_top: None },
    frame: FrameLayout { caller: 24, code: 32, instruction: 96, owner: None, copy: None },
    code: CodeLayout {
        size: 176, has_inline_bytecode: false, file: 104, name: 112, first_line: 40,
        line_table: 120, version: None, copies: None,
    },
    text: TextLayout { ascii: 48, other: 72, kind_bit: 2 },
};

#[rustfmt::skip]
const V3_11: Layout = Layout {
    thread: ThreadLayout { id: 152, top: 56, frame_in_top: Some(8) },
    frame: FrameLayout { caller: 48, code: 32, instruction: 56, owner: None, copy: None },
    code: CodeLayout {
        size: 184, has_inline_bytecode: true, file: 112, name: 128, first_line: 72,
        line_table: 136, version: None, copies: None,
    },
    ..V3_10
};

#[rustfmt::skip]
const V3_12: Layout = Layout {
    thread: ThreadLayout { id: 136, top: 56, frame_in_top: Some(0) },
    frame: FrameLayout { caller: 8, code: 0, instruction: 56, owner: Some(70), copy: None },
    code: CodeLayout { size: 192, first_line: 68, version: Some(92), ..V3_11.code },
    text: TextLayout { ascii: 40, other: 56, kind_bit: 2 },
    ..V3_11
};

#[rustfmt::skip]
const V3_13: Layout = Layout {
    thread: ThreadLayout { id: 152, top: 72, frame_in_top: None },
    code: CodeLayout { size: 200, ..V3_12.code },
    ..V3_12
};

#[rustfmt::skip]
const V3_14: Layout = Layout {
    frame: FrameLayout { owner: Some(74), ..V3_13.frame },
    code: CodeLayout { size: 208, ..V3_13.code },
    ..V3_13
};

#[rustfmt::skip]
const V3_13_FREE_THREADED: Layout = Layout {
    object: 32,
    code: CodeLayout {
        size: 216, has_inline_bytecode: true, file: 128, name: 144, first_line: 84,
        line_table: 152, version: Some(108), copies: None,
    },
    text: TextLayout { ascii: 56, other: 72, kind_bit: 2 },
    ..V3_13
};

#[rustfmt::skip]
const V3_14_FREE_THREADED: Layout = Layout {
    frame: FrameLayout { owner: Some(78), copy: Some(72), ..V3_13.frame },
    code: CodeLayout { size: 232, copies: Some(224), ..V3_13_FREE_THREADED.code },
    text: TextLayout { kind_bit: 8, ..V3_13_FREE_THREADED.text },
    ..V3_13_FREE_THREADED
};

impl Layout {
    /// `version` is such as `3.12.3`. A pre-release has none, since those still change.
    pub(super) fn of(version: &str, is_free_threaded: bool) -> Option<&'static Self> {
        let (series, patch) = version.trim_end_matches('+').rsplit_once('.')?;
        patch.parse::<u32>().ok()?;
        match (series, is_free_threaded) {
            _ if !cfg!(all(target_pointer_width = "64", target_endian = "little")) => None,
            ("3.10", false) => Some(&V3_10),
            ("3.11", false) => Some(&V3_11),
            ("3.12", false) => Some(&V3_12),
            ("3.13", false) => Some(&V3_13),
            ("3.14", false) => Some(&V3_14),
            ("3.13", true) => Some(&V3_13_FREE_THREADED),
            ("3.14", true) => Some(&V3_14_FREE_THREADED),
            _ => None,
        }
    }

    pub(super) fn type_field(&self) -> usize {
        self.object - 8
    }

    /// Of a `bytes`, a `str` or a code object.
    pub(super) fn length_field(&self) -> usize {
        self.object
    }

    /// It is the place of a string's state, and of a type's basic size, too.
    pub(super) fn bytes_data(&self) -> usize {
        self.object + 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_final_releases_of_known_series_have_a_layout() {
        let is_known = |version| Layout::of(version, false).is_some();
        assert!(["3.10.0", "3.12.11+", "3.14.2"].into_iter().all(is_known));
        assert!(
            !["3.9.18", "3.15.1", "3.14.0rc1", "3.1.4", "3.12", ""]
                .into_iter()
                .any(is_known)
        );
    }
}
