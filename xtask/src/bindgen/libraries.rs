//! What the generator must be told about each library. Every `&str` pattern is a regex.

pub(super) struct Library {
    /// Our wrapper header.
    pub(super) header: &'static str,
    /// The headers whose declarations are the library's.
    pub(super) files: &'static str,
    /// The types to take from other headers.
    pub(super) more_types: &'static str,
    /// The names of the library's macros.
    pub(super) defines: &'static str,
    /// Macros that stand for no value.
    pub(super) not_values: &'static str,
    /// Macros that are written as an `int` but belong to 64-bit fields.
    pub(super) wide: &'static str,
    /// The output files. A declaration goes to the first that matches its name, ignoring case
    /// and underscores.
    pub(super) subjects: &'static [(&'static str, &'static str)],
}

impl Library {
    pub(super) fn source(&self) -> String {
        format!("#include <{}>\n", self.header)
    }
}

pub(super) const NVML: Library = Library {
    header: "nvml_wrapper.h",
    files: r".*[/\\]nvml\.h",
    more_types: "^$",
    defines: "^(?i:nvml)|^(MAX|INVALID)_",
    not_values: "_CAP_MIGRATION$|^nvmlEccBitType_t$",
    wide: "^NVML_RUSD_POLL_|^NVML_VALUE_NOT_AVAILABLE$",
    subjects: &[
        ("fields", "^nvmlfi|fieldvalue"),
        ("gpm", "gpm"),
        ("vgpu_scheduler", "scheduler"),
        ("vgpu", "vgpu|grid|virtualization|encoder|fbc"),
        ("mig", "gpuinstance|computeinstance|intstance|mig"),
        ("nvlink", "nvlink|c2c"),
        ("fabric", "fabric"),
        ("confidential", "confcompute|^nvmlcc|cert"),
        ("clocks", "clock|clk|pstate|perf"),
        ("events", "event|cper"),
        ("power", "power|mask255|255mask"),
        ("thermal", "therm|temperature|fan|cooler"),
        ("memory", "mem|ecc|dram|remap|retire|repair"),
        ("processes", "process|accounting"),
        ("topology", "pci|topology|p2p|bridge|affinity|bus"),
        ("system", ""),
    ],
};

pub(super) const CUPTI: Library = Library {
    header: "cupti_wrapper.h",
    files: r".*[/\\]cupti_\w+\.h",
    // Of a thousand parameter structs, those of launches, copies, sets, allocations, frees and
    // the updates of graphs. A kernel's record has a `CUfunc_cache` in half a byte.
    more_types: "(?x)(
        cu(LaunchKernel(Ex)?|LaunchCooperativeKernel|GraphLaunch)
        | cuGraphExec(Update(_v2)?|ChildGraphNodeSetParams)
        | cuMem((Alloc|AllocPitch|AllocHost|Free)_v2|HostAlloc|FreeHost|AllocManaged)
        | cuMem(Alloc|AllocFromPool|Free)Async
        | cuMemcpy((Peer)?(Async)?|(HtoD|DtoH|DtoD|2D|2DUnaligned|3D)(Async)?_v2)
        | cuMemset(D2)?D(8|16|32)(_v2|Async)
        | cuda(LaunchKernel(ExC)?|LaunchCooperativeKernel|GraphLaunch)_v[0-9]+
        | cuda(Malloc(Pitch|Host|Managed|Async|FromPoolAsync)?|HostAlloc|Free(Host|Async)?)_v[0-9]+
        | cuda(Memcpy(2D|Peer|ToSymbol|FromSymbol)?|Memset(2D)?)(Async)?_v[0-9]+
    )_params | CUfunc_cache",
    defines: "^(?i:cupti)_|^ACTIVITY_RECORD_|^invalidNumaId$",
    not_values: "^$",
    wide: "^$",
    subjects: &[
        ("driver_parameters", "^cu(launch|graph|mem).*params(st)?$"),
        ("runtime_parameters", "^cuda.*v[0-9]+params(st)?$"),
        ("driver_ids", "driverapitrace"),
        ("runtime_ids", "runtimeapitrace"),
        ("activity_field_ids", "fieldids"),
        ("activity_kernels", "^cuptiactivity.*(kernel|launch)"),
        ("activity_copies", "^cuptiactivity.*mem(cpy|set|decompress)"),
        ("activity_memory", "^cuptiactivity.*memory"),
        (
            "activity_devices",
            "^cuptiactivity.*(device|context|environment)",
        ),
        ("activity_links", "^cuptiactivity.*(nvlink|pcie)"),
        ("activity_directives", "openacc|openmp"),
        (
            "activity_source",
            "^cuptiactivity.*(pcsampling|access|branch|instruction|source|metric)",
        ),
        ("activity", "activity"),
        (
            "pc_sampling",
            "pcsampling|cubincrc|sasstosource|stallreason",
        ),
        ("pm_sampling", "pmsampling"),
        ("sass_metrics", "sassmetrics"),
        ("range_profiler", "rangeprofiler"),
        ("profiler_host", "profilerhost"),
        ("profiler", "profiler|checkpoint"),
        ("legacy", "^cupti(event|metric|deviceattribute|readevent)"),
        (
            "callbacks",
            "callback|subscriber|cbid|data|domaintable|endpoint",
        ),
        ("common", "^cupti|^invalidnuma"),
        ("cuda", ""),
    ],
};
