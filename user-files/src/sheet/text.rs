//! Decodes a file to UTF-8 with `\n` line ends. It keeps the current row's text, so that errors can quote it.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::MAX_ROW_BYTES;

const CHUNK_BYTES: u64 = 1 << 16;

pub(super) type Bytes = Box<dyn Read + Send + Sync>;

pub(super) struct Text {
    source: DecodeReaderBytes<Counted, Vec<u8>>,
    file_bytes_read: Arc<AtomicU64>,
    after_carriage_return: bool,
    window: Vec<u8>,
    /// The csv reader's offset of `window[0]`.
    window_offset: u64,
    row_start: usize,
    handed_out: usize,
    row_too_long: bool,
}

impl Text {
    pub(super) fn new(file: Bytes, encoding: Option<&'static encoding_rs::Encoding>) -> io::Result<Self> {
        let file_bytes_read = Arc::new(AtomicU64::new(0));
        let source = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&encoding| encoding != encoding_rs::UTF_8))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Counted(file, Arc::clone(&file_bytes_read)));
        let mut text = Self {
            source,
            file_bytes_read,
            after_carriage_return: false,
            window: Vec::new(),
            window_offset: 0,
            row_start: 0,
            handed_out: 0,
            row_too_long: false,
        };
        while text.window.len() < MAX_ROW_BYTES && text.fill()? {}
        Ok(text)
    }

    /// The top of the file, until [`Self::start_at`] is called.
    pub(super) fn head(&self) -> &[u8] {
        &self.window
    }

    pub(super) fn start_at(&mut self, head_offset: usize) {
        self.window.drain(..head_offset);
    }

    pub(super) fn begin_row(&mut self, offset: u64) {
        self.row_start = (offset - self.window_offset) as usize;
    }

    pub(super) fn row_until(&self, offset: u64) -> &[u8] {
        &self.window[self.row_start..(offset - self.window_offset) as usize]
    }

    pub(super) fn row_too_long(&self) -> bool {
        self.row_too_long
    }

    pub(super) fn file_bytes_read(&self) -> u64 {
        self.file_bytes_read.load(Ordering::Relaxed)
    }

    /// Appends a chunk to the window. False at the end of the file.
    fn fill(&mut self) -> io::Result<bool> {
        let start = self.window.len();
        let count = self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.window)?;
        if self.after_carriage_return || self.window[start..].contains(&b'\r') {
            let mut end = start;
            for at in start..self.window.len() {
                let byte = self.window[at];
                if !(self.after_carriage_return && byte == b'\n') {
                    self.window[end] = if byte == b'\r' { b'\n' } else { byte };
                    end += 1;
                }
                self.after_carriage_return = byte == b'\r';
            }
            self.window.truncate(end);
        }
        Ok(count > 0)
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.handed_out - self.row_start > MAX_ROW_BYTES {
            self.row_too_long = true;
            return Ok(0);
        }
        if self.handed_out == self.window.len() {
            self.window.drain(..self.row_start);
            self.window_offset += self.row_start as u64;
            self.handed_out -= std::mem::take(&mut self.row_start);
            self.fill()?;
        }
        let count = (&self.window[self.handed_out..]).read(buffer)?;
        self.handed_out += count;
        Ok(count)
    }
}

struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
