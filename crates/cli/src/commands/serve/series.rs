//! What both sets of names do with a series.

use nvml::Value;
use nvml::snapshot::Series;

use crate::render::prometheus::Kind;

pub(super) fn kind(series: &Series) -> Kind {
    match series.is_counter() {
        true => Kind::Counter,
        false => Kind::Gauge,
    }
}

/// In a unit that is `factor` times as large.
pub(super) fn scaled(value: Value, factor: f64) -> Value {
    value.to_f64().map_or(value, |it| Value::Float(it / factor))
}
