//! Copying what a stack needs of a code object.

use super::frames::{CodeId, RawFrame};
use super::interpreter::Interpreter;
use super::line_table;
use super::memory::{self, Memory, Snapshot};
use crate::protocol::LONGEST_TEXT;

/// Generated code can be huge. What lies beyond this much of its table has no line.
const LONGEST_LINE_TABLE: usize = 1 << 20;

pub(super) struct Code {
    pub(super) name: String,
    pub(super) file: String,
    first_line: i32,
    line_table: Vec<u8>,
    /// The bytes of its bytecode, from 3.11.
    size: usize,
}

impl Code {
    /// `None` if it has gone.
    pub(super) fn read(python: &Interpreter, id: CodeId) -> Option<Self> {
        let (layout, memory, address) = (python.layout, &mut Snapshot::default(), id.address);
        let table = memory.word(address, layout.code.line_table)?;
        if memory.word(table, layout.type_field())? != python.bytes_type {
            return None;
        }
        let length = memory.word(table, layout.length_field())?;
        let code = Self {
            name: text(python, memory.word(address, layout.code.name)?)?,
            file: text(python, memory.word(address, layout.code.file)?)?,
            first_line: memory.field(address, layout.code.first_line)? as i32,
            line_table: bytes(table, layout.bytes_data(), length.min(LONGEST_LINE_TABLE))?,
            size: memory.word(address, layout.length_field())?.wrapping_mul(2),
        };
        memory.refresh();
        (python.identify(memory, address)? == id).then_some(code)
    }

    /// About what it takes of the heap.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.file.len() + self.line_table.len()
    }

    /// The inner `None` is for a frame that has yet to start, or is of the interpreter's making.
    /// The outer one is for a frame that cannot be of this code.
    pub(super) fn line(&self, python: &Interpreter, frame: &RawFrame) -> Option<Option<u32>> {
        let (layout, table) = (&python.layout.code, &*self.line_table);
        if !layout.has_inline_bytecode {
            let index = usize::try_from(frame.instruction as i32).ok();
            return Some(index.and_then(|it| line_table::of_3_10(table, self.first_line, 2 * it)));
        }
        let start = match layout.copies.filter(|_| frame.copy != 0) {
            Some(copies) => {
                // The array's length comes before its entries.
                let memory = &mut Snapshot::default();
                let copies = memory.word(frame.code.address, copies)?;
                memory.word(copies, 8 + 8 * frame.copy as usize)?
            }
            None => frame.code.address.wrapping_add(layout.size),
        };
        match frame.instruction.wrapping_sub(start) {
            offset if offset < self.size => Some(line_table::of(table, self.first_line, offset)),
            offset => (offset.cast_signed() == -2).then_some(None),
        }
    }
}

fn bytes(address: usize, offset: usize, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    memory::copy(address.checked_add(offset)?, &mut bytes).ok()?;
    Some(bytes)
}

/// A long one keeps its end, which is the part of a path that is shown.
fn text(python: &Interpreter, address: usize) -> Option<String> {
    let (layout, memory) = (python.layout, &mut Snapshot::default());
    let (form, length) = (
        python.text_form(memory, address)?,
        memory.word(address, layout.length_field())?,
    );
    let (start, offset) = match (form.is_compact, form.is_ascii) {
        _ if ![1, 2, 4].contains(&form.width) => return None,
        (false, _) => (memory.word(address, layout.text.other)?, 0),
        _ if memory.word(address, layout.type_field())? != python.text_type => return None,
        (true, true) => (address, layout.text.ascii),
        (true, false) => (address, layout.text.other),
    };
    let kept = length.min(LONGEST_TEXT);
    let offset = offset.checked_add((length - kept).checked_mul(form.width)?)?;
    let character = |unit: &[u8]| {
        let number = unit.iter().rfold(0, |all, &it| all << 8 | u32::from(it));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    let units = bytes(start, offset, kept * form.width)?;
    Some(units.chunks(form.width).map(character).collect())
}
