//! Merging a device's points into few requests, and splitting those that it refuses.

use std::time::Instant;

use super::value::{Register, Table};

/// The most that one request can return.
pub(super) const MAX_REGISTERS: u16 = 125;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Request {
    pub table: Table,
    pub first: u16,
    pub count: u16,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Merging {
    pub max_registers: u16,
    /// The most unused registers between two points that one request may cross.
    pub max_gap: u16,
}

#[derive(Debug, Clone)]
pub(super) struct Block {
    pub request: Request,
    /// Indexes of its points, by address.
    pub points: Vec<usize>,
    /// When the device last said that these addresses do not exist.
    pub refused_at: Option<Instant>,
}

impl Block {
    fn of(points: &[usize], registers: &[Register]) -> Self {
        let spans = || points.iter().map(|&point| registers[point].span());
        let first = spans().map(|span| span.start).min().unwrap_or(0);
        let end = spans().map(|span| span.end).max().unwrap_or(0);
        let request =
            Request { table: registers[points[0]].table, first: first as u16, count: (end - first) as u16 };
        Self { request, points: points.to_vec(), refused_at: None }
    }

    /// Splits a refused block in two: at its widest gap, where missing registers are most likely, or else in the
    /// middle. `None` if every point needs the same registers.
    pub fn split(&self, registers: &[Register]) -> Option<[Self; 2]> {
        let span = |at: usize| registers[self.points[at]].span();
        let cuts = (1..self.points.len()).filter(|&at| span(at - 1) != span(at));
        let off_centre = |at: usize| at.abs_diff(self.points.len() / 2);
        let cut = cuts.max_by_key(|&at| {
            (span(at).start.saturating_sub(span(at - 1).end), usize::MAX - off_centre(at))
        })?;
        let (low, high) = self.points.split_at(cut);
        Some([Self::of(low, registers), Self::of(high, registers)])
    }
}

pub(super) fn plan(registers: &[Register], merging: Merging) -> Vec<Block> {
    let mut sorted: Vec<usize> = (0..registers.len()).collect();
    sorted.sort_by_key(|&point| {
        (registers[point].table, registers[point].span().start, registers[point].span().end)
    });
    let mut blocks: Vec<Block> = Vec::new();
    for point in sorted {
        let span = registers[point].span();
        let joinable = |Request { table, first, count }: Request| {
            let (first, end) = (u32::from(first), u32::from(first) + u32::from(count));
            table == registers[point].table
                && span.start <= end + u32::from(merging.max_gap)
                && span.end.max(end) - first <= u32::from(merging.max_registers)
        };
        match blocks.last_mut().filter(|block| joinable(block.request)) {
            Some(block) => {
                block.request.count =
                    block.request.count.max((span.end - u32::from(block.request.first)) as u16);
                block.points.push(point);
            }
            None => blocks.push(Block::of(&[point], registers)),
        }
    }
    blocks
}

/// A request whose reply differs in length from every block's, so that a late reply cannot be mistaken for it. Where
/// possible it reads registers within a block.
pub(super) fn distinct_request(blocks: &[Block]) -> Option<Request> {
    let reply_bytes = |request: Request| {
        if request.table.holds_bits() { request.count.div_ceil(8) } else { 2 * request.count }
    };
    let largest = blocks
        .iter()
        .filter(|block| block.refused_at.is_none())
        .map(|block| block.request)
        .max_by_key(|r| r.count)?;
    let counts = (1..largest.count).rev().chain(largest.count + 1..=MAX_REGISTERS);
    counts.map(|count| Request { count, ..largest }).find(|&candidate| {
        !blocks.iter().any(|block| {
            block.request.table == candidate.table && reply_bytes(block.request) == reply_bytes(candidate)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::super::value::Type;
    use super::super::value::tests::register;
    use super::*;

    fn ranges(blocks: &[Block]) -> Vec<(u16, u16)> {
        blocks.iter().map(|block| (block.request.first, block.request.count)).collect()
    }

    #[test]
    fn near_points_merge_within_the_limits() {
        let mut registers: Vec<_> = [8, 0, 2, 10, 30].map(|address| register(address, Type::F32)).into();
        registers.push(Register { table: Table::Input, ..register(32, Type::U16) });
        let blocks = plan(&registers, Merging { max_registers: 10, max_gap: 4 });
        assert_eq!(ranges(&blocks), [(0, 10), (10, 2), (30, 2), (32, 1)]);
    }

    #[test]
    fn no_split_parts_a_value_from_its_scale_factor() {
        let registers =
            [Register { scale_factor_address: Some(3), ..register(0, Type::I16) }, register(1, Type::U16)];
        let halves =
            plan(&registers, Merging { max_registers: 125, max_gap: 8 })[0].split(&registers).unwrap();
        assert_eq!(ranges(&halves), [(0, 4), (1, 1)]);
        assert!(halves[0].split(&registers).is_none());
    }

    #[test]
    fn the_last_register_can_be_read() {
        let blocks = plan(&[register(65_534, Type::U32)], Merging { max_registers: 125, max_gap: 8 });
        assert_eq!(ranges(&blocks), [(65_534, 2)]);
    }
}
