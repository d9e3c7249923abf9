//! A piece of work, as a timeline keeps it.

use crate::analysis::line_sums::LineId;
use crate::analysis::steps::Role;
use crate::summary::ledger::Class;

/// Up to this size a copy's time is nearly all latency, and the driver does not hold up a thread
/// that sends one.
const SMALL_COPY: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) bytes: u64,
    pub(crate) process: u32,
    pub(crate) stream: u32,
    pub(crate) launch: Option<u32>,
    /// It is 0 if the trace does not say which graph.
    pub(crate) graph: Option<u32>,
    pub(crate) name: WorkName,
    pub(crate) line: Option<LineId>,
    /// A small copy to the host is a readback until it is known that nothing waits for it.
    pub(crate) class: Class,
    pub(crate) role: Role,
}

impl Piece {
    /// Its count, time and bytes.
    pub(super) fn sums(&self) -> [u64; 3] {
        [1, self.end - self.start, self.bytes]
    }

    /// It does not depend on the order of arrival.
    pub(super) fn order(&self) -> impl Ord + use<> {
        (
            self.start,
            self.end,
            self.process,
            self.stream,
            self.launch,
            self.class,
        )
    }
}

/// A place in the tally of kernels, or in that of copies and sets.
#[derive(Clone, Copy)]
pub(crate) struct WorkName(pub(crate) u32);

impl WorkName {
    pub(crate) fn new(place: usize, is_kernel: bool) -> Self {
        Self(2 * place as u32 + u32::from(is_kernel))
    }

    pub(crate) fn place(self) -> usize {
        self.0 as usize / 2
    }

    pub(crate) fn is_kernel(self) -> bool {
        self.0 % 2 == 1
    }
}

/// What a kernel's name says.
#[derive(Clone, Copy)]
pub(crate) struct KernelName {
    pub(crate) class: Class,
    pub(crate) role: Role,
}

impl KernelName {
    pub(crate) fn of(name: &str) -> Self {
        let name = name.replace("(anonymous namespace)", "").to_lowercase();
        // The types of its parameters do not count.
        let own = name.split(['<', '(']).next().unwrap_or_default();
        let is_optimizer = ["multi_tensor_apply", "adam", "sgd", "optimizer"]
            .iter()
            .any(|it| own.contains(it));
        Self {
            class: if own.contains("nccl") {
                Class::Communication
            } else {
                Class::Compute
            },
            role: if is_optimizer && !name.contains("norm") {
                Role::Optimizer
            } else if own.contains("redzone") {
                Role::Tuning
            } else {
                Role::Other
            },
        }
    }

    pub(crate) fn is_collective(name: &str) -> bool {
        Self::of(name).class == Class::Communication
    }
}

/// What a name such as `copy device to host (pageable)` says.
#[derive(Clone, Copy)]
pub(crate) struct CopyName {
    is_from_host: bool,
    is_to_host: bool,
    is_between_gpus: bool,
    pub(crate) is_pageable: bool,
}

impl CopyName {
    pub(crate) fn of(name: &str) -> Self {
        Self {
            is_from_host: name.contains("host to"),
            is_to_host: name.contains("to host"),
            is_between_gpus: name.contains("peer"),
            is_pageable: name.contains("pageable"),
        }
    }

    pub(crate) fn role(self) -> Role {
        if self.is_from_host {
            Role::Input
        } else {
            Role::Other
        }
    }

    pub(crate) fn class(self, bytes: u64) -> Class {
        match bytes {
            _ if !(self.is_to_host || self.is_from_host || self.is_between_gpus) => {
                Class::DeviceCopy
            }
            ..=SMALL_COPY if self.is_to_host => Class::Readback,
            ..=SMALL_COPY => Class::SmallCopy,
            _ if self.is_pageable => Class::PageableCopy,
            _ => Class::PinnedCopy,
        }
    }
}
