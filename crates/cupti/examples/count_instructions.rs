//! Counts how many warps run each instruction of a kernel, with SASS metrics.

mod demo;

fn main() {
    demo::run(|| {
        let (mut demo, context) = demo::Demo::new()?;
        let metric = "smsp__sass_inst_executed";
        for it in context.count_instructions(&[metric], || demo.launch())? {
            let (function, offset) = (&it.instruction.function, it.instruction.offset);
            println!("{function}+{offset:#04x}: {:?}", it.get(metric));
        }
        Ok(())
    });
}
