//! Reading one trace's JSON, and keeping what the analysis has a use for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Read};
use std::ops::Range;

use cupti::activity::record::Direction;
use nvkit_core::text::cut;
use nvkit_core::trace_names::{LONGEST_KERNEL_NAME, copy_name, starts_work};
use serde_json::Value;

use super::activity::{Activity, Kind};
use super::json::{Fault, Json};
use super::schema::{Arguments, Number, TraceEvent, whole};
use super::sorter::{Sorted, Sorter};
use crate::error::invalid;
use crate::event::Name;

/// A range that lasts longer is announced when it starts, as the analysis needs.
const LONG_RANGE: u64 = 100_000_000;

/// What a trace has beside its activities.
#[derive(Default)]
pub(super) struct Document {
    pub(super) names: Vec<Name>,
    /// What its times count from, and from the first of them that is not 0 to the last.
    pub(super) base_time: u64,
    pub(super) span: Option<Range<u64>>,
    pub(super) host: String,
    pub(super) rank: Option<u32>,
    pub(super) pid: Option<u32>,
    pub(super) process_names: HashMap<u32, String>,
    pub(super) thread_names: BTreeMap<u32, String>,
    pub(super) autograd_threads: BTreeSet<u32>,
    pub(super) device_names: BTreeMap<u32, String>,
    pub(super) has_calls: bool,
    /// The calls that start work, and the operators and Python functions that were recorded.
    pub(super) launches: u64,
    pub(super) operators: u64,
    pub(super) untimed: u64,
    /// The events that are not JSON. Kineto does not escape every name, and writes `inf`.
    pub(super) invalid: u64,
    pub(super) is_whole: bool,
}

struct Collector {
    document: Document,
    activities: Sorter<Activity>,
    places: HashMap<Box<str>, u32>,
    has_events: bool,
}

pub(super) fn read<R: Read>(json: &mut Json<R>) -> io::Result<(Document, Sorted<Activity>)> {
    let mut all = Collector {
        document: Document::default(),
        activities: Sorter::new(),
        places: HashMap::new(),
        has_events: false,
    };
    match (all.read(json), all.has_events) {
        (Err(Fault::Io(error)), _) => return Err(error),
        (Ok(()), false) => {
            return Err(invalid(
                "it is JSON, but has no \"traceEvents\" as a file of torch.profiler does",
            ));
        }
        (Err(Fault::Cut), false) => {
            return Err(invalid("it is cut short, before its first record"));
        }
        (Err(Fault::Invalid(why)), false) => {
            return Err(invalid(format!("it is not valid JSON: {why}")));
        }
        (outcome, true) => all.document.is_whole = outcome.is_ok(),
    }
    Ok((all.document, all.activities.finish()?))
}

impl Collector {
    fn read<R: Read>(&mut self, json: &mut Json<R>) -> Result<(), Fault> {
        // Chrome's format may be the events alone.
        if json.pass(b'[')? {
            return self.read_events(json);
        }
        if !json.pass(b'{')? {
            return Err(Fault::Invalid("it does not begin with a bracket".into()));
        }
        while !json.pass(b'}')? {
            let key = json.value()?;
            if !json.pass(b':')? {
                return Err(Fault::Invalid("a key has no colon after it".into()));
            }
            if key == "traceEvents" && json.pass(b'[')? {
                self.has_events = true;
                self.read_events(json)?;
            } else {
                self.document
                    .describe(key.as_str().unwrap_or_default(), &json.value()?);
            }
            json.pass(b',')?;
        }
        Ok(())
    }

