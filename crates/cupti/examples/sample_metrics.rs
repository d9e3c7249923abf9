//! Draws how busy the GPU is, a millisecond a line, with PM sampling.

mod demo;

use std::thread::sleep;
use std::time::Duration;

fn main() {
    demo::run(|| {
        let (mut demo, context) = demo::Demo::new()?;
        let metric = "sm__cycles_active.avg.pct_of_peak_sustained_elapsed";
        let samples = context.sample_metrics(&[metric], Duration::from_millis(1), || {
            sleep(Duration::from_millis(3));
            (0..20).for_each(|_| demo.launch());
            sleep(Duration::from_millis(10));
        })?;
        for sample in samples.samples {
            let percent = sample.values.get(metric).unwrap_or(f64::NAN);
            println!("{percent:5.1}% {}", "#".repeat(percent as usize / 2));
        }
        Ok(())
    });
}
