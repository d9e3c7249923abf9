//! Text that is safe and tidy on a terminal.

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, Row, Table, Width, presets,
};

/// The columns that the table of GPUs and the doctor's findings keep to.
pub(crate) const WIDTH: u16 = 80;

/// The same for the sentences of a trace's summary.
const REPORT_WIDTH: usize = 100;

/// A kernel's short name exceeds this only if it has a great many near namesakes.
pub(crate) const NAME_WIDTH: u16 = 120;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const TITLE: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(crate) const FAULT: Style = AnsiColor::Red.on_default();

/// Whether text is given its style.
#[derive(Clone, Copy)]
pub(crate) struct Colour(pub(crate) bool);

impl Colour {
    /// On for a terminal, unless `NO_COLOR` or its like says otherwise.
    pub(crate) fn of_stdout() -> Self {
        Self(AutoStream::choice(&std::io::stdout()) != ColorChoice::Never)
    }

    pub(crate) fn paint(self, style: Style, text: &str) -> String {
        let style = if self.0 { style } else { PLAIN };
        format!("{style}{text}{style:#}")
    }
}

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

/// JSON allows some characters that a terminal acts on.
pub(crate) fn escape_json(json: &str) -> String {
    let mut escaped = String::new();
    for c in json.chars() {
        match c {
            c if c != '\n' && is_active(c) => escaped += &format!("\\u{:04x}", u32::from(c)),
            c => escaped.push(c),
        }
    }
    escaped
}

/// Whether a terminal would act on `c`, or reorder the text around it.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text`, escaped and wrapped, after `head` and in line with the end of that.
pub(crate) fn hanging(head: &str, text: &str) -> String {
    // A figure stays with its unit.
    let (indent, mut text) = (" ".repeat(head.chars().count()), escape(text));
    for unit in ["ns", "µs", "ms", "s,", "s:", "s)"] {
        text = text.replace(&format!(" {unit}"), &format!("\u{a0}{unit}"));
    }
    let options = textwrap::Options::new(REPORT_WIDTH)
        .initial_indent(head)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&text, options).replace('\u{a0}', " ") + "\n"
}

/// The line after a table that has only `shown` of its rows.
pub(crate) fn more(count: usize, shown: usize) -> String {
    match count.saturating_sub(shown) {
        0 => String::new(),
        rest => format!("and {rest} more\n"),
    }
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
    lay_out(columns, rows).trim_fmt() + "\n"
}

/// As [`table`], with a style for each row, and with its text cut to fit [`WIDTH`].
pub(crate) fn styled_table<const N: usize>(
    columns: [(&str, Column); N],
    rows: Vec<(Style, [String; N])>,
    colour: Colour,
) -> String {
    let (styles, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let mut table = lay_out(columns, &rows);
    // The last column's padding is trimmed.
    table
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH + 2);
    let (text, styles) = (table.trim_fmt(), [TITLE].into_iter().chain(styles));
    let lines = styles.zip(text.lines());
    lines
        .map(|(style, line)| colour.paint(style, line) + "\n")
        .collect()
}

fn lay_out<const N: usize>(columns: [(&str, Column); N], rows: &[[String; N]]) -> Table {
    let mut table = Table::new();
    let one_line = |mut row: Row| {
        row.max_height(1);
        row
    };
    let header = one_line(columns.map(|(title, _)| title).into());
    table.load_style(presets::NOTHING).set_header(header);
    for cells in rows {
        table.add_row(one_line(cells.iter().map(|cell| escape(cell)).into()));
    }
    for (column, (_, kind)) in table.column_iter_mut().zip(columns) {
        // Cut text at the column's edge, not at the last space before it.
        column.set_padding((0, 2)).set_delimiter('\0');
        match kind {
            Column::Text(width) => {
                column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(width + 2)));
            }
            Column::Number => {
                column.set_constraint(ColumnConstraint::ContentWidth);
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
    }
    table
}
