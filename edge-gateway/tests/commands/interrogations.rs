//! An IEC 104 station that misbehaves as no library's does.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::site::{HEAD, Site};
use crate::status::Running;

#[derive(Clone, Copy)]
enum Answer {
    /// These objects, each with its address as its value.
    Objects(&'static [u8]),
    Refusal,
    Nothing,
}

fn serve(mut stream: TcpStream, answer: &Mutex<Answer>) -> io::Result<()> {
    let (mut sent, mut received) = (0_u16, 0_u16);
    let interrogation = |cause| vec![100, 1, cause, 0, 1, 0, 0, 0, 0, 20];
    loop {
        let mut head = [0; 2];
        stream.read_exact(&mut head)?;
        let mut frame = vec![0; head[1].into()];
        stream.read_exact(&mut frame)?;
        match frame[0] {
            0x07 => stream.write_all(&[0x68, 4, 0x0B, 0, 0, 0])?,
            0x43 => stream.write_all(&[0x68, 4, 0x83, 0, 0, 0])?,
            control if control & 1 == 0 => {
                received += 2;
                let value = |&address: &u8| vec![11, 1, 20, 0, 1, 0, address, 0, 0, address, 0, 0];
                let asdus = match *answer.lock() {
                    Answer::Objects(addresses) => [
                        vec![interrogation(7)],
                        addresses.iter().map(value).collect(),
                        vec![interrogation(10)],
                    ]
                    .concat(),
                    Answer::Refusal => vec![interrogation(0x47)],
                    Answer::Nothing => Vec::new(),
                };
                for asdu in asdus {
                    let head = [[0x68, 4 + asdu.len() as u8], sent.to_le_bytes(), received.to_le_bytes()];
                    stream.write_all(&[head.concat(), asdu].concat())?;
                    sent += 2;
                }
            }
            _ => {}
        }
    }
}

/// Assets 1 and 3, whose objects are 10 and 30.
fn site(first_answer: Answer) -> (Site, Arc<Mutex<Answer>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::with_config(&format!(
        "{HEAD}[[iec104]]\nurl = \"tcp://{}\"\ninterrogation_seconds = 1\ntimeout_seconds = 3\n[[iec104.device]]\n\
         common_address = 1\nasset = \"t{{n}}\"\nnumbers = \"1, 3\"\naddress_step = 10\n\
         points = [{{ signal = \"power_kw\", address = 10 }}]",
        listener.local_addr().unwrap()
    ));
    let answer = Arc::new(Mutex::new(first_answer));
    let shared = answer.clone();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(stream, &shared))));
    (site, answer)
}

/// Gives each answer in turn, until the device's line in `status` ends as expected.
fn follow(steps: &[(Answer, &str, &str)]) {
    let (site, answer) = site(steps[0].0);
    let _running = Running(site.command(&["run"]).stderr(Stdio::null()).spawn().unwrap());
    for &(next, good_points, problem) in steps {
        *answer.lock() = next;
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let text = String::from_utf8(site.command(&["status"]).output().unwrap().stdout).unwrap();
            if text.rsplit_once(good_points).is_some_and(|(_, rest)| rest.trim() == problem) {
                break;
            }
            assert!(Instant::now() < deadline, "no {good_points} {problem} in:\n{text}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

const HEALTHY: (Answer, &str, &str) = (Answer::Objects(&[10, 30]), "2 of 2", "");

#[test]
fn a_refusal_ends_a_station_s_values_and_an_answer_ends_the_problem() {
    follow(&[
        (Answer::Refusal, "0 of 2", "station 1 refused the interrogation: check common_address"),
        HEALTHY,
        (Answer::Refusal, "0 of 2", "station 1 has started to refuse interrogations"),
        HEALTHY,
    ]);
}

#[test]
fn a_station_that_falls_silent_behind_a_live_link_loses_its_values() {
    follow(&[HEALTHY, (Answer::Nothing, "0 of 2", "station 1 does not answer interrogations"), HEALTHY]);
}

#[test]
fn an_object_that_drops_out_of_the_interrogation_loses_its_value() {
    let problem = "the device has nothing to read at the address of t3 power_kw";
    follow(&[HEALTHY, (Answer::Objects(&[10]), "1 of 2", problem)]);
}
