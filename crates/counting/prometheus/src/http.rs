//! As much HTTP as a scrape needs, with limits on what a client can hold.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

const MOST_CLIENTS: usize = 64;
const LONGEST_REQUEST: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PLAIN: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Each scrape is a place to send the page to.
pub(crate) fn scrapes(listener: TcpListener) -> io::Result<Receiver<Sender<String>>> {
    let (scrapes, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let mut clients = VecDeque::<Weak<TcpStream>>::new();
        for client in listener.incoming() {
            // Out of descriptors, it would fail again at once.
            let Ok(client) = client.map(Arc::new).inspect_err(|_| thread::sleep(PATIENCE / 50)) else { continue };
            clients.retain(|client| client.strong_count() > 0);
            // A scrape is over in moments, so the oldest connection is the one most likely to be idle.
            if clients.len() >= MOST_CLIENTS {
                clients.pop_front().and_then(|oldest| oldest.upgrade()?.shutdown(Shutdown::Both).ok());
            }
            clients.push_back(Arc::downgrade(&client));
            let scrapes = scrapes.clone();
            // Without a thread, the client is hung up on.
            let _ = thread::Builder::new().spawn(move || answer(&client, &scrapes));
        }
    })?;
    Ok(receiver)
}

fn answer(mut client: &TcpStream, scrapes: &Sender<Sender<String>>) -> io::Result<()> {
    let request = read_request(client)?;
    let takes_open_metrics = request.as_ref().is_some_and(|(.., takes)| *takes);
    let route = request.as_ref().map(|(method, target, _)| (&**method, target.split('?').next().unwrap_or_default()));
    let (status, body) = match route {
        None => ("400 Bad Request", "That is not an HTTP request of up to 16 KB.\n".into()),
        Some(("GET" | "HEAD", "/metrics")) => {
            let (reply, page) = mpsc::channel();
            scrapes.send(reply).map_err(io::Error::other)?;
            let page = page.recv().map_err(io::Error::other)?;
            ("200 OK", if takes_open_metrics { page } else { crate::page::in_older_format(&page) })
        }
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "The counters are at /metrics.\n".into()),
        Some(_) => ("405 Method Not Allowed", "Use GET.\n".into()),
    };
    let kind = if status == "200 OK" && takes_open_metrics { OPEN_METRICS } else { PLAIN };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nX-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.set_write_timeout(Some(PATIENCE))?;
    client.write_all((head + if matches!(route, Some(("HEAD", _))) { "" } else { &body }).as_bytes())
}

/// The method, the target, and whether it takes OpenMetrics. None if it is malformed.
fn read_request(mut client: &TcpStream) -> io::Result<Option<(String, String, bool)>> {
    let (deadline, mut buffer, mut length) = (Instant::now() + PATIENCE, vec![0; LONGEST_REQUEST], 0);
    loop {
        // No time left is an error too.
        client.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let more = client.read(&mut buffer[length..])?;
        length += more;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..length]) {
            Ok(httparse::Status::Complete(_)) => {
                let accepted = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("accept"));
                let accepted =
                    Vec::from_iter(accepted.map(|header| String::from_utf8_lossy(header.value).to_lowercase()));
                let takes_open_metrics = prefers_open_metrics(&accepted.join(","));
                return Ok(request
                    .method
                    .zip(request.path)
                    .map(|(method, path)| (method.into(), path.into(), takes_open_metrics)));
            }
            Ok(httparse::Status::Partial) if more > 0 && length < LONGEST_REQUEST => {}
            _ => return Ok(None),
        }
    }
}

/// A client gets it only by asking for it, with no less weight than for plain text.
fn prefers_open_metrics(accept: &str) -> bool {
    let weight_of = |wanted: &str| {
        let ranges =
            accept.split(',').filter(|range| range.split(';').next().is_some_and(|kind| kind.trim() == wanted));
        let weights =
            ranges.map(|range| range.split(';').find_map(|part| part.trim().strip_prefix("q=")?.parse().ok()));
        weights.map(|weight| weight.unwrap_or(1.0)).reduce(f64::max)
    };
    let plain = ["text/plain", "text/*", "*/*"].into_iter().find_map(weight_of).unwrap_or(0.0);
    weight_of("application/openmetrics-text").is_some_and(|weight| weight > 0.0 && weight >= plain)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_weights_decide(ours in 0..4u8, plain in 0..4u8, gap in " ?", other in r"text/plain|\*/\*") {
            let accept = format!("application/openmetrics-text;{gap}version=1.0.0;{gap}q=0.{ours},{gap}{other};q=0.{plain}");
            prop_assert_eq!(prefers_open_metrics(&accept), ours > 0 && ours >= plain);
        }
    }
}
