//! The server on the simulator.

use std::sync::Barrier;
use std::time::Duration;

use nvkit_sim::{CuptiSim, SimStream};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::ask;
use crate::serve::{Model, Result, Totals, serve};

const COPY: Duration = Duration::from_micros(2);

struct Simulated {
    sim: CuptiSim,
    /// No request ends until all are in flight.
    in_flight: Barrier,
}

impl Model for Simulated {
    type Job = (SimStream, u32);

    fn begin(&self) -> Result<Self::Job> {
        let stream = self.sim.stream();
        stream.copy_to_device(4, COPY);
        Ok((stream, 0))
    }

    fn layer(&self, (stream, value): &mut Self::Job, time: Duration) -> Result {
        stream.launch(c"_Z5layerPjy", time);
        *value += 1;
        Ok(())
    }

    fn finish(&self, (stream, value): Self::Job) -> Result<u32> {
        self.in_flight.wait();
        stream.copy_to_host(4, COPY);
        Ok(value)
    }
}

/// The replies to requests that are all sent at once, in their order.
async fn exchange(requests: Vec<String>, valid: usize) -> (Vec<String>, Totals) {
    let (sim, in_flight) = (CuptiSim::new().unwrap(), Barrier::new(valid));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, mut replies) = (listener.local_addr().unwrap(), Vec::new());
    let clients = async {
        let clients = requests.into_iter().enumerate();
        let clients =
            clients.map(|(place, it)| async move { (place, ask(address, it).await.unwrap()) });
        replies = JoinSet::from_iter(clients).join_all().await;
        Ok(())
    };
    let totals = serve(&sim.load(), Simulated { sim, in_flight }, listener, clients).await;
    replies.sort();
    (
        replies.into_iter().map(|it| it.1).collect(),
        totals.unwrap(),
    )
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn sixteen_requests_in_flight_each_get_their_own_time_and_all_add_up() {
    let sizes = (1..=16).map(|number| (3 * number, 100 + number));
    let requests = sizes
        .clone()
        .map(|(layers, time)| format!("{layers} {time}\n"));
    let (replies, totals) = exchange(requests.collect(), 16).await;
    let mut sum = Duration::ZERO;
    for ((layers, microseconds), reply) in sizes.zip(replies) {
        let time = Duration::from_micros(layers * microseconds) + 2 * COPY;
        let report = format!(
            ": {} ns, {layers} of layer(unsigned int*, unsigned long long), 2 copies\n",
            time.as_nanos()
        );
        let is_right = reply.starts_with(&format!("answer {layers}\n")) && reply.ends_with(&report);
        assert!(is_right, "{reply}");
        sum += time;
    }
    assert_eq!((totals.all, totals.unowned), (sum, Duration::ZERO));
}

#[tokio::test]
async fn a_bad_request_is_told_so_and_spoils_no_other() {
    let requests = ["many\n", "70000 1\n", " 1  5\r\n"].map(String::from);
    let (replies, totals) = exchange(requests.into(), 1).await;
    assert!(
        replies[..2]
            .iter()
            .all(|it| it.starts_with("send a number")),
        "{replies:?}"
    );
    assert!(replies[2].contains(": 9000 ns, 1 of layer"), "{replies:?}");
    assert_eq!(totals.all, Duration::from_micros(9));
}
