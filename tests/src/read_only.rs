//! The real NVML, with no way to change a GPU.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::{mem, ptr};

use anyhow::Result;
use nvml::Nvml;
use nvml::raw::sys::Api;

/// Starts the real NVML with a table that holds only queries, so that no test can reach a setter.
pub fn nvml() -> Result<Nvml> {
    nvml_without(&[])
}

/// As [`nvml()`], less the `hidden` functions, as if the driver were older or newer.
pub fn nvml_without(hidden: &[&str]) -> Result<Nvml> {
    let found = Nvml::init()?;
    let mut api = nvml::raw::api(&found).clone();
    retain(&mut api, |name| is_query(name) && !hidden.contains(&name));
    // SAFETY: the functions are NVML's, and it is never unloaded.
    Ok(unsafe { nvml::raw::init(api, ()) }?)
}

/// Takes functions out of a table.
pub fn hide(api: &mut Api, hidden: &[&str]) {
    retain(api, |name| !hidden.contains(&name));
}

/// Whether a table has a function.
pub fn has(api: &Api, function: &str) -> bool {
    entries(api).any(|(name, address)| name == function && !address.is_null())
}

fn retain(api: &mut Api, keep: impl Fn(&str) -> bool) {
    let kept: HashMap<_, _> = entries(api).filter(|(name, _)| keep(name)).collect();
    let find = |name: &CStr| kept.get(&*name.to_string_lossy()).copied();
    // SAFETY: each address is that of the function of its name.
    *api = unsafe { Api::load(|name| find(name).unwrap_or(ptr::null())) };
}

/// Each name of a table, with its address.
fn entries(api: &Api) -> impl Iterator<Item = (String, *const c_void)> {
    const COUNT: usize = size_of::<Api>() / size_of::<usize>();
    let mut names = Vec::new();
    // SAFETY: a table is optional function pointers and nothing else. The one that is filled with
    // the position of each name is only read back as numbers.
    let (positions, addresses) = unsafe {
        let numbered = Api::load(|name| {
            names.push(name.to_string_lossy().into_owned());
            ptr::without_provenance(names.len())
        });
        let words = |api| mem::transmute::<Api, [*const c_void; COUNT]>(api);
        (words(numbered), words(api.clone()))
    };
    let name = move |position: *const c_void| names[position.addr() - 1].clone();
    positions.into_iter().map(name).zip(addresses)
}

/// Whether a function only asks. Event sets and GPM samples are the caller's own memory.
pub fn is_query(name: &str) -> bool {
    let subjects = [
        "nvmlDevice",
        "nvmlSystem",
        "nvmlUnit",
        "nvmlGpuInstance",
        "nvmlComputeInstance",
        "nvmlVgpuType",
        "nvmlVgpuInstance",
        "nvmlGpm",
        "nvml",
    ];
    let actions = [
        "Get",
        "Query",
        "Is",
        "On",
        "Init",
        "Shutdown",
        "ErrorString",
        "Validate",
        "EventSet",
        "RegisterEvents",
        "Sample",
        "MigSampleGet",
        "MetricsGet",
        "PerfMetricsGet",
        "WorkloadPowerProfileGet",
        "ReadPRMCounters",
    ];
    let action = subjects.iter().find_map(|start| name.strip_prefix(start));
    action.is_some_and(|action| actions.iter().any(|start| action.starts_with(start)))
}