    fn read_events<R: Read>(&mut self, json: &mut Json<R>) -> Result<(), Fault> {
        while !json.pass(b']')? {
            let added = json.read(|parser| {
                let mut events = parser.into_iter();
                Some(
                    events
                        .next()?
                        .map(|event| (self.add(event), events.byte_offset())),
                )
            });
            match added {
                Ok(added) => _ = (added?, json.pass(b',')?),
                Err(Fault::Invalid(_)) if self.has_events => {
                    self.document.invalid += 1;
                    json.skip_to_object(&["\"ph\"", "\"name\"", "\"args\""])?;
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    fn add(&mut self, event: TraceEvent<'_>) -> io::Result<()> {
        self.has_events |= !event.ph.is_empty();
        let id = |number: Option<Number<'_>>| number.and_then(Number::whole).map(|it| it as u32);
        let (document, arguments) = (&mut self.document, event.args.unwrap_or_default());
        let kind = match (&*event.ph, &*event.cat) {
            ("M", _) => {
                let name = arguments
                    .name
                    .and_then(|it| serde_json::from_str::<String>(it.get()).ok())
                    .map(|it| cut(&it, 256).to_owned());
                match &*event.name {
                    "process_name" => document.process_names.extend(id(event.pid).zip(name)),
                    "thread_name" => document.thread_names.extend(id(event.tid).zip(name)),
                    _ => {}
                }
                return Ok(());
            }
            ("X", "kernel" | "Kernel") => Kind::Kernel,
            ("X", "gpu_memcpy" | "Memcpy") => Kind::Copy,
            ("X", "gpu_memset" | "Memset") => Kind::Set,
            ("X", "cuda_runtime" | "cuda_driver" | "Runtime") => Kind::Call,
            ("X", "user_annotation") => Kind::Range,
            ("X", "cpu_op" | "Operator") if event.name.starts_with("ProfilerStep#") => Kind::Range,
            ("X", "cpu_op" | "Operator" | "python_function") => {
                document.operators += 1;
                document.pid = document.pid.or_else(|| id(event.pid).filter(|&it| it != 0));
                if event.name.starts_with("autograd::engine::") {
                    document.autograd_threads.extend(id(event.tid));
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        let start = event.ts.and_then(Number::nanoseconds);
        let end = start.and_then(|start| start.checked_add(event.dur?.nanoseconds()?));
        let (Some(start), Some(end)) = (start, end) else {
            document.untimed += 1;
            return Ok(());
        };
        if start > 0 {
            let span = document.span.get_or_insert(start..end);
            *span = span.start.min(start)..span.end.max(end);
        }

        let mut activity = Activity {
            time: start,
            kind: kind.into(),
            launch: id(arguments.correlation).unwrap_or(0),
            duration: end - start,
            track: id(event.tid).unwrap_or(0),
            ..Activity::default()
        };
        if matches!(kind, Kind::Call | Kind::Range) {
            document.pid = document.pid.or(id(event.pid));
            document.has_calls |= kind == Kind::Call;
            document.launches += u64::from(kind == Kind::Call && starts_work(&event.name));
        } else {
            activity.device = id(arguments.device.or(event.pid)).unwrap_or(0);
            activity.track = id(arguments.stream).unwrap_or(activity.track);
            describe_work(&mut activity, &arguments);
        }
        activity.name = self.place(kind, &event.name);
        if kind == Kind::Range {
            if activity.duration > LONG_RANGE {
                self.activities.push(Activity {
                    kind: Kind::OpenRange.into(),
                    ..activity
                })?;
            }
            activity.time = end;
        }
        self.activities.push(activity)
    }

    /// Work has the name that it would have in a trace of ours.
    fn place(&mut self, kind: Kind, name: &str) -> u32 {
        let copy;
        let name = match kind {
            Kind::Kernel => name.strip_prefix("void ").unwrap_or(name),
            Kind::Set => "set",
            Kind::Copy => {
                copy = our_copy_name(name);
                &copy
            }
            _ => name,
        };
        let (name, names) = (cut(name, LONGEST_KERNEL_NAME), &mut self.document.names);
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), names.len() as u32);
            names.push(name.into());
            names.len() as u32 - 1
        })
    }
}

impl Document {
    fn describe(&mut self, key: &str, value: &Value) {
        let number = |value: &Value| u32::try_from(whole(&value.to_string())?).ok();
        match key {
            "baseTimeNanoseconds" => self.base_time = whole(&value.to_string()).unwrap_or(0),
            "distributedInfo" => self.rank = number(&value["rank"]),
            "host_name" => self.host = cut(value.as_str().unwrap_or_default(), 256).into(),
            "deviceProperties" => {
                let named = |it: &Value| Some((number(&it["id"])?, it["name"].as_str()?.into()));
                self.device_names = value
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(named)
                    .collect();
            }
            _ => {}
        }
    }
}

fn describe_work(work: &mut Activity, arguments: &Arguments<'_>) {
    let number = |number: Option<Number<'_>>| number.and_then(Number::whole).unwrap_or(0);
    work.bytes = number(arguments.bytes.or(arguments.shared_memory));
    work.graph = number(arguments.graph) as u32;
    work.registers = number(arguments.registers) as u16;
    work.grid = arguments
        .grid
        .unwrap_or_default()
        .map(number)
        .map(|it| it as u32);
    work.block = arguments
        .block
        .unwrap_or_default()
        .map(number)
        .map(|it| it as u16);
}

/// From such as `Memcpy HtoD (Pageable -> Device)`.
fn our_copy_name(name: &str) -> String {
    let direction = match name.split(' ').nth(1).unwrap_or_default() {
        "HtoD" => Direction::HostToDevice,
        "DtoH" => Direction::DeviceToHost,
        "DtoD" => Direction::DeviceToDevice,
        "HtoH" => Direction::HostToHost,
        "PtoP" => Direction::PeerToPeer,
        "HtoA" => Direction::HostToArray,
        "AtoH" => Direction::ArrayToHost,
        "AtoA" => Direction::ArrayToArray,
        "AtoD" => Direction::ArrayToDevice,
        "DtoA" => Direction::DeviceToArray,
        _ => Direction::Unknown,
    };
    copy_name(direction, name.contains("Pageable"))
}
