//! The list of simulated functions, from which their table is filled.

use nvml::raw::sys::*;
use serde::Serialize;
use serde_json::Value;

use super::machine::parse;
use super::wire::{Field, Samples, Text, Wire};
use super::{functions, lists, system};
use crate::faults::Faults;
use crate::slots::pointer;
use crate::{Error, Result};

/// A row is `MODULE::FUNCTION`, then `<SLOT>` if it takes no handle, then the type of its stored
/// answers if it has any.
macro_rules! table {
    ($($module:ident::$name:ident $(<$slot:ident>)? $(: $answer:ty)?;)*) => {
        pub(super) fn names() -> impl Iterator<Item = &'static str> {
            [$(stringify!($name)),*].into_iter().chain(functions::NAMES.iter().copied())
        }

        pub(super) fn api(slot: usize, faults: &Faults) -> Api {
            let mut api = Api::default();
            functions::install(&mut api, faults);
            $(if faults.exports(stringify!($name)) {
                use $module::$name as function;
                api.$name = Some(pointer!(function, slot $(, $slot)?));
            })*
            api
        }

        fn accepts(function: &str, answer: &Value) -> Option<bool> {
            $($(if function == stringify!($name) {
                return Some(fits::<$answer>(answer));
            })?)*
            functions::accepts(function, answer)
        }
    };
}

table! {
    system::nvmlInit_v2<SLOT>;
    system::nvmlInitWithFlags<SLOT>;
    system::nvmlShutdown<SLOT>;
    system::nvmlSystemGetDriverVersion<SLOT>: Text;
    system::nvmlSystemGetNVMLVersion<SLOT>: Text;
    system::nvmlSystemGetCudaDriverVersion<SLOT>: i32;
    system::nvmlSystemGetCudaDriverVersion_v2<SLOT>: i32;
    system::nvmlSystemGetProcessName<SLOT>: Text;
    system::nvmlDeviceGetCount_v2<SLOT>;
    system::nvmlDeviceGetHandleByIndex_v2<SLOT>;
    system::nvmlDeviceGetHandleByUUID<SLOT>;
    system::nvmlDeviceGetHandleByPciBusId_v2<SLOT>;
    functions::nvmlDeviceGetTemperatureV: i32;
    functions::nvmlDeviceGetFieldValues: Field;
    lists::nvmlDeviceGetSamples: Samples;
    lists::nvmlDeviceGetComputeRunningProcesses: Vec<nvmlProcessInfo_v2_t>;
    lists::nvmlDeviceGetComputeRunningProcesses_v2;
    lists::nvmlDeviceGetComputeRunningProcesses_v3;
    lists::nvmlDeviceGetGraphicsRunningProcesses: Vec<nvmlProcessInfo_v2_t>;
    lists::nvmlDeviceGetGraphicsRunningProcesses_v2;
    lists::nvmlDeviceGetGraphicsRunningProcesses_v3;
}

pub(super) fn fits<T: Wire>(answer: &Value) -> bool {
    parse::<T>(answer).is_some()
}

/// A scripted answer as JSON, once it is known to suit its query.
pub(super) fn checked(query: &str, answer: impl Serialize) -> Result<Value> {
    let function = query
        .split_once('(')
        .map_or(query, |(function, _)| function);
    let answer = serde_json::to_value(answer).map_err(|_| Error::BadAnswer(query.into()))?;
    match accepts(function, &answer) {
        Some(true) => Ok(answer),
        None if !names().any(|name| name == function) => {
            Err(Error::UnknownFunction(function.into()))
        }
        _ => Err(Error::BadAnswer(query.into())),
    }
}
