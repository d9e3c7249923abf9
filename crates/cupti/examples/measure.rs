//! Counts a kernel's DRAM bytes and instructions, with the range profiler.

mod demo;

fn main() {
    demo::run(|| {
        let (mut demo, context) = demo::Demo::new()?;
        let metrics = [
            "dram__bytes_read.sum",
            "dram__bytes_write.sum",
            "smsp__inst_executed.sum",
        ];
        let values = context.measure(&metrics, || demo.launch())?;
        println!("{values:#?}");
        Ok(())
    });
}
