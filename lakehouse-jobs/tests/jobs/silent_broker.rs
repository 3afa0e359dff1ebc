//! A broker that stops answering at some step is reported by that step, and the forecast still goes out.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use gatecast_jobs::check::check;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::{Runner, Trigger};
use tokio_util::sync::CancellationToken;

use crate::support::*;

const CONNECT: u8 = 1;
const PUBLISH: u8 = 3;
const SUBSCRIBE: u8 = 8;

/// A server that acknowledges only these kinds of packet, and delivers nothing.
fn answering_only(kinds: &'static [u8]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || serve(stream, kinds));
        }
    });
    address
}

fn serve(mut stream: TcpStream, kinds: &[u8]) -> io::Result<u64> {
    if kinds.is_empty() {
        return io::copy(&mut stream, &mut io::sink());
    }
    loop {
        // These packets are all short enough for their length to take one byte.
        let mut header = [0; 2];
        stream.read_exact(&mut header)?;
        let mut body = vec![0; header[1].into()];
        stream.read_exact(&mut body)?;
        match header[0] >> 4 {
            kind if !kinds.contains(&kind) => {}
            CONNECT => stream.write_all(&[0x20, 3, 0, 0, 0])?,
            SUBSCRIBE => stream.write_all(&[0x90, 4, body[0], body[1], 0, 0])?,
            _ => {
                let after_topic = 2 + usize::from(body[1]);
                stream.write_all(&[0x40, 2, body[after_topic], body[after_topic + 1]])?;
            }
        }
    }
}

/// Both `run` and `check` give `cause`, and mention the ACL only if it does.
fn assert_blamed(broker: &str, cause: &str) {
    let farm = Farm::with(&format!("{CONFIG}\n[broker]\n{broker}"));
    let mut messages = Vec::new();
    std::thread::scope(|scope| {
        let checked = scope.spawn(|| check(&farm.folder.path().join("gatecast.toml")));
        let runner = Runner {
            config: &farm.config,
            lake: &farm.lake,
            clock: Clock::replaying(at(0)),
            trigger: Trigger::AvailableNow,
            skip_change_commits: false,
            stop: CancellationToken::new(),
        };
        let followed = runner.follow(|report| {
            let report = report.unwrap();
            assert_eq!(report.issued_at, Some(at(0)));
            messages.extend(report.problems);
        });
        followed.unwrap();
        let findings = checked.join().unwrap().into_iter();
        messages.extend(findings.filter(|finding| finding.subject == "broker").map(|finding| finding.detail));
    });
    assert_eq!(messages.len(), 2, "{messages:?}");
    for message in messages {
        assert!(message.contains(cause) && message.contains("ACL") == cause.contains("ACL"), "{message}");
    }
}

fn plain(kinds: &'static [u8]) -> String {
    format!("url = 'mqtt://{}'", answering_only(kinds))
}

#[test]
fn a_login_that_gets_no_answer() {
    assert_blamed(&plain(&[]), "no CONNACK");
}

#[test]
fn a_tls_handshake_that_hangs() {
    let authority = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jobs/support/authority.pem");
    let broker = format!("url = 'mqtts://{}'\nca_file = '{authority}'", answering_only(&[]));
    assert_blamed(&broker, "did not finish the TLS handshake");
}

#[test]
fn silence_after_the_login() {
    assert_blamed(&plain(&[CONNECT]), "did not answer the subscription");
}

#[test]
fn silence_after_the_subscription() {
    assert_blamed(&plain(&[CONNECT, SUBSCRIBE]), "stopped acknowledging messages");
}

#[test]
fn a_marker_that_is_acknowledged_and_never_delivered() {
    assert_blamed(&plain(&[CONNECT, SUBSCRIBE, PUBLISH]), "its ACL does not let this client read");
}
