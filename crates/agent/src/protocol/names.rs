//! What the names in a trace say. A reader of another tool's files follows the same rules.

use cupti::activity::record::Direction;

/// Whether the function of CUDA's with this name starts work on a GPU.
pub fn starts_work(function: &str) -> bool {
    ["Launch", "Memcpy", "Memset"]
        .iter()
        .any(|it| function.contains(it))
        && !is_of_node(function)
}

/// The functions of a graph's nodes only describe work.
pub(crate) fn is_of_node(function: &str) -> bool {
    function.contains("Node")
}

/// Such as `copy host to device (pageable)`.
pub fn copy_name(direction: Direction, is_pageable: bool) -> String {
    let suffix = if is_pageable { " (pageable)" } else { "" };
    format!("copy {direction}{suffix}")
}

/// Whether PyTorch launches backward passes from the thread of this name.
pub fn is_autograd_thread(name: &str) -> bool {
    name.starts_with("pt_autograd")
}
