//! Temperatures, power, utilisation, clocks and PCIe.

use nvml::gpm::GpmMetric;
use nvml::raw::sys::*;
use nvml::{
    Celsius, Clock, KilobytesPerSecond, Megahertz, Milliwatts, Percent, PerformanceState,
    ThrottleReasons,
};
use serde_json::{Value, json};

use crate::nvml::SimGpu;
use crate::nvml::answers::Answers;
use crate::nvml::places::{self, field, field_query, place};
use crate::nvml::special::{advance_energy, pcie_bytes};

/// The period of the recorded video engines, in microseconds.
const ENGINE_PERIOD: u32 = 100_000;

impl SimGpu<'_> {
    /// Sets the product name.
    pub fn set_name(&self, name: &str) {
        self.with_answers("has a scripted name", |it| it.extend([place("Name", name)]));
    }

    /// Sets the chip's temperature. The margin to its limit moves with it.
    pub fn set_temperature(&self, temperature: Celsius) {
        let degrees = temperature.0;
        self.with_answers("has a scripted temperature", |answers| {
            let earlier = [
                "nvmlDeviceGetTemperatureV(0)",
                "nvmlDeviceGetTemperature(0)",
            ];
            let earlier = earlier.iter().find_map(|it| answers.value(it)?.as_i64());
            let rise = degrees.saturating_sub(earlier.map_or(degrees, |it| it as i32));
            answers.edit("nvmlDeviceGetMarginTemperature", |margin| {
                let earlier = margin.as_i64().unwrap_or(0) as i32;
                *margin = earlier.saturating_sub(rise).into();
            });
            answers.assign([
                place("Temperature(0)", degrees.cast_unsigned()),
                place("TemperatureV(0)", degrees),
            ]);
            let (query, answer) = field(NVML_FI_DEV_GPU_TEMP, 0, degrees);
            answers.edit(&query, |it| *it = answer);
            for index in [0, NVML_THERMAL_TARGET_ALL.0] {
                answers.edit(&format!("nvmlDeviceGetThermalSettings({index})"), |it| {
                    entries(it.get_mut("sensor"))
                        .filter(|sensor| sensor["target"] == NVML_THERMAL_TARGET_GPU.0)
                        .for_each(|sensor| sensor["currentTemp"] = degrees.into());
                });
            }
        });
    }

    /// Sets the memory's temperature.
    pub fn set_memory_temperature(&self, temperature: Celsius) {
        self.with_answers("has a scripted temperature", |answers| {
            answers.extend([field(NVML_FI_DEV_MEMORY_TEMP, 0, temperature.0)]);
        });
    }

    /// Sets what the board draws, in its samples and averages too. The energy counter follows.
    pub fn set_power(&self, power: Milliwatts) {
        self.with("has scripted power", |machine| {
            let gpu = &mut machine.objects[self.object];
            advance_energy(gpu);
            gpu.answers.assign([
                place("PowerUsage", power.0),
                field(NVML_FI_DEV_POWER_AVERAGE, NVML_POWER_SCOPE_GPU, power.0),
                field(NVML_FI_DEV_POWER_INSTANT, NVML_POWER_SCOPE_GPU, power.0),
            ]);
            set_samples(&mut gpu.answers, NVML_TOTAL_POWER_SAMPLES, power.0);
        });
    }

    /// Sets the power limit, both as it was asked for and as it is in force.
    pub fn set_power_limit(&self, limit: Milliwatts) {
        self.with_answers("has scripted power", |answers| {
            answers.assign(places::power_limit(limit.0));
        });
    }

    /// Has the energy counter advance at this rate, and not at the GPU's power.
    pub fn set_energy_rate(&self, rate: Milliwatts) {
        self.with("has a scripted energy counter", |machine| {
            let gpu = &mut machine.objects[self.object];
            advance_energy(gpu);
            gpu.energy_rate = Some(rate.0.into());
        });
    }

    /// Sets how busy the GPU and its memory are, in their samples and averages too.
    pub fn set_utilization(&self, gpu: Percent, memory: Percent) {
        self.with_answers("has a scripted utilisation", |answers| {
            let rates = json!({ "gpu": gpu.0, "memory": memory.0 });
            answers.extend([place("UtilizationRates", rates)]);
            set_samples(answers, NVML_GPU_UTILIZATION_SAMPLES, gpu.0);
            set_samples(answers, NVML_MEMORY_UTILIZATION_SAMPLES, memory.0);
            set_metric(answers, GpmMetric::GRAPHICS_UTIL, gpu.0.into());
            answers.edit("nvmlDeviceGetDynamicPstatesInfo", |info| {
                for (domain, share) in entries(info.get_mut("utilization")).zip([gpu, memory]) {
                    domain["percentage"] = share.0.into();
                }
            });
        });
    }

    /// Sets how busy the video encoder and decoder are.
    pub fn set_video_utilization(&self, encoder: Percent, decoder: Percent) {
        self.with_answers("has a scripted utilisation", |answers| {
            answers.assign([
                place("EncoderUtilization", [encoder.0, ENGINE_PERIOD]),
                place("DecoderUtilization", [decoder.0, ENGINE_PERIOD]),
            ]);
            set_samples(answers, NVML_ENC_UTILIZATION_SAMPLES, encoder.0);
            set_samples(answers, NVML_DEC_UTILIZATION_SAMPLES, decoder.0);
        });
    }

    /// Sets the present frequency of one clock.
    pub fn set_clock(&self, clock: Clock, frequency: Megahertz) {
        self.with_answers("has scripted clocks", |it| {
            set_clock(it, clock, frequency.0)
        });
    }

    /// Holds the GPU's clocks at half of their highest, for `reasons`. With none, they are freed.
    pub fn throttle(&self, reasons: ThrottleReasons) {
        self.with_answers("has scripted clocks", |answers| {
            answers.put("nvmlDeviceGetCurrentClocksEventReasons", reasons.bits());
            for clock in [Clock::Graphics, Clock::Sm] {
                let query = format!("nvmlDeviceGetMaxClockInfo({})", u32::from(clock));
                if let Some(highest) = answers.number(&query) {
                    let divisor = if reasons.is_empty() { 1 } else { 2 };
                    set_clock(answers, clock, highest as u32 / divisor);
                }
            }
        });
    }

    /// Sets the P-state.
    pub fn set_performance_state(&self, state: PerformanceState) {
        let state = u32::from(state);
        self.with_answers("has scripted clocks", |answers| {
            answers.assign([place("PerformanceState", state), place("PowerState", state)]);
        });
    }

    /// Sets the PCIe link's present generation, and its number of lanes.
    pub fn set_pcie_link(&self, generation: u32, width: u32) {
        let megatransfers = match generation {
            0..=2 => 2500 * generation,
            _ => 1000 << generation.min(16),
        };
        self.with_answers("has a scripted PCIe link", |answers| {
            answers.assign([
                place("CurrPcieLinkGeneration", generation),
                place("CurrPcieLinkWidth", width),
                place("PcieSpeed", megatransfers),
            ]);
        });
    }

    /// Sets the traffic to the host and from it. The byte counters follow.
    pub fn set_pcie_throughput(&self, sent: KilobytesPerSecond, received: KilobytesPerSecond) {
        let directions = [
            (sent, GpmMetric::PCIE_TX_PER_SEC),
            (received, GpmMetric::PCIE_RX_PER_SEC),
        ];
        self.with("has a scripted PCIe link", |machine| {
            let gpu = &mut machine.objects[self.object];
            for (direction, (rate, metric)) in (0..).zip(directions) {
                let before = pcie_bytes(gpu, direction);
                let query = format!("PcieThroughput({direction})");
                gpu.answers.extend([place(&query, rate.0)]);
                // So that the counter goes on from where it is.
                let gain = before.wrapping_sub(pcie_bytes(gpu, direction));
                let counter = field_query(NVML_FI_DEV_PCIE_COUNT_TX_BYTES + direction, 0);
                gpu.answers.edit(&counter, |it| {
                    let start = it["value"].as_u64().unwrap_or(0) as u32;
                    it["value"] = start.wrapping_add(gain).into();
                });
                set_metric(&mut gpu.answers, metric, f64::from(rate.0) / 1024.0);
            }
        });
    }
}

fn set_clock(answers: &mut Answers, clock: Clock, megahertz: u32) {
    let number = u32::from(clock);
    answers.assign([
        place(&format!("ClockInfo({number})"), megahertz),
        place(&format!("Clock({number}, 0)"), megahertz),
    ]);
    match clock {
        Clock::Graphics => set_samples(answers, NVML_PROCESSOR_CLK_SAMPLES, megahertz),
        Clock::Memory => set_samples(answers, NVML_MEMORY_CLK_SAMPLES, megahertz),
        _ => {}
    }
}

/// Gives the whole history one value, so that an average has it at once.
fn set_samples(answers: &mut Answers, kind: nvmlSamplingType_t, value: u32) {
    answers.edit(&format!("nvmlDeviceGetSamples({})", kind.0), |answer| {
        answer[0] = NVML_VALUE_TYPE_UNSIGNED_INT.0.into();
        entries(answer.get_mut(1)).for_each(|sample| sample["sampleValue"] = value.into());
    });
}

fn set_metric(answers: &mut Answers, metric: GpmMetric, value: f64) {
    let query = format!("nvmlGpmMetricsGet({})", metric.0);
    answers.edit(&query, |answer| answer["value"] = value.into());
}

fn entries(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}
