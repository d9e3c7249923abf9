//! An async inference server that reports the GPU time of each request.
//!
//! `cargo run --example server` sends 16 requests to itself, all at once. With an address, such as
//! `127.0.0.1:7000`, it serves there until Ctrl-C.
//!
//! A request is a line with a number of layers and the microseconds that each takes, such as
//! `12 500`. The server sends a line with the answer, and then one with the request's GPU time.

mod cuda;
mod serve;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::process::ExitCode;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use self::serve::{Result, serve};

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = run(std::env::args().nth(1)).await;
    outcome.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run(address: Option<String>) -> Result {
    let (cupti, model) = (cupti::Cupti::load()?, cuda::Model::load()?);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:0")).await?;
    let own = listener.local_addr()?;
    println!("listening on {own}");
    let until = async {
        if address.is_some() {
            return Ok(tokio::signal::ctrl_c().await?);
        }
        let requests = (1..=16).map(|number| ask(own, format!("{} 500\n", 4 * number)));
        for reply in JoinSet::from_iter(requests).join_all().await {
            print!("{}", reply?);
        }
        Ok(())
    };
    let totals = serve(&cupti, model, listener, until).await?;
    println!(
        "{} ns of GPU time in all, of which {} ns in no request",
        totals.all.as_nanos(),
        totals.unowned.as_nanos()
    );
    Ok(())
}

async fn ask(server: SocketAddr, request: String) -> Result<String> {
    let (mut connection, mut reply) = (TcpStream::connect(server).await?, String::new());
    connection.write_all(request.as_bytes()).await?;
    connection.read_to_string(&mut reply).await?;
    Ok(reply)
}
