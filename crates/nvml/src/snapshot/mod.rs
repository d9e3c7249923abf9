//! Every GPU's state in one cheap call, which a faulty GPU cannot hold up.
//!
//! ```
//! use nvml::snapshot::{Metrics, Sampler};
//!
//! # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
//! let mut sampler = Sampler::new(&nvml, Metrics::default() | Metrics::ENERGY)?;
//! loop {
//!     for gpu in sampler.poll() {
//!         match gpu.power {
//!             Ok(power) => println!("{} draws {power}", gpu.index),
//!             Err(why) => println!("{}: {why}", gpu.index),
//!         }
//!     }
//! #   break;
//!     std::thread::sleep(std::time::Duration::from_secs(1));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Sampler`] reads when you ask it to. A [`Monitor`] reads in the background, for a program
//! that runs for months: it also starts NVML again, and counts Xid errors. [`Series`] gives the
//! readings of either as plain numbers with names, and [`Health`] is the verdict on them.

mod composite;
mod declare;
mod description;
mod extra;
mod health;
mod metrics;
mod monitor;
mod options;
mod pace;
pub mod possible;
mod rates;
mod reader;
mod reading;
mod sampler;
mod series;
mod sleep;
mod worker;

pub use self::composite::*;
pub use self::description::{Label, Naming, SeriesUnit};
pub use self::health::{Health, HealthReason};
pub use self::metrics::{Metrics, Series, Snapshot};
pub use self::monitor::*;
pub use self::reading::{Missing, Reading};
pub use self::sampler::{Sampler, SamplerBuilder};
