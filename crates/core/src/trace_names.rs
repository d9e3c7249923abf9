//! What the names in a trace say, to the agent and to a reader of another tool's files.

use std::fmt::Display;

/// The most bytes of a kernel's name.
pub const LONGEST_KERNEL_NAME: usize = 64 << 10;

/// Whether the function of CUDA's with this name starts work on a GPU.
pub fn starts_work(function: &str) -> bool {
    ["Launch", "Memcpy", "Memset"]
        .iter()
        .any(|it| function.contains(it))
        && !is_of_node(function)
}

/// Whether it is a function of a graph's nodes, which only describe work.
pub fn is_of_node(function: &str) -> bool {
    function.contains("Node")
}

/// Such as `copy host to device (pageable)`.
pub fn copy_name(direction: impl Display, is_pageable: bool) -> String {
    let suffix = if is_pageable { " (pageable)" } else { "" };
    format!("copy {direction}{suffix}")
}

/// Whether PyTorch launches backward passes from the thread of this name.
pub fn is_autograd_thread(name: &str) -> bool {
    name.starts_with("pt_autograd")
}
