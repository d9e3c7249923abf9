//! The real NVML, with no way to change a GPU.

use std::ptr;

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
    // SAFETY: the library is NVML, and is already loaded for good.
    unsafe {
        let library = libloading::Library::new(found.library_path().expect("it is real"))?;
        let api = Api::load(|symbol| {
            let name = symbol.to_string_lossy();
            let is_allowed = is_query(&name) && !hidden.contains(&&*name);
            let address = library.get(symbol).ok().filter(|_| is_allowed);
            address.map_or(ptr::null(), |address| *address)
        });
        Ok(nvml::raw::init(api, library)?)
    }
}

fn is_query(name: &str) -> bool {
    let prefixes = ["nvmlInit", "nvmlShutdown", "nvmlDeviceGet", "nvmlSystemGet"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_function_that_changes_anything_gets_through() {
        let verbs = [
            "Set", "Reset", "Clear", "Create", "Destroy", "Remove", "Modify", "Freeze",
        ];
        let mut allowed = Vec::new();
        // SAFETY: the table stays empty.
        unsafe {
            Api::load(|name| {
                allowed.extend(
                    name.to_str()
                        .ok()
                        .filter(|name| is_query(name))
                        .map(String::from),
                );
                ptr::null()
            })
        };
        assert!(allowed.len() > 200);
        for name in allowed {
            let action = name.trim_start_matches("nvml").trim_start_matches("Device");
            let action = action.trim_start_matches("System");
            assert!(!verbs.iter().any(|verb| action.starts_with(verb)), "{name}");
        }
    }
}
