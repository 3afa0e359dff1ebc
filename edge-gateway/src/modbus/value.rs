//! From registers to a number.

use std::ops::Range;
use std::sync::Arc;

use gatecast_wire::Quality;

use crate::config::Conversion;
use crate::window::{Reading, show_reading};

/// SunSpec's range for a scale factor. Anything else, such as 0x8000, means "not implemented".
const MAX_SCALE_FACTOR: u16 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Table {
    Holding,
    Input,
    Coil,
    Discrete,
}

impl Table {
    pub const WORDS: &[(&str, Self)] = &[
        ("holding", Self::Holding),
        ("input", Self::Input),
        ("coil", Self::Coil),
        ("discrete", Self::Discrete),
    ];

    pub fn holds_bits(self) -> bool {
        matches!(self, Self::Coil | Self::Discrete)
    }

    pub fn name(self) -> &'static str {
        Self::WORDS[self as usize].0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Bool,
    U16,
    I16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

impl Type {
    #[rustfmt::skip]
    pub const WORDS: &[(&str, Self)] = &[
        ("bool", Self::Bool), ("u16", Self::U16), ("i16", Self::I16), ("u32", Self::U32), ("i32", Self::I32),
        ("f32", Self::F32), ("u64", Self::U64), ("i64", Self::I64), ("f64", Self::F64),
        // As manuals spell them.
        ("uint16", Self::U16), ("int16", Self::I16), ("uint32", Self::U32), ("int32", Self::I32),
        ("float32", Self::F32), ("uint64", Self::U64), ("int64", Self::I64), ("float64", Self::F64),
        ("s16", Self::I16), ("s32", Self::I32), ("s64", Self::I64),
    ];

    pub fn registers(self) -> u16 {
        match self {
            Self::Bool | Self::U16 | Self::I16 => 1,
            Self::U32 | Self::I32 | Self::F32 => 2,
            Self::U64 | Self::I64 | Self::F64 => 4,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Every bit of the type.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - 16 * self.registers())
    }

    /// What SunSpec and most inverters send for "no value": the least signed number, or the greatest unsigned.
    pub fn usual_no_value(self) -> Arc<[u64]> {
        match self {
            Self::I16 | Self::I32 | Self::I64 => [self.mask() / 2 + 1].into(),
            Self::U16 | Self::U32 | Self::U64 => [self.mask()].into(),
            Self::Bool | Self::F32 | Self::F64 => Arc::default(),
        }
    }

    /// The bits of `number` in this type, if it fits. An integer may also be given as its bit pattern.
    pub fn bits_of(self, number: i128) -> Option<u64> {
        let mask = i128::from(self.mask());
        match self {
            Self::F32 => Some((number as f32).to_bits().into()),
            Self::F64 => Some((number as f64).to_bits()),
            _ => (-(mask + 1) / 2..=mask).contains(&number).then_some((number & mask) as u64),
        }
    }

    fn number(self, bits: u64) -> f64 {
        match self {
            Self::Bool => f64::from(bits != 0),
            Self::U16 | Self::U32 | Self::U64 => bits as f64,
            Self::I16 => f64::from(bits as i16),
            Self::I32 => f64::from(bits as i32),
            Self::I64 => bits as i64 as f64,
            Self::F32 => f64::from(f32::from_bits(bits as u32)),
            Self::F64 => f64::from_bits(bits),
        }
    }
}

/// The order on the wire of a value's bytes, A being the most significant. For 64 bits, CDAB reverses all four words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Abcd,
    Cdab,
    Badc,
    Dcba,
}

impl Order {
    pub const WORDS: &[(&str, Self)] =
        &[("ABCD", Self::Abcd), ("CDAB", Self::Cdab), ("BADC", Self::Badc), ("DCBA", Self::Dcba)];

    fn swaps_bytes(self) -> bool {
        matches!(self, Self::Badc | Self::Dcba)
    }

    fn bits(self, words: &[u16]) -> u64 {
        let push = |bits: u64, word: &u16| {
            bits << 16 | u64::from(if self.swaps_bytes() { word.swap_bytes() } else { *word })
        };
        match self {
            Self::Abcd | Self::Badc => words.iter().fold(0, push),
            Self::Cdab | Self::Dcba => words.iter().rev().fold(0, push),
        }
    }
}

/// Where a point is and how to read it. Addresses are those on the wire.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Register {
    pub table: Table,
    pub address: u16,
    pub kind: Type,
    pub order: Order,
    /// Takes one bit of a status word; 0 is the least significant.
    pub bit: Option<u8>,
    /// A register that holds a power of ten to multiply by.
    pub scale_factor_address: Option<u16>,
    pub no_value: Arc<[u64]>,
    pub conversion: Conversion,
}

impl Register {
    /// The addresses that must come in one reply: a value read apart from its scale factor can be tenfold out.
    pub fn span(&self) -> Range<u32> {
        let value = u32::from(self.address)..u32::from(self.address) + u32::from(self.kind.registers());
        match self.scale_factor_address.map(u32::from) {
            Some(factor) => value.start.min(factor)..value.end.max(factor + 1),
            None => value,
        }
    }

    /// `words` is a reply that starts at `first` and covers the span.
    pub fn decode(&self, first: u16, words: &[u16]) -> Reading {
        self.decode_as(self.order, first, words)
    }

