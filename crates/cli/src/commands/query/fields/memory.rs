//! The memory's protection, errors and repairs.

use nvml::snapshot::Metrics;
use nvml::{
    EccCounter, MemoryError, MemoryLocation, RemappedBanks, RetirementCause, RowRemapperHistogram,
    SramEccErrors,
};

use crate::commands::query::field::Fields;
use crate::commands::query::value::*;

#[rustfmt::skip]
pub(super) fn ecc(f: &mut Fields) {
    f.gpu("dramEncryption.mode.current", "Whether the memory is encrypted.", |gpu| {
        enabled(gpu.is_dram_encrypted()?.current)
    });
    f.gpu("dramEncryption.mode.pending", "Whether it will be after a reboot.", |gpu| {
        enabled(gpu.is_dram_encrypted()?.pending)
    });
    f.gpu("ecc.mode.current", "Whether the memory's errors are corrected.", |gpu| {
        enabled(gpu.is_ecc_enabled()?.current)
    });
    f.gpu("ecc.mode.pending", "Whether they will be after a reboot.", |gpu| {
        enabled(gpu.is_ecc_enabled()?.pending)
    });
    for error in [MemoryError::Corrected, MemoryError::Uncorrected] {
        for (counter, span) in [
            (EccCounter::Volatile, "since the driver was loaded"),
            (EccCounter::Aggregate, "in the GPU's life"),
        ] {
            let name = |place| format!("ecc.errors.{error}.{counter}.{place}");
            let help = |part| format!("The {error} errors of {part}, {span}.");
            for (place, location, part) in [
                ("device_memory", MemoryLocation::Device, "the main memory"),
                ("dram", MemoryLocation::Device, "the main memory"),
                ("register_file", MemoryLocation::RegisterFile, "the registers"),
                ("l1_cache", MemoryLocation::L1Cache, "the L1 caches"),
                ("l2_cache", MemoryLocation::L2Cache, "the L2 cache"),
                ("texture_memory", MemoryLocation::Texture, "the texture units"),
                ("cbu", MemoryLocation::Cbu, "the convergence barrier units"),
                ("sram", MemoryLocation::Sram, "the memory on the chip"),
            ] {
                f.gpu(name(place), help(part), move |gpu| {
                    count(gpu.memory_error_counter(error, counter, location)?)
                });
            }
            match counter {
                EccCounter::Volatile => f.series(&name("")),
                _ => f.gpu(name("total"), help("all parts"), move |gpu| {
                    count(gpu.total_ecc_errors(error, counter)?)
                }),
            }
        }
    }
    let mut sram = |name, which, pick: fn(SramEccErrors) -> Cell| {
        let help = format!("Of the uncorrected errors of the memory on the chip, {which}.");
        f.row(format!("ecc.errors.uncorrected.{name}"), help, Metrics::SRAM_ERRORS, move |row| {
            pick(row.gpu.sram_errors.clone()?)
        });
    };
    sram("volatile.sram.parity", "those that parity found since the driver was loaded", |it| {
        number(it.volatile_uncorrected_parity)
    });
    sram("volatile.sram.secded", "those that SEC-DED found since the driver was loaded", |it| {
        number(it.volatile_uncorrected_sec_ded)
    });
    sram("aggregate.sram.parity", "all that parity found", |it| number(it.uncorrected_parity));
    sram("aggregate.sram.secded", "all that SEC-DED found", |it| number(it.uncorrected_sec_ded));
    sram("aggregate.sram.thresholdExceeded", "whether there are too many", |it| {
        yes(it.is_threshold_exceeded)
    });
    sram("aggregate.sram.l2", "all in the L2 cache", |it| number(it.uncorrected_in_l2));
    sram("aggregate.sram.sm", "all in the multiprocessors", |it| number(it.uncorrected_in_sm));
    sram("aggregate.sram.mcu", "all in the microcontrollers", |it| {
        number(it.uncorrected_in_microcontroller)
    });
    sram("aggregate.sram.pcie", "all in the PCIe unit", |it| number(it.uncorrected_in_pcie));
    sram("aggregate.sram.other", "all elsewhere", |it| number(it.uncorrected_elsewhere));
}

#[rustfmt::skip]
pub(super) fn repairs(f: &mut Fields) {
    for (names, cause, errors) in [
        ("single_bit_ecc.count retired_pages.sbe", RetirementCause::MultipleSingleBitEccErrors,
            "repeated errors of one bit"),
        ("double_bit.count retired_pages.dbe", RetirementCause::DoubleBitEccError,
            "an error of two bits"),
    ] {
        let help = format!("Pages taken out of use after {errors}.");
        f.gpu(format!("retired_pages.{names}"), help, move |gpu| {
            number(gpu.retired_pages(cause)?.len())
        });
    }
    let help = "Whether a page waits to be taken out of use.";
    f.row("retired_pages.pending", help, Metrics::PAGE_RETIREMENT_PENDING, |row| {
        yes(row.gpu.is_page_retirement_pending?)
    });
    f.series("remapped_rows.");
    let mut histogram = |name, share, pick: fn(RowRemapperHistogram) -> u32| {
        let help = format!("Banks that have {share} of their spare rows left.");
        f.gpu(format!("remapped_rows.histogram.{name}"), help, move |gpu| {
            count(pick(gpu.row_remapper_histogram()?))
        });
    };
    histogram("max", "all", |it| it.max);
    histogram("high", "most", |it| it.high);
    histogram("partial", "some", |it| it.partial);
    histogram("low", "few", |it| it.low);
    histogram("none", "none", |it| it.none);
}

#[rustfmt::skip]
pub(super) fn protected(f: &mut Fields) {
    f.gpu("protected_memory.total [MiB]", "The memory set aside for confidential work.", |gpu| {
        mebibytes(gpu.protected_memory_info()?.total)
    });
    f.gpu("protected_memory.used [MiB]", "How much of that is taken.", |gpu| {
        mebibytes(gpu.protected_memory_info()?.used)
    });
    f.gpu("protected_memory.free [MiB]", "How much of that is left.", |gpu| {
        mebibytes(gpu.protected_memory_info()?.free)
    });
}

#[rustfmt::skip]
pub(super) fn banks(f: &mut Fields) {
    let mut add = |name, help, pick: fn(RemappedBanks) -> Cell| {
        f.row(format!("remapped_banks.{name}"), help, Metrics::REMAPPED_BANKS, move |row| {
            pick(row.gpu.remapped_banks.clone()?)
        });
    };
    add("active_remappings", "Banks that a spare has replaced.", |it| number(it.active));
    add("inactive_remappings", "Replacements that are not in force.", |it| number(it.inactive));
    add("pending", "Whether a replacement waits for a reset.", |it| yes(it.is_pending));
    add("histogram.max", "Groups of banks that have all their spares.", |it| {
        number(it.groups_with_all_spares)
    });
    add("histogram.none", "Groups of banks that have no spare left.", |it| {
        number(it.groups_with_no_spare)
    });
}
