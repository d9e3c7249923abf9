//! Text that is safe and tidy on a terminal.

use comfy_table::{CellAlignment, ColumnConstraint, Row, Table, Width, presets};

/// Spells out control characters, with which a process's name could take over the terminal.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if is_active(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// As [`escape`], but line breaks stay.
pub(crate) fn escape_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(escape)).join("\n")
}

/// Whether a terminal would act on `c`, or reorder the text around it.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// How a column holds its cells.
#[derive(Clone, Copy)]
pub(crate) enum Column {
    /// Left-aligned, and cut at this width.
    Text(u16),
    /// Right-aligned, and never cut.
    Number,
}

/// Lays out a table with no borders. Every cell is escaped.
pub(crate) fn table<const N: usize>(columns: [(&str, Column); N], rows: &[[String; N]]) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(columns.map(|(title, _)| title));
    for cells in rows {
        let mut row = Row::from(cells.iter().map(|cell| escape(cell)));
        row.max_height(1);
        table.add_row(row);
    }
    for (column, (_, kind)) in table.column_iter_mut().zip(columns) {
        // Cut text at the column's edge, not at the last space before it.
        column.set_padding((0, 2)).set_delimiter('\0');
        match kind {
            Column::Text(width) => {
                column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(width + 2)));
            }
            Column::Number => column.set_cell_alignment(CellAlignment::Right),
        }
    }
    table.trim_fmt() + "\n"
}
