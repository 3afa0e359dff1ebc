//! Polling one unit.
//!
//! An RTU reply has no transaction id, only its sender and length, so a late one can be mistaken for the answer to the
//! next request. After a timeout, the unit is therefore resynchronised: it is sent a request whose reply has a length
//! that no other has. A unit answers in order, so once that reply arrives, no older one can follow.

use std::time::{Duration, Instant};

use gatecast_wire::Quality;
use tokio_modbus::ExceptionCode;

use super::Device;
use super::bus::{Bus, Fault};
use super::plan::{self, Block};
use super::value::Register;
use crate::recorder::Feed;
use crate::retry::Backoff;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(60);
/// A few devices never answer the resynchronising request. It is skipped after this many timeouts, by when any late
/// reply has long since arrived.
const RESYNCHRONISATION_ATTEMPTS: u8 = 3;

pub(super) struct Unit {
    pub due: Instant,
    device: Device,
    feed: Feed,
    /// SunSpec's registers, once found, and then the configured ones.
    registers: Vec<Register>,
    blocks: Vec<Block>,
    needs_planning: bool,
    backoff: Backoff,
    resynchronisations_left: u8,
}

impl Unit {
    pub fn new(device: Device, feed: Feed) -> Self {
        Self {
            due: Instant::now(),
            backoff: Backoff::new(device.poll, LONGEST_BACKOFF),
            device,
            feed,
            registers: Vec::new(),
            blocks: Vec::new(),
            needs_planning: true,
            resynchronisations_left: 0,
        }
    }

    /// Polls once, and schedules the next poll. An error means that the whole link failed, not just this unit.
    pub async fn poll(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        let result = match self.attempt(bus).await {
            // Another unit's late reply, or a connection that broke, may be no fault of this unit's.
            Err(Fault::Mismatch(_) | Fault::Broken(_)) => self.attempt(bus).await,
            result => result,
        };
        match result {
            Ok(()) => {
                self.backoff.reset();
                self.due = (self.due + self.device.poll).max(Instant::now());
            }
            Err(fault @ Fault::Unreachable(..)) => return Err(fault),
            Err(fault) => {
                self.lose(&fault);
                self.due = Instant::now() + self.backoff.next_wait();
            }
        }
        Ok(())
    }

    pub fn lose(&mut self, fault: &Fault) {
        self.feed.lost(fault);
        // The device may return with other firmware and another SunSpec layout, so it is discovered again.
        self.needs_planning |= self.device.sunspec.is_some();
    }

    async fn attempt(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        self.resynchronise(bus).await?;
        let result = self.read_all(bus).await;
        if matches!(result, Err(Fault::Timeout(_) | Fault::Mismatch(_) | Fault::Broken(_)))
            && !bus.has_transaction_ids()
        {
            self.resynchronisations_left = RESYNCHRONISATION_ATTEMPTS;
        }
        result
    }

    async fn resynchronise(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        if self.resynchronisations_left == 0 {
            return Ok(());
        }
        let Some(request) = plan::distinct_request(&self.blocks) else { return Ok(()) };
        match bus.read(self.device.unit, request).await {
            Ok(_) => {}
            // An exception could itself be the late reply, so the line is drained once more.
            Err(Fault::Exception(_)) => bus.close(),
            Err(fault) => {
                self.resynchronisations_left -= u8::from(matches!(fault, Fault::Timeout(_)));
                return Err(fault);
            }
        }
        self.resynchronisations_left = 0;
        Ok(())
    }

    async fn make_plan(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        let found = match self.device.sunspec {
            Some(sunspec) => sunspec.discover(bus, self.device.unit).await?,
            None => Vec::new(),
        };
        self.registers = [&found[..], &self.device.registers].concat();
        self.blocks = plan::plan(&self.registers, self.device.merging);
        self.needs_planning = false;
        Ok(())
    }

    /// Nothing is recorded unless every request gets its own answer.
    async fn read_all(&mut self, bus: &mut Bus) -> Result<(), Fault> {
        use ExceptionCode::*;
        if self.needs_planning {
            self.make_plan(bus).await?;
        }
        let all_were_refused = self.blocks.iter().all(|block| block.refused_at.is_some());
        let mut replies = Vec::with_capacity(self.blocks.len());
        while let Some(block) = self.blocks.get_mut(replies.len()) {
            if block.refused_at.is_some_and(|at| at.elapsed() < RETRY_REFUSED_AFTER) {
                replies.push(Err(IllegalDataAddress));
                continue;
            }
            block.refused_at = None;
            match bus.read(self.device.unit, block.request).await {
                Ok(words) => replies.push(Ok(words)),
                Err(Fault::Exception(code)) if is_refusal(code) => match block.split(&self.registers) {
                    Some(halves) => drop(self.blocks.splice(replies.len()..=replies.len(), halves)),
                    None => {
                        block.refused_at = Some(Instant::now());
                        replies.push(Err(code));
                    }
                },
                Err(Fault::Exception(code))
                    if !matches!(code, GatewayPathUnavailable | GatewayTargetDevice) =>
                {
                    replies.push(Err(code));
                }
                Err(fault) => return Err(fault),
            }
        }
        // If the device refused every request before and answers now, it was still starting up. The blocks that were
        // split then are planned again.
        self.needs_planning = all_were_refused && replies.iter().any(Result::is_ok);
        self.record(&replies);
        Ok(())
    }

    fn record(&self, replies: &[Result<Vec<u16>, ExceptionCode>]) {
        let mut update = self.feed.update();
        for (block, reply) in self.blocks.iter().zip(replies) {
            for &point in &block.points {
                let (register, first) = (&self.registers[point], block.request.first);
                match reply {
                    Ok(words) => {
                        update.set(point, register.decode(first, words), || register.describe(first, words))
                    }
                    Err(code) => {
                        let quality = if is_refusal(*code) { Quality::BadAddress } else { Quality::Bad };
                        update.set(point, Err(quality), || {
                            format!("{}: {}", register.location(), Fault::Exception(*code))
                        });
                    }
                }
            }
        }
        match replies.iter().find_map(|reply| reply.as_ref().err().filter(|code| !is_refusal(**code))) {
            Some(code) => update.warn(Fault::Exception(*code)),
            None => update.clear_warning(),
        }
        update.prove();
    }
}

/// Exception 2 is the standard way to refuse an address. Some devices use 3, and 1 refuses a whole table.
fn is_refusal(code: ExceptionCode) -> bool {
    matches!(
        code,
        ExceptionCode::IllegalFunction | ExceptionCode::IllegalDataAddress | ExceptionCode::IllegalDataValue
    )
}
