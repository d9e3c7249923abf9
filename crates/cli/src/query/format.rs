//! Lines of CSV or JSON.

use std::str::FromStr;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::field::Field;
use super::value::Cell;
use crate::terminal::{escape, escape_json};

#[derive(Debug, Clone, Copy)]
pub(super) enum Format {
    Csv { has_header: bool, has_units: bool },
    Json,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let words = Vec::from_iter(text.split(',').map(str::trim));
        let is_of_csv = |word: &&str| ["csv", "noheader", "nounits"].contains(word);
        match words[..] {
            ["json"] => Ok(Self::Json),
            _ if words.iter().all(is_of_csv) => Ok(Self::Csv {
                has_header: !words.contains(&"noheader"),
                has_units: !words.contains(&"nounits"),
            }),
            _ => Err("expected csv[,noheader][,nounits] or json"),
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
        let title = |(_, field): &Column<'_>| match field.unit {
            "" => field.name().to_owned(),
            unit => format!("{} [{unit}]", field.name()),
        };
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
            Ok(value) => escape(&value.text),
            Err(why) => why.marker().into(),
        };
        let lines = rows
            .iter()
            .map(|row| line(row.iter().zip(&self.columns).map(show)));
        Ok(lines.collect())
    }
}

/// As in nvidia-smi, nothing is quoted.
fn line(cells: impl Iterator<Item = String>) -> String {
    Vec::from_iter(cells).join(", ") + "\n"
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
