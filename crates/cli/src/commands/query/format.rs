//! Lines of CSV or JSON.

use std::str::FromStr;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::field::Field;
use super::value::Cell;
use crate::render::terminal::{escape, escape_json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Csv { has_header: bool, has_units: bool },
    Json,
}

impl Format {
    /// From the words that nvidia-smi takes, in any order.
    pub(crate) fn csv<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let (mut has_header, mut has_units) = (true, true);
        for word in words {
            match word {
                "csv" => {}
                "noheader" => has_header = false,
                "nounits" => has_units = false,
                _ => return None,
            }
        }
        Some(Self::Csv {
            has_header,
            has_units,
        })
    }
}

impl Default for Format {
    fn default() -> Self {
        Self::Csv {
            has_header: true,
            has_units: true,
        }
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "json" => Ok(Self::Json),
            _ => Self::csv(text.split(',').map(str::trim))
                .ok_or("expected csv[,noheader][,nounits] or json"),
        }
    }
}

/// A field, under the name that it was asked by.
pub(super) type Column<'a> = (&'a str, &'a Field);

pub(super) struct Table<'a> {
    pub(super) format: Format,
    pub(super) columns: Vec<Column<'a>>,
    /// What the rows are, in JSON.
    pub(super) subject: &'static str,
    pub(super) is_simulated: bool,
}

impl Table<'_> {
    pub(super) fn header(&self) -> String {
        let title = |(_, field): &Column<'_>| field.with_unit(field.name());
        match self.format {
            Format::Csv {
                has_header: true, ..
            } => line(self.columns.iter().map(title)),
            _ => String::new(),
        }
    }

    /// The lines of one poll.
    pub(super) fn body(&self, rows: &[Vec<Cell>]) -> serde_json::Result<String> {
        let Format::Csv { has_units, .. } = self.format else {
            return Ok(escape_json(&serde_json::to_string(&Poll(self, rows))?) + "\n");
        };
        let show = |(cell, (_, field)): (&Cell, &Column<'_>)| match cell {
            Ok(value) if has_units && !field.unit.is_empty() => {
                format!("{} {}", value.text, field.unit)
            }
            Ok(value) if value.json.is_string() => text_cell(&value.text),
            Ok(value) => value.text.clone(),
            Err(why) => why.marker(),
        };
        let lines = rows
            .iter()
            .map(|row| line(row.iter().zip(&self.columns).map(show)));
        Ok(lines.collect())
    }
}

/// Text from a process or the driver, so that it stays one cell, and a spreadsheet does not run it.
fn text_cell(text: &str) -> String {
    let mut cell = escape(text);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        cell.insert(0, '\'');
    }
    match cell.contains([',', '"']) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell,
    }
}

fn line(cells: impl Iterator<Item = String>) -> String {
    let mut line = String::new();
    for (position, cell) in cells.enumerate() {
        line += match position {
            0 => "",
            // Most readers heed a quote only if it comes right after the comma.
            _ if cell.starts_with('"') => ",",
            _ => ", ",
        };
        line += &cell;
    }
    line + "\n"
}

struct Poll<'a>(&'a Table<'a>, &'a [Vec<Cell>]);

impl Serialize for Poll<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(table, rows) = *self;
        let mut map = serializer.serialize_map(None)?;
        if table.is_simulated {
            map.serialize_entry("simulated", &true)?;
        }
        let objects = Vec::from_iter(rows.iter().map(|row| Object(&table.columns, row)));
        map.serialize_entry(table.subject, &objects)?;
        map.end()
    }
}

/// One row, with its keys in the order that they were asked in.
struct Object<'a>(&'a [Column<'a>], &'a [Cell]);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(columns, cells) = *self;
        let (mut map, mut missing) = (serializer.serialize_map(None)?, serde_json::Map::new());
        for (position, (&(name, _), cell)) in columns.iter().zip(cells).enumerate() {
            if columns[..position]
                .iter()
                .any(|&(earlier, _)| earlier == name)
            {
                continue;
            }
            map.serialize_entry(name, &cell.as_ref().ok().map(|value| &value.json))?;
            if let Err(why) = cell {
                missing.insert(name.into(), why.reason().into());
            }
        }
        if !missing.is_empty() {
            map.serialize_entry("missing", &missing)?;
        }
        map.end()
    }
}
