//! The GPU's own memory.

use serde_json::json;

use crate::nvml::SimGpu;
use crate::nvml::answers::Answers;
use crate::nvml::places::place;

/// In bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Memory {
    pub(super) total: u64,
    reserved: u64,
    used: u64,
}

impl SimGpu<'_> {
    /// Sets the bytes of memory that programs have allocated. What is free follows, down to zero.
    pub fn set_memory_used(&self, bytes: u64) {
        self.change_memory(|memory| memory.used = bytes);
    }

    /// Sets the bytes of memory that the GPU has. What is free follows, down to zero.
    pub fn set_memory_total(&self, bytes: u64) {
        self.change_memory(|memory| memory.total = bytes);
    }

    fn change_memory(&self, change: impl FnOnce(&mut Memory)) {
        self.with_answers("has scripted memory", |answers| {
            let mut memory = Memory::of(answers).unwrap_or(Memory::NONE);
            change(&mut memory);
            memory.store(answers);
        });
    }
}

impl Memory {
    const NONE: Self = Self {
        total: 0,
        reserved: 0,
        used: 0,
    };

    pub(super) fn of(answers: &Answers) -> Option<Self> {
        let newer = answers.value("nvmlDeviceGetMemoryInfo_v2");
        let info = newer.or(answers.value("nvmlDeviceGetMemoryInfo"))?;
        let [total, reserved, used] =
            ["total", "reserved", "used"].map(|name| info[name].as_u64().unwrap_or(0));
        Some(Self {
            total,
            reserved,
            used,
        })
    }

    fn store(self, answers: &mut Answers) {
        let Self {
            total,
            reserved,
            used,
        } = self;
        let taken = used.saturating_add(reserved);
        let free = total.saturating_sub(taken);
        let older = json!({ "total": total, "used": taken, "free": free });
        let newer = json!({ "total": total, "reserved": reserved, "used": used, "free": free });
        answers.assign([place("MemoryInfo", older), place("MemoryInfo_v2", newer)]);
    }
}

/// Frees some bytes and allocates others, on a GPU that tells of its memory.
pub(super) fn reallocate(answers: &mut Answers, freed: u64, allocated: u64) {
    if let Some(mut memory) = Memory::of(answers) {
        memory.used = memory.used.saturating_sub(freed).saturating_add(allocated);
        memory.store(answers);
    }
}