    fn decode_as(&self, order: Order, first: u16, words: &[u16]) -> Reading {
        let bits = order.bits(self.own_words(first, words));
        let number = self.bit.map_or_else(|| self.kind.number(bits), |bit| (bits >> bit & 1) as f64);
        if self.no_value.contains(&bits) || number.is_nan() {
            return Err(Quality::NotAvailable);
        }
        let number = match self.scale_factor(order, first, words) {
            None => number,
            Some(factor) if factor.unsigned_abs() > MAX_SCALE_FACTOR => return Err(Quality::NotAvailable),
            Some(factor) => number * 10_f64.powi(factor.into()),
        };
        Ok(self.conversion.apply(number))
    }

    fn own_words<'a>(&self, first: u16, words: &'a [u16]) -> &'a [u16] {
        &words[usize::from(self.address - first)..][..self.kind.registers().into()]
    }

    fn scale_factor(&self, order: Order, first: u16, words: &[u16]) -> Option<i16> {
        self.scale_factor_address.map(|address| order.bits(&[words[usize::from(address - first)]]) as i16)
    }

    pub fn location(&self) -> String {
        format!("{} {}", self.table.name(), self.address)
    }

    /// For `probe`: the words on the wire, a wide value in all four orders, and a swapped register both ways.
    pub fn describe(&self, first: u16, words: &[u16]) -> String {
        let hex: Vec<_> = self.own_words(first, words).iter().map(|word| format!("{word:04X}")).collect();
        let mut text = format!("{} = {}", self.location(), hex.join(" "));
        if let Some(factor) = self.scale_factor(self.order, first, words) {
            text += &format!(", scale factor {factor}");
        }
        let is_shown =
            |order| hex.len() > 1 || (self.order.swaps_bytes() && [Order::Abcd, self.order].contains(&order));
        for (name, order) in Order::WORDS.iter().filter(|(_, order)| is_shown(*order)) {
            let mark = if *order == self.order { "*" } else { "" };
            text += &format!("  {mark}{name} {}", show_reading(self.decode_as(*order, first, words)));
        }
        text
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn register(address: u16, kind: Type) -> Register {
        Register {
            table: Table::Holding,
            address,
            kind,
            order: Order::Abcd,
            bit: None,
            scale_factor_address: None,
            no_value: kind.usual_no_value(),
            conversion: Conversion::scaled(1.0),
        }
    }

    #[test]
    fn every_order_gives_the_same_value_from_its_own_layout() {
        let layouts = [
            (Order::Abcd, [0x47F1, 0x2040], [0xFFFF, 0xFEFD, 0xFCFB, 0xFAFA]),
            (Order::Cdab, [0x2040, 0x47F1], [0xFAFA, 0xFCFB, 0xFEFD, 0xFFFF]),
            (Order::Badc, [0xF147, 0x4020], [0xFFFF, 0xFDFE, 0xFBFC, 0xFAFA]),
            (Order::Dcba, [0x4020, 0xF147], [0xFAFA, 0xFBFC, 0xFDFE, 0xFFFF]),
        ];
        for (order, float, long) in layouts {
            assert_eq!(Register { order, ..register(0, Type::F32) }.decode(0, &float), Ok(123_456.5));
            assert_eq!(
                Register { order, ..register(0, Type::I64) }.decode(0, &long),
                Ok(-0x0102_0304_0506_i64 as f64)
            );
        }
    }

    #[test]
    fn a_sleeping_inverter_s_marker_is_found_before_scaling() {
        let scaled = |kind| Register {
            conversion: Conversion::Linear { scale: 0.1, offset: 5.0 },
            ..register(0, kind)
        };
        assert_eq!(scaled(Type::I16).decode(0, &[0x8000]), Err(Quality::NotAvailable));
        assert_eq!(scaled(Type::I32).decode(0, &[0x8000, 0]), Err(Quality::NotAvailable));
        assert_eq!(scaled(Type::U32).decode(0, &[0xFFFF, 0xFFFF]), Err(Quality::NotAvailable));
        assert_eq!(scaled(Type::F32).decode(0, &[0x7FC0, 0]), Err(Quality::NotAvailable));
        assert_eq!(scaled(Type::I16).decode(0, &[0xFFF6]), Ok(4.0));
        assert_eq!(scaled(Type::U16).decode(0, &[0x8000]), Ok(3281.8));
    }

    #[test]
    fn a_scale_factor_is_taken_from_the_same_reply() {
        let power = Register { scale_factor_address: Some(12), ..register(10, Type::I16) };
        assert_eq!(power.span(), 10..13);
        assert_eq!(power.decode(10, &[1500, 0, 1]), Ok(15_000.0));
        assert_eq!(power.decode(10, &[1500, 0, 0xFFFE]), Ok(15.0));
        assert_eq!(power.decode(10, &[1500, 0, 0x8000]), Err(Quality::NotAvailable));
    }

    #[test]
    fn a_bit_or_a_state_code_becomes_zero_or_one() {
        assert_eq!(Register { bit: Some(17), ..register(0, Type::U32) }.decode(0, &[2, 0]), Ok(1.0));
        let running =
            Register { conversion: Conversion::TrueFor([4.0, 5.0].into()), ..register(0, Type::U16) };
        assert_eq!([5, 7].map(|state| running.decode(0, &[state])), [Ok(1.0), Ok(0.0)]);
    }
}
