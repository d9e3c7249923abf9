//! Fans. No board with one has been recorded, so their answers are only plausible.

use nvml::Percent;
use nvml::raw::sys::*;
use serde_json::json;

use crate::Result;
use crate::nvml::SimGpu;
use crate::nvml::answers::{Answers, failure};
use crate::nvml::places::{Place, fan_speed, place};

const NOTE: &str = "has scripted fans";

impl SimGpu<'_> {
    /// Gives the GPU a fan at each of these speeds, in place of those that it has.
    ///
    /// They are under automatic control. A setter takes speeds from 30% to 100%, and a fan keeps
    /// the last one that was set.
    pub fn set_fans(&self, speeds: &[Percent]) {
        self.with_answers(NOTE, |answers| {
            for (query, _) in (0..count(answers).min(64)).flat_map(|index| fan(index, 0)) {
                answers.put(query, failure(NVML_ERROR_INVALID_ARGUMENT));
            }
            answers.extend([
                place("NumFans", 0),
                place("FanSpeed", failure(NVML_ERROR_NOT_SUPPORTED)),
                place("MinMaxFanSpeed", failure(NVML_ERROR_INVALID_ARGUMENT)),
            ]);
            speeds.iter().for_each(|&speed| _ = add(answers, speed));
        });
    }

    /// Gives the GPU one more such fan, and returns its index.
    pub fn add_fan(&self, speed: Percent) -> u32 {
        self.with_answers(NOTE, |answers| add(answers, speed))
    }

    /// Sets the speed of one fan.
    pub fn set_fan_speed(&self, fan: u32, speed: Percent) -> Result<()> {
        if fan >= count(&self.sim.state.lock().objects[self.object].answers) {
            let problem = "has no such fan; use `set_fans`";
            return Err(self.refuse(format_args!("fan {fan}"), problem));
        }
        self.with_answers(NOTE, |answers| answers.assign(fan_speed(fan, speed.0)));
        Ok(())
    }
}

fn count(answers: &Answers) -> u32 {
    answers.number("nvmlDeviceGetNumFans").unwrap_or(0) as u32
}

fn add(answers: &mut Answers, speed: Percent) -> u32 {
    let index = count(answers);
    let next = index.saturating_add(1);
    for (query, _) in fan(next, 0) {
        answers.put(query, failure(NVML_ERROR_INVALID_ARGUMENT));
    }
    answers.extend([place("NumFans", next), place("MinMaxFanSpeed", [30, 100])]);
    answers.extend(fan(index, speed.0));
    index
}

/// All that is told of one fan.
fn fan(index: u32, percent: u32) -> Vec<Place> {
    let policy = NVML_FAN_POLICY_TEMPERATURE_CONTINOUS_SW;
    let cooler = json!({
        "signalType": NVML_THERMAL_COOLER_SIGNAL_VARIABLE.0,
        "target": NVML_THERMAL_COOLER_TARGET_GPU_RELATED.0,
    });
    let mut places = fan_speed(index, percent);
    places.push(place(&format!("FanControlPolicy_v2({index})"), policy));
    places.push(place(&format!("CoolerInfo({index})"), cooler));
    places
}
