//! Which rank the others wait for.
//!
//! Ranks leave a collective together, so the one that comes last spends the least time in it. What
//! the others spend beyond that is waiting. This needs no common clock.

use std::collections::BTreeMap;

use crate::analysis::timeline::KernelName;
use crate::summary::ledger::{Class, Ledger};
use crate::summary::{Gpu, GpuState, Rank, Straggler, Total, Trace, add};
use crate::text::{percent, short_kernel_names, time};

/// A rank is a straggler if most others wait for it for this share of their time.
const LEAST_WAIT: f64 = 0.02;

#[derive(Default)]
struct Member {
    rank: Rank,
    ledger: Ledger,
    steps: u64,
    kernels: Vec<Total>,
    is_throttled: bool,
}

impl Member {
    fn exposed(&self) -> f64 {
        self.ledger.share(self.ledger[Class::Communication])
    }
}

pub(super) fn is_of(rank: &Rank, (trace, gpu): &(&Trace, &Gpu)) -> bool {
    (rank.rank, &rank.host, rank.gpu) == (gpu.ranks.first().copied(), &trace.host, gpu.index)
}

pub(super) fn compare(gpus: &[(&Trace, &Gpu)]) -> (Vec<Rank>, Option<Straggler>) {
    let mut members = members(gpus);
    let mut order = Vec::from_iter(0..members.len());
    order.sort_by(|&a, &b| members[a].exposed().total_cmp(&members[b].exposed()));
    let [index, ref others @ ..] = order[..] else {
        return Default::default();
    };
    let Some(&typical) = others.get(others.len() / 2) else {
        return Default::default();
    };
    let least = members[index].exposed();
    let straggler = (members[typical].exposed() - least >= LEAST_WAIT).then(|| {
        let (mut waited, mut duration, mut steps) = (0, 0, 0);
        for &other in others {
            let it = &mut members[other];
            it.rank.wait_ns = ((it.exposed() - least) * it.rank.duration_ns as f64) as u64;
            add(&mut waited, it.rank.wait_ns);
            add(&mut duration, it.rank.duration_ns);
            add(&mut steps, it.steps);
        }
        let wait = match waited.checked_div(steps) {
            Some(wait) => format!("{} a step", time(wait)),
            None => time(waited / others.len() as u64),
        };
        let slow = &members[index];
        let text = format!(
            "The others wait {wait} in collectives for {}. {}",
            slow.rank.title(),
            difference(slow, &members[typical])
        );
        Straggler {
            index,
            rank: slow.rank.rank,
            share: waited as f64 / duration.max(1) as f64,
            text,
        }
    });
    (members.into_iter().map(|it| it.rank).collect(), straggler)
}

/// Those that communicate. The windows of one rank are added up.
fn members(gpus: &[(&Trace, &Gpu)]) -> Vec<Member> {
    let mut members = BTreeMap::<_, Member>::new();
    // Files with no ranks may be of different jobs.
    let is_one_file = gpus.iter().all(|it| it.0.file == gpus[0].0.file);
    for (trace, gpu) in gpus
        .iter()
        .filter(|it| is_one_file || !it.1.ranks.is_empty())
    {
        let is_collective = |it: &Total| KernelName::is_collective(&it.name);
        if !gpu.steady.kernels.iter().any(is_collective) {
            continue;
        }
        let rank = gpu.ranks.first().copied();
        let member = members.entry((rank, &trace.host, gpu.index)).or_default();
        member.ledger += &gpu.steady.ledger;
        add(&mut member.steps, gpu.steady.steps);
        member.kernels.extend(
            gpu.steady
                .kernels
                .iter()
                .filter(|it| !is_collective(it))
                .cloned(),
        );
        member.is_throttled |= gpu.steady.throttling.time > gpu.steady.duration_ns / 2;
        member.rank = Rank {
            rank,
            host: trace.host.clone(),
            gpu: gpu.index,
            duration_ns: member.ledger.duration(),
            parts: member.ledger.parts(),
            wait_ns: 0,
        };
    }
    members.into_values().collect()
}

/// What `slow` spends more of its time on than `typical` does.
fn difference(slow: &Member, typical: &Member) -> String {
    let parts = |it: &Member| {
        let states = it.rank.parts.states();
        BTreeMap::from_iter(states.map(|(state, time)| (state, it.ledger.share(time))))
    };
    let Some((state, own, theirs)) = largest_excess(parts(slow), parts(typical)) else {
        return String::new();
    };
    let shares = format!(
        "{} of its time, against {} of theirs",
        percent(own, 1.0),
        percent(theirs, 1.0)
    );
    if let GpuState::Idle(cause) = state {
        return format!("Its GPU is idle through {cause} for {shares}. Look at that rank's host.");
    }
    if state != GpuState::Compute {
        return format!("It has {state} for {shares}. Look at what that rank transfers.");
    }
    let kernels = |it: &Member| {
        let totals = Total::merge(it.kernels.clone()).into_iter();
        BTreeMap::from_iter(totals.map(|total| (total.name, it.ledger.share(total.time_ns))))
    };
    let kernel = largest_excess(kernels(slow), kernels(typical))
        .map(|(name, ..)| format!(", most of all in {}", short_kernel_names([&*name])[0]));
    let advice = match slow.is_throttled && !typical.is_throttled {
        true => "Its clocks are held down, and theirs are not.",
        false => "Check that it has no more work than they do, and that its GPU is as fast.",
    };
    format!(
        "It computes for {shares}{}. {advice}",
        kernel.unwrap_or_default()
    )
}

fn largest_excess<K: Ord>(
    own: BTreeMap<K, f64>,
    theirs: BTreeMap<K, f64>,
) -> Option<(K, f64, f64)> {
    let pair = |(name, own)| {
        let theirs = theirs.get(&name).copied().unwrap_or(0.0);
        (name, own, theirs)
    };
    own.into_iter()
        .map(pair)
        .max_by(|a, b| f64::total_cmp(&(a.1 - a.2), &(b.1 - b.2)))
}
