//! Power and energy.

pub(super) mod draw;
pub(super) mod energy;
pub mod model;
pub(super) mod profiles;
