//! Which types may be copied, and cross threads. These are checked by compiling.
//!
//! Auto traits follow from private fields, so without this a change could alter them unseen.

use std::panic::UnwindSafe;

use cupti::activity::{Batch, Correlation, Record, Scope, ScopedSession, Session, SharedSession};
use cupti::counters::{Catalog, Checkpoint, PcSampler, PmSampler, RangeProfiler, SassProfiler};
use cupti::{ApiCall, Cupti, GraphChange, LiveContext, NvtxCall, Resource, Subscriber};
use nvml::events::{EventSet, EventWaker, SystemEventSet};
use nvml::gpm::GpmSampler;
use nvml::vgpu::{HostMetadata, VgpuMetadata, VgpuType};
use nvml::{Device, Nvml};
use serde::de::DeserializeOwned;
use static_assertions::{assert_impl_all, assert_not_impl_any};

macro_rules! each {
    ($assert:ident $traits:tt for $($ty:ty),+) => { $(each!(@one $assert $traits $ty);)+ };
    (@one $assert:ident ($($trait:path),+) $ty:ty) => { $assert!($ty: $($trait),+); };
}

each!(assert_impl_all(Clone, Send, Sync, UnwindSafe)
    for Nvml, Device, EventWaker, nvml::Error, Cupti, LiveContext, cupti::Error);
each!(assert_impl_all(Send, Sync, UnwindSafe) for EventSet, SystemEventSet);
each!(assert_impl_all(Send, Sync)
    for nvml::events::Event, GpmSampler, nvml::mig::GpuInstance, VgpuType, Subscriber,
        Session, SharedSession, ScopedSession<u64>, Scope<u64>, Catalog, Batch<'static>,
        Record<'static>, nvkit_sim::NvmlSim, nvkit_sim::CuptiSim, nvkit_sim::Error,
        nvkit_trace::Recorder, nvkit_trace::Error);
each!(assert_impl_all(Send)
    for nvml::snapshot::Sampler, RangeProfiler, PmSampler, PcSampler, SassProfiler, Checkpoint);

// Each frees a C object when it is dropped.
each!(assert_not_impl_any(Clone)
    for EventSet, SystemEventSet, GpmSampler, Subscriber, Session, Catalog, RangeProfiler,
        PmSampler, PcSampler, SassProfiler, Checkpoint);

// Each refers to what CUPTI keeps for one thread.
each!(assert_not_impl_any(Send, Sync)
    for cupti::Event<'static>, ApiCall<'static>, NvtxCall<'static>, Resource<'static>,
        GraphChange<'static>, Correlation<'static>);

// C follows each of these, so none may be made from nothing, or from a file.
each!(assert_not_impl_any(Default, DeserializeOwned)
    for Device, nvml::enclosure::Unit, VgpuMetadata, HostMetadata, LiveContext, cupti::Cubin,
        cupti::activity::Field);
