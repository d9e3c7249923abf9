//! Shows where a kernel waits, and for what, with PC sampling.

mod demo;

fn main() {
    demo::run(|| {
        let (mut demo, context) = demo::Demo::new()?;
        let samples = context.sample_instructions(|| (0..100).for_each(|_| demo.launch()))?;
        for it in samples.instructions.iter().take(3) {
            let (function, offset) = (&it.instruction.function, it.instruction.offset);
            println!(
                "{function}+{offset:#x}: {} of {} samples, {:?}",
                it.samples,
                samples.total,
                it.stalls.first()
            );
        }
        Ok(())
    });
}
