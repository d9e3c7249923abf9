//! Prints each kernel and copy, and how long it took on the GPU.

mod demo;

use cupti::activity::{Kind, Options, Record};

fn main() {
    demo::run(|| {
        let (mut demo, context) = demo::Demo::new()?;
        let options = Options::new().enable(Kind::Kernel).enable(Kind::Memcpy);
        let session = context.cupti().trace(&options, |batch| {
            for record in batch {
                let time = record.span().map(|span| span.duration());
                match record {
                    Record::Kernel(it) => println!(
                        "{} <<<{}, {}>>>: {time:?}",
                        it.name(),
                        it.grid(),
                        it.block()
                    ),
                    Record::Memcpy(it) => {
                        println!("{} bytes {}: {time:?}", it.bytes(), it.direction())
                    }
                    _ => {}
                }
            }
        })?;
        demo.launch();
        demo.first_number()?;
        println!("{:?}", session.stop()?);
        Ok(())
    });
}
