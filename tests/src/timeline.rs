//! A model of a host and its GPU's queue, which writes what they do as `torch.profiler` would.
//!
//! Times are in microseconds.

use std::collections::HashMap;

use nvkit_trace::summary::{Finding, Steady};
use nvkit_trace::{Event, Events, Summary};
use serde_json::{Value, json};

/// What a call costs the host, how long its work takes to reach the GPU, and the gap in a queue.
const CALL: u64 = 5;
const LATENCY: u64 = 3;
const SCHEDULING: u64 = 1;

/// The name of NCCL's usual kernel.
pub const ALL_REDUCE: &str = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgs)";

/// One process.
#[derive(Debug, Clone)]
pub struct Timeline {
    /// The host's time.
    pub now: u64,
    /// Where the next calls are made, and where their work goes.
    pub thread: u32,
    /// The same.
    pub stream: u32,
    /// The number of the next graphs, or 0 for a file that has none.
    pub graph: u32,
    /// Its rank.
    pub rank: Option<u32>,
    /// When each stream's work ends.
    ends: HashMap<u32, u64>,
    correlation: u32,
    events: Vec<Value>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            now: 1_700_000_000_000_000,
            thread: 100,
            stream: 7,
            graph: 0,
            rank: None,
            ends: HashMap::new(),
            correlation: 0,
            events: Vec::new(),
        }
    }
}

impl Timeline {
    /// A start-up, `count` steps that are given their numbers from 1, and a shut-down.
    pub fn of_steps(count: u64, mut step: impl FnMut(&mut Self, u64)) -> Self {
        let mut it = Self::default();
        for size in 1..20 {
            it.copy("HtoD (Pageable -> Device)", size << 20, 100 * size);
        }
        it.kernel("initialise", 50).away(3_000_000);
        (1..=count).for_each(|number| step(&mut it, number));
        it.wait()
            .away(500_000)
            .copy("DtoH (Device -> Pageable)", 1 << 26, 9000);
        it
    }

    /// The host does something else.
    pub fn away(&mut self, time: u64) -> &mut Self {
        self.now += time;
        self
    }

    /// Makes a call that has no work.
    pub fn call(&mut self, name: &str, time: u64) -> &mut Self {
        self.correlation += 1;
        self.add(
            "cuda_runtime",
            name,
            self.now,
            time,
            json!({"correlation": self.correlation}),
        );
        self.away(time)
    }

    /// Launches a kernel.
    pub fn kernel(&mut self, name: &str, time: u64) -> &mut Self {
        self.call("cudaLaunchKernel", CALL)
            .work("kernel", name, time, 0)
    }

    /// The same, in a call that lasts until it has ended.
    pub fn blocking_kernel(&mut self, name: &str, time: u64) -> &mut Self {
        let call = self.events.len();
        self.kernel(name, time).prolong(call)
    }

    /// Launches a kernel for each of `names`, which spaces part.
    pub fn kernels(&mut self, names: &str, time: u64) -> &mut Self {
        names
            .split(' ')
            .fold(self, |it, name| it.kernel(name, time))
    }

    /// The same, as one graph.
    pub fn graph(&mut self, names: &str, time: u64) -> &mut Self {
        self.call("cudaGraphLaunch", CALL);
        for name in names.split(' ') {
            self.work("kernel", name, time, 0);
            self.events.last_mut().unwrap()["args"]["graph id"] = self.graph.into();
        }
        self
    }

    /// Copies. With pageable memory the call lasts until that has ended.
    pub fn copy(&mut self, kind: &str, bytes: u64, time: u64) -> &mut Self {
        let call = self.events.len();
        self.call("cudaMemcpyAsync", CALL).work(
            "gpu_memcpy",
            &format!("Memcpy {kind}"),
            time,
            bytes,
        );
        if kind.contains("Pageable") {
            self.prolong(call);
        }
        self
    }

    /// Makes the event at this index last until the stream's work has ended.
    fn prolong(&mut self, call: usize) -> &mut Self {
        self.now = self.ends[&self.stream] + LATENCY;
        let start = self.events[call]["ts"].as_u64().unwrap();
        self.events[call]["dur"] = (self.now - start).into();
        self
    }

    /// Waits for all the work.
    pub fn wait(&mut self) -> &mut Self {
        self.wait_in("cudaStreamSynchronize")
    }

    /// The same, in another function.
    pub fn wait_in(&mut self, name: &str) -> &mut Self {
        self.call(name, self.end() - self.now + LATENCY)
    }

    /// Reads a value, as `.item()` does.
    pub fn item(&mut self) -> &mut Self {
        self.copy("DtoH (Device -> Pinned)", 4, 2).wait()
    }

    /// When the host and all the work are done.
    pub fn end(&self) -> u64 {
        self.ends.values().copied().fold(self.now, u64::max)
    }

    /// Puts a range around what `inside` does.
    pub fn range(&mut self, name: &str, inside: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.now;
        inside(self);
        self.add("user_annotation", name, start, self.now - start, json!({}));
        self
    }

    fn work(&mut self, category: &str, name: &str, time: u64, bytes: u64) -> &mut Self {
        let end = self.ends.entry(self.stream).or_default();
        let start = (self.now + LATENCY).max(*end + SCHEDULING);
        *end = start + time;
        let arguments = json!({
            "device": 0, "stream": self.stream, "correlation": self.correlation, "bytes": bytes,
        });
        self.add(category, name, start, time, arguments);
        self
    }

    fn add(&mut self, category: &str, name: &str, start: u64, time: u64, arguments: Value) {
        self.events.push(json!({
            "ph": "X", "cat": category, "name": name, "pid": 100, "tid": self.thread,
            "ts": start, "dur": time, "args": arguments,
        }));
    }

    /// Its file.
    pub fn json(&self) -> String {
        json!({"distributedInfo": {"rank": self.rank}, "traceEvents": self.events}).to_string()
    }

    /// The events of that.
    pub fn events(&self) -> Vec<Event> {
        Events::new(self.json().as_bytes(), "model")
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }

    /// Its summary.
    pub fn summary(&self) -> Summary {
        Summary::read_each(self.json().as_bytes(), "model")
            .unwrap()
            .remove(0)
    }
}

/// That of the first GPU.
pub fn steady(summary: &Summary) -> &Steady {
    &summary.traces[0].gpus[0].steady
}

/// The first, which must have these `words`.
#[track_caller]
pub fn first_finding<'a>(summary: &'a Summary, words: &str) -> &'a Finding {
    let first = summary
        .findings
        .first()
        .filter(|it| it.text.contains(words));
    first.unwrap_or_else(|| panic!("no \"{words}\" first in {:#?}", summary.findings))
}
