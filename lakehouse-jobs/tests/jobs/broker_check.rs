//! `check` names what a broker fails to do, and leaves nothing on it.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use gatecast_jobs::check::{Verdict, check};
use gatecast_wire::topics;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Quirk {
    KeepsNoSession,
    /// These two are AWS IoT Core's.
    StoredMessagesComeLate,
    RetainsNothingForWildcards,
}

/// A broker for one client, which publishes only markers.
#[derive(Default)]
struct Broker {
    quirks: Vec<Quirk>,
    /// The payloads that a stored session has not acknowledged, each at its packet id less one.
    session: Option<Vec<Option<Vec<u8>>>>,
    retained: Vec<u8>,
}

impl Broker {
    /// The packets are all short enough for their length to take one byte.
    fn serve(&mut self, mut stream: TcpStream) -> io::Result<()> {
        let mut late = Vec::new();
        loop {
            let mut header = [0; 2];
            stream.read_exact(&mut header)?;
            let mut body = vec![0; header[1].into()];
            stream.read_exact(&mut body)?;
            let reply = match header[0] >> 4 {
                1 => self.connect(body[7] & 2 != 0, &mut late),
                3 => [self.publish(&body, header[0] & 1 != 0), std::mem::take(&mut late)].concat(),
                4 => {
                    let sent = self.session.as_mut().and_then(|sent| sent.get_mut(usize::from(body[1]) - 1));
                    sent.into_iter().for_each(|payload| *payload = None);
                    Vec::new()
                }
                8 => self.subscribe(&body),
                _ => return Ok(()),
            };
            // The client may have gone, with packets yet to be read.
            stream.write_all(&reply).ok();
        }
    }

    fn connect(&mut self, is_clean: bool, late: &mut Vec<u8>) -> Vec<u8> {
        let lasts = !is_clean && !self.quirks.contains(&Quirk::KeepsNoSession);
        let kept = self.session.take().filter(|_| lasts);
        self.session = lasts.then(Vec::new);
        let connack = vec![0x20, 3, kept.is_some().into(), 0, 0];
        *late = kept.into_iter().flatten().flatten().flat_map(|payload| self.deliver(&payload)).collect();
        if self.quirks.contains(&Quirk::StoredMessagesComeLate) {
            connack
        } else {
            [connack, std::mem::take(late)].concat()
        }
    }

    fn subscribe(&mut self, body: &[u8]) -> Vec<u8> {
        let is_withheld =
            body[2..].contains(&b'+') && self.quirks.contains(&Quirk::RetainsNothingForWildcards);
        let retained = if is_withheld || self.retained.is_empty() {
            Vec::new()
        } else {
            self.deliver(&self.retained.clone())
        };
        [vec![0x90, 4, body[0], body[1], 0, 1], retained].concat()
    }

    fn publish(&mut self, body: &[u8], is_retained: bool) -> Vec<u8> {
        let (id, payload) = body[2 + topics::MARKER.len()..].split_at(3);
        if is_retained {
            self.retained = payload.to_vec();
        }
        [vec![0x40, 2, id[0], id[1]], self.deliver(payload)].concat()
    }

    fn deliver(&mut self, payload: &[u8]) -> Vec<u8> {
        self.session.iter_mut().for_each(|sent| sent.push(Some(payload.to_vec())));
        let id = self.session.as_ref().map_or(1, Vec::len) as u8;
        let body =
            [&[0, topics::MARKER.len() as u8], topics::MARKER.as_bytes(), &[0, id, 0], payload].concat();
        [vec![0x32, body.len() as u8], body].concat()
    }
}

fn problems(quirks: &[Quirk]) -> Vec<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let farm = Farm::with(&format!("{CONFIG}\n[broker]\nurl = 'mqtt://{}'", listener.local_addr().unwrap()));
    let broker = Arc::new(Mutex::new(Broker { quirks: quirks.to_vec(), ..Broker::default() }));
    let serving = Arc::clone(&broker);
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(serving.lock().unwrap().serve(stream)));
    });
    let findings = check(&farm.folder.path().join("gatecast.toml"));
    let broker = broker.lock().unwrap();
    assert!(broker.session.is_none() && broker.retained.is_empty(), "{findings:?}");
    findings
        .into_iter()
        .filter(|finding| finding.verdict == Verdict::Problem)
        .map(|finding| finding.detail)
        .collect()
}

#[test]
fn a_broker_that_does_all_that_runs_need_passes() {
    assert_eq!(problems(&[]), [""; 0]);
}

#[test]
fn a_broker_like_aws_iot_core_fails_on_both_counts() {
    let found = problems(&[Quirk::StoredMessagesComeLate, Quirk::RetainsNothingForWildcards]);
    assert_eq!(found.len(), 2, "{found:?}");
    assert_has(&found[0], &["overtake"]);
    assert_has(&found[1], &["no retained message", "wildcard"]);
}

#[test]
fn a_broker_that_keeps_no_session_is_named() {
    let found = problems(&[Quirk::KeepsNoSession]);
    assert_eq!(found.len(), 1, "{found:?}");
    assert_has(&found[0], &["did not keep a session"]);
}
