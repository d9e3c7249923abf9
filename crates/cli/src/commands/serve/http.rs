//! The server. Each request has a bound on its size and its time, and so has their number.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::{self, JoinHandle};
use tokio::time::{sleep, timeout};

/// One more closes the oldest, so that idle clients cannot keep Prometheus out.
const MOST_CONNECTIONS: usize = 256;

/// For a request to arrive whole, the wait for it included.
const REQUEST_TIME: Duration = Duration::from_secs(20);

/// After this a connection is closed once its answer is out, or `REQUEST_TIME` later. So a client
/// that does not read cannot stay for ever.
const CONNECTION_TIME: Duration = Duration::from_secs(120);

/// Of a request's line and headers. A body is never read.
const REQUEST_BYTES: usize = 16 << 10;

/// For the scrapes that are under way at the end.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn serve(
    listener: std::net::TcpListener,
    page: impl Fn() -> Bytes + Clone + Send + 'static,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, mut stop) = (TcpListener::from_std(listener)?, pin!(stop));
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        connections.retain(|connection| !connection.is_finished());
        // An error is most often a lack of file descriptors.
        if accepted.is_err() || connections.len() >= MOST_CONNECTIONS {
            match connections.pop_front() {
                Some(oldest) => {
                    oldest.abort();
                    let _ = oldest.await;
                }
                None => sleep(Duration::from_millis(100)).await,
            }
        }
        let Ok((stream, _)) = accepted else { continue };
        let page = page.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(&request, &page)))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(REQUEST_TIME)
            .half_close(true)
            .max_buf_size(REQUEST_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        connections.push_back(task::spawn(async {
            let mut connection = pin!(connection);
            if timeout(CONNECTION_TIME, &mut connection).await.is_err() {
                connection.as_mut().graceful_shutdown();
                let _ = timeout(REQUEST_TIME, connection).await;
            }
        }));
    }
    drop(listener);
    let ends = async {
        for connection in connections {
            let _ = connection.await;
        }
    };
    let _ = timeout(SHUTDOWN_TIMEOUT, ends).await;
    Ok(())
}

fn answer(request: &Request<Incoming>, page: &impl Fn() -> Bytes) -> Response<Full<Bytes>> {
    let (text, hint) = (
        "text/plain; charset=utf-8",
        "nvkit's metrics are at /metrics\n",
    );
    let (status, kind, body) = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => (
            StatusCode::METHOD_NOT_ALLOWED,
            text,
            "only GET and HEAD are served\n".into(),
        ),
        "/metrics" => (
            StatusCode::OK,
            "text/plain; version=0.0.4; charset=utf-8",
            page(),
        ),
        "/" => (StatusCode::OK, text, hint.into()),
        _ => (StatusCode::NOT_FOUND, text, hint.into()),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    if status == StatusCode::METHOD_NOT_ALLOWED {
        headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    }
    response
}
