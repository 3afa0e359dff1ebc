//! A node's value, or one element of it, as a reading and as text for people.

use std::borrow::Cow;

use gatecast_wire::Quality;
use opcua::types::{DataValue, StatusCode, Variant};

use crate::config::Index;
use crate::numeric_text;
use crate::window::Reading;

const MAX_SHOWN_ELEMENTS: usize = 8;

pub(super) fn reading(value: &DataValue, index: &Index) -> Reading {
    match value.status() {
        StatusCode::BadNodeIdUnknown | StatusCode::BadNodeIdInvalid | StatusCode::BadAttributeIdInvalid => {
            Err(Quality::BadAddress)
        }
        StatusCode::BadWaitingForInitialData => Err(Quality::NoData),
        status if status.is_bad() => Err(Quality::Bad),
        status if status.is_uncertain() => Err(Quality::Uncertain),
        _ => match element(content(value), index).as_deref().map(unwrapped).ok_or(Quality::BadAddress)? {
            Variant::Empty => Err(Quality::NotAvailable),
            Variant::Boolean(flag) => Ok(f64::from(*flag)),
            other => match text(other) {
                Some(text) => numeric_text::reading(text),
                None => other.as_f64().filter(|number| !number.is_nan()).ok_or(Quality::NotANumber),
            },
        },
    }
}

pub(super) fn content(value: &DataValue) -> &Variant {
    value.value.as_ref().map_or(&Variant::Empty, unwrapped)
}

fn unwrapped(variant: &Variant) -> &Variant {
    if let Variant::Variant(inner) = variant { unwrapped(inner) } else { variant }
}

pub(super) fn text(variant: &Variant) -> Option<&str> {
    match variant {
        Variant::String(text) => Some(text.as_ref()),
        Variant::LocalizedText(localized) => Some(localized.text.as_ref()),
        _ => None,
    }
}

/// The length of each dimension. A scalar has none.
pub(super) fn dimensions(variant: &Variant) -> Vec<usize> {
    match variant {
        Variant::Array(array) => match array.dimensions.as_deref() {
            Some(lengths @ [_, _, ..]) => lengths.iter().map(|length| *length as usize).collect(),
            _ => vec![array.values.len()],
        },
        // Servers may send an array of bytes in this form.
        Variant::ByteString(bytes) => vec![bytes.as_ref().len()],
        _ => Vec::new(),
    }
}

fn element<'a>(variant: &'a Variant, index: &Index) -> Option<Cow<'a, Variant>> {
    if index.is_scalar() || matches!(variant, Variant::Empty) {
        return Some(Cow::Borrowed(variant));
    }
    let offset = index.offset(&dimensions(variant))?;
    match variant {
        Variant::Array(array) => array.values.get(offset).map(Cow::Borrowed),
        Variant::ByteString(bytes) => bytes.as_ref().get(offset).map(|byte| Cow::Owned(Variant::Byte(*byte))),
        _ => None,
    }
}

pub(super) fn describe(value: &DataValue, index: &Index) -> String {
    let variant = content(value);
    let shown = match element(variant, index) {
        None => format!("{}, which has no such element", show(variant)),
        Some(whole) if !dimensions(&whole).is_empty() => format!("{}: set index", show(&whole)),
        Some(element) => show(&element),
    };
    if value.status().is_good() { shown } else { format!("{shown}, {}", value.status()) }
}

fn show(variant: &Variant) -> String {
    match unwrapped(variant) {
        Variant::Empty => "no value".to_owned(),
        Variant::Array(array) => {
            let size: Vec<_> = dimensions(variant).iter().map(ToString::to_string).collect();
            let first: Vec<_> = array.values.iter().take(MAX_SHOWN_ELEMENTS).map(show).collect();
            let more = if array.values.len() > first.len() { ", …" } else { "" };
            format!("an array of {} [{}{more}]", size.join(" × "), first.join(", "))
        }
        Variant::ByteString(bytes) => format!("{} bytes", bytes.as_ref().len()),
        Variant::DateTime(time) => format!("the time {time}"),
        Variant::ExtensionObject(_) => "a structure".to_owned(),
        Variant::Boolean(flag) => flag.to_string(),
        other => match text(other) {
            Some(text) => numeric_text::quoted(text),
            None if other.as_f64().is_some() => numeric_text::shortened(&other.to_string()),
            None => "a value that is neither a number nor text".to_owned(),
        },
    }
}
