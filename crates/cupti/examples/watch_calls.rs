//! Prints each CUDA driver call of a small program, and how long it took.

mod demo;

use std::time::Instant;

use cudarc::driver::CudaContext;
use cupti::{Cupti, Domain, Event, Site};

fn main() {
    demo::run(watch);
}

fn watch() -> demo::Result {
    let start = Instant::now();
    let subscriber = Cupti::load()?.subscribe(move |event| {
        let Event::Api(call) = event else { return };
        let Some(entered) = call.correlation_data() else {
            return;
        };
        let now = start.elapsed().as_micros() as u64;
        match call.site() {
            Site::Enter => entered.set(now),
            _ => println!("{:>8} µs  {}", now - entered.get(), call.function_name()),
        }
    })?;
    subscriber.enable_domain(Domain::DriverApi)?;

    let stream = CudaContext::new(0)?.default_stream();
    let numbers = stream.clone_htod(&[1, 2, 3])?;
    println!("back from the GPU: {:?}", stream.clone_dtoh(&numbers)?);

    Ok(subscriber.unsubscribe()?)
}
