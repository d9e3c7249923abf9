//! The Python stacks of the program's threads, read from CPython's memory without its lock.
//!
//! A thread's own frames stand still while it is inside CUDA, so its callback reads them in place.
//! Those of another thread can be freed at any moment, so they are only ever copied.

mod autograd;
mod code;
mod frames;
mod interpreter;
mod layout;
mod line_table;
mod memory;
mod sampler;
mod stacks;
mod table;
mod threads;

pub(crate) use self::sampler::Sampler;
pub(crate) use self::stacks::Stacks;
