//! The IEC 60870-5-104 link layer, for a master that only listens.
//!
//! The library's client can send commands, and does not say when the station last answered. This one can send four
//! things: STARTDT, test frames, acknowledgements and the general interrogation.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{timeout, timeout_at};

const START: u8 = 0x68;
const STARTDT_ACT: u8 = 0x07;
const STARTDT_CON: u8 = 0x0B;
const TESTFR_ACT: u8 = 0x43;
const TESTFR_CON: u8 = 0x83;
const SUPERVISORY: u8 = 0x01;
/// C_IC_NA_1, one object, cause "activation", no originator.
const INTERROGATION_HEADER: [u8; 4] = [100, 1, 6, 0];
/// Object address 0, qualifier "station".
const INTERROGATION_OBJECT: [u8; 4] = [0, 0, 0, 20];
/// Sequence numbers have 15 bits, and are kept shifted left by one, as on the wire.
const SEQUENCE_STEP: u16 = 2;
/// The standard's k: the most I-frames that may await an acknowledgement.
const MAX_UNACKNOWLEDGED: u16 = 12;
/// The standard's t3: the idle time before a test frame. It is short, because each answer confirms that unchanged
/// values are still current.
pub(super) const TEST_AFTER: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub(super) enum LinkError {
    #[error("cannot connect to {0}: {1}")]
    Unreachable(String, io::Error),
    #[error("the station stopped answering")]
    Silent,
    #[error("the station closed the connection; it may accept only listed masters, or one at a time")]
    Closed,
    #[error("the station sent something that is not IEC 104")]
    Malformed,
    #[error("a frame from the station is missing")]
    OutOfSequence,
    #[error("the connection broke: {0}")]
    Broken(#[from] io::Error),
}

pub(super) struct Connection {
    stream: TcpStream,
    /// The standard's t1: how long to wait for an answer.
    timeout: Duration,
    incoming: Vec<u8>,
    sent: u16,
    sent_acknowledged: u16,
    received: u16,
    received_acknowledged: u16,
    started: bool,
    /// When the STARTDT or test frame that awaits its answer was sent.
    asked_at: Option<Instant>,
    heard_at: Instant,
    interrogations: VecDeque<u16>,
}

impl Connection {
    pub async fn open(address: &str, answer_timeout: Duration) -> Result<Self, LinkError> {
        let stream = timeout(answer_timeout, TcpStream::connect(address)).await;
        let stream = stream.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        let stream = stream.map_err(|error| LinkError::Unreachable(address.to_owned(), error))?;
        stream.set_nodelay(true)?;
        let mut connection = Self {
            stream,
            timeout: answer_timeout,
            incoming: Vec::new(),
            sent: 0,
            sent_acknowledged: 0,
            received: 0,
            received_acknowledged: 0,
            started: false,
            asked_at: Some(Instant::now()),
            heard_at: Instant::now(),
            interrogations: VecDeque::new(),
        };
        connection.send([STARTDT_ACT, 0, 0, 0], &[]).await?;
        Ok(connection)
    }

    /// Queues a general interrogation of one station.
    pub fn interrogate(&mut self, common_address: u16) {
        if !self.interrogations.contains(&common_address) {
            self.interrogations.push_back(common_address);
        }
    }

    /// Waits for the next frame, and gives its ASDU if it has one. Any frame proves the link.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, LinkError> {
        self.send_interrogations().await?;
        let frame = self.next_frame().await?;
        self.heard_at = Instant::now();
        let Some((&[c0, c1, c2, c3], asdu)) = frame.split_first_chunk() else {
            return Err(LinkError::Malformed);
        };
        match c0 {
            _ if c0 & 1 == 0 => {
                if u16::from_le_bytes([c0, c1]) != self.received {
                    return Err(LinkError::OutOfSequence);
                }
                self.received = self.received.wrapping_add(SEQUENCE_STEP);
                self.sent_acknowledged = u16::from_le_bytes([c2, c3]);
                return Ok(Some(asdu.to_vec()));
            }
            SUPERVISORY => self.sent_acknowledged = u16::from_le_bytes([c2, c3]),
            TESTFR_ACT => self.send([TESTFR_CON, 0, 0, 0], &[]).await?,
            TESTFR_CON => self.asked_at = None,
            STARTDT_CON => (self.started, self.asked_at) = (true, None),
            _ => {}
        }
        Ok(None)
    }

    pub fn is_started(&self) -> bool {
        self.started
    }

    /// A frame without its start and length bytes.
    async fn next_frame(&mut self) -> Result<Vec<u8>, LinkError> {
        loop {
            match self.incoming[..] {
                [START, length, ref rest @ ..] if rest.len() >= length.into() => {
                    return Ok(self.incoming.drain(..2 + usize::from(length)).skip(2).collect());
                }
                [] | [START, ..] => {}
                _ => return Err(LinkError::Malformed),
            }
            // Received frames are acknowledged before every wait, which works whatever window size the station uses.
            if self.received != self.received_acknowledged {
                let [low, high] = self.received.to_le_bytes();
                self.received_acknowledged = self.received;
                self.send([SUPERVISORY, 0, low, high], &[]).await?;
            }
            let deadline =
                self.asked_at.map_or(self.heard_at + TEST_AFTER, |asked_at| asked_at + self.timeout);
            self.incoming.reserve(1024);
            match timeout_at(deadline.into(), self.stream.read_buf(&mut self.incoming)).await {
                Ok(Ok(0)) => return Err(LinkError::Closed),
                Ok(Ok(_)) => {}
                Ok(Err(error)) => return Err(error.into()),
                Err(_) if self.asked_at.is_some() => return Err(LinkError::Silent),
                Err(_) => {
                    self.asked_at = Some(Instant::now());
                    self.send([TESTFR_ACT, 0, 0, 0], &[]).await?;
                }
            }
        }
    }

    async fn send_interrogations(&mut self) -> Result<(), LinkError> {
        while self.started
            && self.sent.wrapping_sub(self.sent_acknowledged) / SEQUENCE_STEP < MAX_UNACKNOWLEDGED
        {
            let Some(common_address) = self.interrogations.pop_front() else { break };
            let ([s0, s1], [r0, r1]) = (self.sent.to_le_bytes(), self.received.to_le_bytes());
            (self.sent, self.received_acknowledged) = (self.sent.wrapping_add(SEQUENCE_STEP), self.received);
            let asdu =
                [&INTERROGATION_HEADER[..], &common_address.to_le_bytes(), &INTERROGATION_OBJECT].concat();
            self.send([s0, s1, r0, r1], &asdu).await?;
        }
        Ok(())
    }

    async fn send(&mut self, control: [u8; 4], asdu: &[u8]) -> Result<(), LinkError> {
        let frame = [&[START, (control.len() + asdu.len()) as u8], &control[..], asdu].concat();
        Ok(timeout(self.timeout, self.stream.write_all(&frame)).await.map_err(|_| LinkError::Silent)??)
    }
}
