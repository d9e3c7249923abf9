//! Describes the metrics of a chip whose names have some text in them. It needs no GPU.
//!
//! Usage: `list_metrics [CHIP] [TEXT]`

mod demo;

use cupti::Cupti;
use cupti::counters::{Catalog, Collector, MetricKind};

fn main() {
    demo::run(list);
}

fn list() -> demo::Result {
    let mut arguments = std::env::args().skip(1);
    let chip = arguments.next().unwrap_or("GH100".into());
    let text = arguments.next().unwrap_or("dram__bytes".into());

    let catalog = Catalog::new(&Cupti::load()?, &chip, Collector::RangeProfiler)?;
    for &kind in MetricKind::KNOWN {
        for name in catalog
            .metrics(kind)?
            .iter()
            .filter(|name| name.contains(&text))
        {
            println!("{name} ({kind}): {}", catalog.describe(name)?.description);
        }
    }
    Ok(())
}
