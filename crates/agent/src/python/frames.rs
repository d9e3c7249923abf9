//! Walking from a thread's innermost frame to its outermost.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::interpreter::Interpreter;
use super::layout::OWNED_BY_INTERPRETER;
use super::memory::Memory;

/// The innermost frames that a stack keeps.
pub(super) const MOST_FRAMES: usize = 256;

/// From 3.14, the low bits of a reference say how it is counted.
const TAG_BITS: usize = 3;

/// A frame, as addresses.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct RawFrame {
    pub(super) code: CodeId,
    pub(super) instruction: usize,
    /// Which copy of the bytecode that is in.
    pub(super) copy: u32,
}

/// A code object can be freed, and another be made in its place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CodeId {
    pub(super) address: usize,
    version: u64,
}

impl Interpreter {
    /// Gives `each` up to one more than [`MOST_FRAMES`], and fails at what is no frame. `top` is
    /// the word that a thread's state has for them.
    #[inline]
    pub(super) fn walk(
        &self,
        memory: &mut impl Memory,
        top: usize,
        mut each: impl FnMut(RawFrame),
    ) -> Option<()> {
        let layout = &self.layout.frame;
        let mut frame = match self.layout.thread.frame_in_top {
            Some(offset) if top != 0 => memory.word(top, offset)?,
            _ => top,
        };
        // The interpreter has at most one frame of its own for each function's.
        let (mut count, mut steps) = (0, 0..2 * MOST_FRAMES + 4);
        while frame != 0 && count <= MOST_FRAMES {
            steps.next()?;
            let owner = layout.owner.map_or(Some(0), |it| memory.field(frame, it))?;
            if (owner as u8) < OWNED_BY_INTERPRETER {
                let code = memory.word(frame, layout.code)? & !TAG_BITS;
                let instruction = memory.word(frame, layout.instruction)?;
                each(RawFrame {
                    code: self.identify(memory, code)?,
                    instruction: match self.layout.code.has_inline_bytecode {
                        true => instruction,
                        false => instruction as u32 as usize,
                    },
                    copy: layout.copy.map_or(Some(0), |it| memory.field(frame, it))? as u32,
                });
                count += 1;
            }
            frame = memory.word(frame, layout.caller)?;
        }
        Some(())
    }

    /// `None` if there is no code object at `address`.
    #[inline]
    pub(super) fn identify(&self, memory: &mut impl Memory, address: usize) -> Option<CodeId> {
        if address == 0 || memory.word(address, self.layout.type_field())? != self.code_type {
            return None;
        }
        let version = match self.layout.code.version {
            Some(offset) => (memory.field(address, offset)? as u32).into(),
            None => self.fingerprint(memory, address)?,
        };
        Some(CodeId { address, version })
    }

    /// Before 3.12 code has no version. Its parts are often reallocated where they were, so their
    /// contents count too. Hashing all of a long one would cost as much as the launch.
    fn fingerprint(&self, memory: &mut impl Memory, code: usize) -> Option<u64> {
        const WORDS_AT_EACH_END: usize = 4;
        let (layout, mut hasher) = (self.layout, FxHasher::default());
        hasher.write_u32(memory.field(code, layout.code.first_line)? as u32);
        for (field, kind, data) in [
            (layout.code.name, self.text_type, layout.text.ascii),
            (layout.code.file, self.text_type, layout.text.ascii),
            (layout.code.line_table, self.bytes_type, layout.bytes_data()),
        ] {
            let part = memory.word(code, field)?;
            let length = memory.word(part, layout.length_field())?;
            hasher.write_usize(part);
            hasher.write_usize(length);
            if memory.word(part, layout.type_field())? != kind
                || kind == self.text_type && !self.text_form(memory, part)?.is_ascii
            {
                continue;
            }
            let words = length.div_ceil(8);
            let first = words.min(WORDS_AT_EACH_END);
            for word in (0..first).chain(first.max(words - first)..words) {
                hasher.write_usize(memory.word(part, data.wrapping_add(word.wrapping_mul(8)))?);
            }
        }
        Some(hasher.finish())
    }

    pub(super) fn text_form(&self, memory: &mut impl Memory, text: usize) -> Option<TextForm> {
        let state = memory.word(text, self.layout.bytes_data())? >> self.layout.text.kind_bit;
        let is_compact = state & 8 != 0;
        Some(TextForm {
            width: state & 7,
            is_compact,
            is_ascii: is_compact && state & 16 != 0,
        })
    }
}

pub(super) struct TextForm {
    /// The bytes of a character.
    pub(super) width: usize,
    /// Whether the characters follow the struct, as they do unless it is of a subclass.
    pub(super) is_compact: bool,
    /// Whether it is compact and ASCII.
    pub(super) is_ascii: bool,
}
