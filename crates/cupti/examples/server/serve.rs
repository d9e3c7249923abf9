//! The server. All that it knows of CUPTI is in `serve` and `respond`.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cupti::Cupti;
use cupti::activity::Scope;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{self, JoinSet};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The CUDA work of a request. The tests have the simulator do it.
pub(crate) trait Model: Send + Sync + 'static {
    /// A request's stream and memory.
    type Job: Send;

    /// Copies the input to the GPU.
    fn begin(&self) -> Result<Self::Job>;
    /// Launches one kernel, which adds one to the input.
    fn layer(&self, job: &mut Self::Job, time: Duration) -> Result;
    /// Copies the answer back, and blocks until it is there.
    fn finish(&self, job: Self::Job) -> Result<u32>;
}

/// The GPU time of the whole trace.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) all: Duration,
    pub(crate) unowned: Duration,
}

pub(crate) async fn serve(
    cupti: &Cupti,
    model: impl Model,
    listener: TcpListener,
    until: impl Future<Output = Result>,
) -> Result<Totals> {
    // A server that wants only each request's figures can pass `|_, _| {}`.
    let totals = Arc::new(Mutex::new(Totals::default()));
    let sums = totals.clone();
    let session = cupti.trace_scopes(move |record, request| {
        if let (Some(span), Ok(mut sums)) = (record.span(), sums.lock()) {
            sums.all += span.duration();
            if request.is_none() {
                sums.unowned += span.duration();
            }
        }
    })?;

    let (model, mut requests, mut until) = (Arc::new(model), JoinSet::new(), pin!(until));
    let mut number = 0;
    loop {
        number += 1;
        let (connection, _) = tokio::select! {
            accepted = listener.accept() => accepted?,
            ended = &mut until => break ended?,
        };
        let response = respond(model.clone(), connection, session.scope(number));
        requests.spawn(async move {
            if let Err(error) = response.await {
                eprintln!("request {number}: {error}");
            }
        });
        while requests.try_join_next().is_some() {}
    }
    requests.shutdown().await;
    session.stop()?;
    Ok(*totals.lock().map_err(|error| error.to_string())?)
}

async fn respond(model: Arc<impl Model>, mut connection: TcpStream, scope: Scope<u64>) -> Result {
    let mut request = String::new();
    BufReader::new((&mut connection).take(100))
        .read_line(&mut request)
        .await?;
    let Some((layers, time)) = parse(&request) else {
        let usage = "send a number of layers and the microseconds of each, from 0 to 65535\n";
        return Ok(connection.write_all(usage.as_bytes()).await?);
    };

    let answer = scope
        .run_async(infer(model, layers, time, scope.clone()))
        .await?;
    connection
        .write_all(format!("answer {answer}\n").as_bytes())
        .await?;

    let usage = scope.usage().await?;
    let mut report = format!("request {}: {} ns", scope.value(), usage.time().as_nanos());
    for (name, total) in &usage.kernels {
        report += &format!(", {} of {name}", total.count);
    }
    report += &format!(", {} copies\n", usage.copies.count);
    Ok(connection.write_all(report.as_bytes()).await?)
}

fn parse(request: &str) -> Option<(u16, Duration)> {
    let (layers, microseconds) = request.trim().split_once(' ')?;
    let microseconds: u16 = microseconds.trim().parse().ok()?;
    Some((
        layers.parse().ok()?,
        Duration::from_micros(microseconds.into()),
    ))
}

async fn infer(
    model: Arc<impl Model>,
    layers: u16,
    time: Duration,
    scope: Scope<u64>,
) -> Result<u32> {
    let mut job = model.begin()?;
    for _ in 0..layers {
        model.layer(&mut job, time)?;
        // Other requests run here, and this one may go on in another thread.
        task::yield_now().await;
    }
    // A spawned task is in no scope, so it takes this one along.
    task::spawn_blocking(move || scope.run(|| model.finish(job))).await?
}
