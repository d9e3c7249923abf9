//! Undoes a kernel, with a checkpoint.

mod demo;

use cupti::counters::{Checkpoint, CheckpointOptions};

fn main() {
    demo::run(|| {
        let (mut demo, context) = demo::Demo::new()?;
        let mut checkpoint = Checkpoint::save(&context, &CheckpointOptions::new())?;
        demo.launch();
        println!("after the kernel: {}", demo.first_number()?);
        // SAFETY: the context has no memory that the CPU can reach, and none has been freed.
        unsafe { checkpoint.restore() }?;
        println!("after the restore: {}", demo.first_number()?);
        Ok(())
    });
}
