//! Refusing a reply that would overflow the stack, before the library decodes it.
//!
//! async-opcua 0.19 sets no limit on a `DiagnosticInfo` inside another, or on a `DataValue` and a `Variant` inside each
//! other. A level takes one or two bytes, and an overflow aborts the process. So each reply is first decoded on trial,
//! from a reader that fails once the stack has grown too far. Every level must read, so this bounds any recursion.
//!
//! The trial must see the same bytes as the library, which drops chunks for a request that it has not sent and sorts
//! the rest. So a reply must answer a request that was sent, in consecutive chunks.

use std::io::{self, Read};

use opcua::core::comms::message_chunk::{MessageChunk, MessageIsFinalType};
use opcua::core::comms::secure_channel::SecureChannel;
use opcua::core::{Message, ResponseMessage};
use opcua::types::{BinaryDecodable, Context, NodeId, StatusCode};

pub(super) const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// An eighth of the 2 MiB that a spawned thread has, since the library's own decoding and printing use other frames.
const MAX_STACK_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub(crate) enum BadReply {
    #[error("is nested too deeply")]
    TooDeep,
    #[error("is larger than {} MiB", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
    #[error("is out of order")]
    OutOfOrder,
    #[error("cannot be decoded ({0})")]
    Undecodable(StatusCode),
}

#[derive(Default)]
pub(super) struct Guard {
    /// Request ids count up.
    pub last_request_id: u32,
    unfinished: Option<Unfinished>,
}

struct Unfinished {
    request_id: u32,
    sequence_number: u32,
    body: Vec<u8>,
}

impl Guard {
    /// Checks a decrypted chunk, and the whole reply if this is its last.
    pub fn check(&mut self, chunk: &MessageChunk, channel: &SecureChannel) -> Result<(), BadReply> {
        let info = chunk.chunk_info(channel).map_err(|error| BadReply::Undecodable(error.status()))?;
        let (request_id, sequence_number) =
            (info.sequence_header.request_id, info.sequence_header.sequence_number);
        let follows = |earlier: &Unfinished| {
            earlier.request_id == request_id
                && earlier.sequence_number.checked_add(1) == Some(sequence_number)
        };
        let mut body = match self.unfinished.take() {
            None if request_id <= self.last_request_id => Vec::new(),
            Some(earlier) if follows(&earlier) => earlier.body,
            _ => return Err(BadReply::OutOfOrder),
        };
        if body.len() + info.body_length > MAX_MESSAGE_BYTES {
            return Err(BadReply::TooLarge);
        }
        let part = chunk.data.get(info.body_offset..info.body_offset + info.body_length);
        body.extend_from_slice(part.ok_or(BadReply::Undecodable(StatusCode::BadDecodingError))?);
        match info.message_header.is_final {
            MessageIsFinalType::Intermediate => {
                self.unfinished = Some(Unfinished { request_id, sequence_number, body });
                Ok(())
            }
            MessageIsFinalType::FinalError => Ok(()),
            MessageIsFinalType::Final => decode_on_trial(&body, &channel.context().context()),
        }
    }
}

fn decode_on_trial(body: &[u8], context: &Context) -> Result<(), BadReply> {
    let mut reader = ShallowReader { rest: body, stack_start: stack_position(), is_too_deep: false };
    let decoded = NodeId::decode(&mut reader, context).and_then(|id| {
        let kind = id.as_object_id().map_err(|_| opcua::types::Error::decoding("not a reply"))?;
        ResponseMessage::decode_by_object_id(&mut reader, kind, context)
    });
    match decoded {
        _ if reader.is_too_deep => Err(BadReply::TooDeep),
        Ok(_) => Ok(()),
        Err(error) => Err(BadReply::Undecodable(error.status())),
    }
}

struct ShallowReader<'a> {
    rest: &'a [u8],
    stack_start: usize,
    is_too_deep: bool,
}

impl Read for ShallowReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.is_too_deep |= stack_position().abs_diff(self.stack_start) > MAX_STACK_BYTES;
        if self.is_too_deep { Err(io::ErrorKind::InvalidData.into()) } else { self.rest.read(buffer) }
    }
}

/// The address of a local variable, which `black_box` keeps on the stack.
#[inline(never)]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}

#[cfg(test)]
mod tests;
