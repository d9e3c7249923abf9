//! The library and the program, on a simulator that is only a dev-dependency.

use std::process::{Command, Output};
use std::thread;

use nvkit_sim::{NvmlSim, Preset};
use nvml::{Celsius, Status};

fn heated(sim: nvkit_sim::Result<NvmlSim>, degrees: i32) -> NvmlSim {
    let sim = sim.unwrap();
    sim.gpu(1).unwrap().set_temperature(Celsius(degrees));
    sim
}

fn run(sim: &NvmlSim) -> Output {
    let mut program = Command::new(env!("CARGO_BIN_EXE_hottest"));
    let variables = sim.child_environment().unwrap();
    program.envs(variables).output().unwrap()
}

#[test]
fn the_library_reads_the_simulator_from_another_thread() {
    let _installed = heated(NvmlSim::with_gpus(2), 91).install();
    let shown = thread::spawn(hottest::hottest).join().unwrap();
    assert_eq!(shown.unwrap(), "91 C, simulated: true");
}

#[test]
fn the_program_reads_the_simulator_and_says_so() {
    for sim in [NvmlSim::with_gpus(2), NvmlSim::preset(Preset::OldDriver)] {
        let output = run(&heated(sim, 85));
        assert_eq!(output.stdout, b"85 C, simulated: true", "{output:?}");
        assert!(output.stderr.starts_with(b"nvkit-sim: Simulated"));
    }
}

#[test]
fn the_program_meets_a_failing_function() {
    let sim = NvmlSim::new().unwrap();
    sim.fail("nvmlDeviceGetTemperature", Status::Timeout)
        .unwrap();
    let output = run(&sim);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("Timeout"), "{message}");
    assert!(!output.status.success());
}

#[test]
fn a_script_that_cannot_reach_the_program_is_refused() {
    let sim = NvmlSim::new().unwrap();
    let _hang = sim.gpu(0).unwrap().hang();
    for (sim, problem) in [
        (&sim, "a hang"),
        (&NvmlSim::preset(Preset::Laptop).unwrap(), "sleep"),
    ] {
        let message = sim.child_environment().unwrap_err().to_string();
        assert!(message.contains(problem), "{message}");
    }
}

#[cfg(feature = "cupti")]
#[test]
fn cupti_is_loaded_from_the_simulator() {
    let _installed = nvkit_sim::CuptiSim::with_version(26).unwrap().install();
    let cupti = thread::spawn(cupti::Cupti::load).join().unwrap().unwrap();
    assert_eq!((cupti.is_simulated(), cupti.api_version()), (true, Ok(26)));
}
