//! A Modbus point's columns.

use std::sync::Arc;

use gatecast_files::config::word;

use super::value::{Order, Register, Table, Type};
use crate::config::{Findings, Mapping, Row};

pub(super) const COLUMNS: &[&str] =
    &["address", "table", "type", "order", "bit", "scale_factor_address", "no_value"];
const MAX_WRITTEN_ADDRESS: u32 = 465_536;

/// How the manual numbers registers. It is never guessed: 40001 is a valid address in all three.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Addressing {
    ZeroBased,
    OneBased,
    /// 40001 or 400001 is the first holding register, 30001 the first input register, 10001 the first discrete input.
    Modicon,
}

impl Addressing {
    pub const WORDS: &[(&str, Self)] =
        &[("zero_based", Self::ZeroBased), ("one_based", Self::OneBased), ("modicon", Self::Modicon)];

    /// The address on the wire, and the table if the digits name one.
    fn locate(self, written: u32, table: Option<Table>) -> Result<(Option<Table>, u16), String> {
        let (table, first) = match (self, written) {
            (Self::ZeroBased, _) => (None, 0),
            (Self::OneBased, _) => (None, 1),
            (Self::Modicon, ..=65_536) if table == Some(Table::Coil) => (table, 1),
            (Self::Modicon, ..10_000) => (Some(Table::Coil), 1),
            (Self::Modicon, 10_001..20_000) => (Some(Table::Discrete), 10_001),
            (Self::Modicon, 30_001..40_000) => (Some(Table::Input), 30_001),
            (Self::Modicon, 40_001..50_000) => (Some(Table::Holding), 40_001),
            (Self::Modicon, 100_001..=165_536) => (Some(Table::Discrete), 100_001),
            (Self::Modicon, 300_001..=365_536) => (Some(Table::Input), 300_001),
            (Self::Modicon, 400_001..) => (Some(Table::Holding), 400_001),
            (Self::Modicon, _) => {
                return Err(format!("is {written}; modicon addresses start at 1, 10001, 30001 or 40001"));
            }
        };
        let address = written.checked_sub(first).and_then(|address| u16::try_from(address).ok());
        Ok((
            table,
            address.ok_or_else(|| {
                format!("is {written}; with this addressing, allowed: {first} to {}", first + 65_535)
            })?,
        ))
    }
}

/// What a device or its profile says for all its points.
#[derive(Debug, Clone, Copy)]
pub(super) struct Conventions {
    pub addressing: Addressing,
    pub table: Option<Table>,
    pub order: Option<Order>,
    pub max_registers: u16,
}

pub(super) fn read(
    row: &Row,
    conventions: Conventions,
    findings: &mut Findings,
) -> Option<(Mapping, Register)> {
    let place = |column| row.place.key(column);
    let mapping = Mapping::read(row, findings);
    let own_table = row
        .text("table")
        .map(|text| text.to_lowercase().replace("register", "").replace("discrete input", "discrete"));
    let own_table = findings.word(
        place("table"),
        own_table.as_deref().map(|text| text.trim_end_matches('s')),
        Table::WORDS,
    );
    let (kind, order) = (row.word("type", Type::WORDS, findings), row.word("order", Order::WORDS, findings));
    let locate = |column, findings: &mut Findings| {
        let written = row.whole(column, MAX_WRITTEN_ADDRESS, findings)?;
        findings.ok(place(column), conventions.addressing.locate(written, own_table))
    };
    row.required("address", findings)?;
    let (factor, (named_table, address)) =
        (locate("scale_factor_address", findings), locate("address", findings)?);

    if let Some((own, named)) = own_table.zip(named_table).filter(|(own, named)| own != named) {
        findings.add(
            place("table"),
            format_args!("is {}, but the modicon address is in {}", own.name(), named.name()),
        );
    }
    let table = named_table.or(own_table).or(conventions.table);
    let table = findings.required(
        place("table"),
        table,
        "set holding, input, coil or discrete here or on the device",
    )?;
    let kind = match (table.holds_bits(), kind) {
        (true, None | Some(Type::Bool)) => Type::Bool,
        (true, Some(_)) => findings
            .ok(place("type"), Err(format!("must be bool: this address is in the {} table", table.name())))?,
        (false, kind) => {
            findings.required(place("type"), kind, "allowed: bool, u16, i16, u32, i32, f32, u64, i64, f64")?
        }
    };
    let order = match order.or(conventions.order) {
        _ if table.holds_bits() => Order::Abcd,
        None if kind.registers() == 1 => Order::Abcd,
        order => findings.required(
            place("order"),
            order,
            "set ABCD, CDAB, BADC or DCBA here or on the device; `probe` shows all four",
        )?,
    };
    let bit = row.whole("bit", 16 * u32::from(kind.registers()) - 1, findings).map(|bit| bit as u8);
    if bit.is_some() && (kind.is_float() || table.holds_bits()) {
        findings.add(place("bit"), "applies only to integer registers");
    }
    if factor.is_some_and(|(named, _)| named != named_table || table.holds_bits()) {
        findings.add(place("scale_factor_address"), "must be a register in the same table as the value");
    }

    let register = Register {
        table,
        address,
        kind,
        order,
        bit,
        scale_factor_address: factor.map(|(_, address)| address),
        no_value: no_value(row, kind, bit.is_some(), findings),
        conversion: mapping.as_ref()?.conversion.clone(),
    };
    let (needed, limit) = (register.span().len(), conventions.max_registers);
    if needed > usize::from(limit) {
        let message = format_args!(
            "needs {needed} registers in one request, with its scale factor; max_registers is {limit}"
        );
        findings.add(place("address"), message);
    }
    Some((mapping?, register))
}

fn no_value(row: &Row, kind: Type, is_bit: bool, findings: &mut Findings) -> Arc<[u64]> {
    match row.text("no_value") {
        None if !is_bit => kind.usual_no_value(),
        Some(text) if word(text, &[("none", ())]).is_err() => {
            let markers = row.integers("no_value", findings).unwrap_or_default();
            // In hexadecimal, a float's marker is its bit pattern.
            let as_kind =
                if kind.is_float() && text.to_lowercase().contains("0x") { Type::U64 } else { kind };
            let bits =
                markers.into_iter().map(|marker| as_kind.bits_of(marker).filter(|bits| *bits <= kind.mask()));
            findings
                .ok(row.place.key("no_value"), bits.collect::<Option<_>>().ok_or("does not fit the type"))
                .unwrap_or_default()
        }
        _ => Arc::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_digits_mean_what_the_stated_convention_says() {
        assert_eq!(Addressing::Modicon.locate(40_001, None), Ok((Some(Table::Holding), 0)));
        assert_eq!(Addressing::OneBased.locate(40_001, None), Ok((None, 40_000)));
        assert_eq!(Addressing::ZeroBased.locate(40_001, None), Ok((None, 40_001)));
        assert_eq!(Addressing::Modicon.locate(365_536, None), Ok((Some(Table::Input), 65_535)));
        assert_eq!(Addressing::Modicon.locate(10_001, Some(Table::Coil)), Ok((Some(Table::Coil), 10_000)));
        for (addressing, written) in
            [(Addressing::Modicon, 40_000), (Addressing::OneBased, 0), (Addressing::ZeroBased, 65_536)]
        {
            assert!(addressing.locate(written, None).is_err());
        }
    }
}
