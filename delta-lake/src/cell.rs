//! The types that a column can have, and their Arrow form.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, Utc};
use deltalake::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, NullBufferBuilder, PrimitiveArray, StringArray,
};
use deltalake::arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use foldhash::fast::RandomState;

pub type Time = DateTime<Utc>;
pub type Text = Arc<str>;
pub type Blob = Arc<[u8]>;
/// For maps that are looked up once a row, where the standard hasher would take most of the time.
pub type ByText<V> = HashMap<Text, V, RandomState>;

/// A value with an Arrow type. Nulls are the business of [`Cell`].
pub trait Value: Sized {
    fn data_type() -> DataType;
    fn encode<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef
    where
        Self: 'a;
    /// The array has [`Self::data_type`].
    fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>>;
}

macro_rules! primitive {
    ($value:ty, $arrow:ty, $data_type:expr, $encode:expr, $decode:expr) => {
        impl Value for $value {
            fn data_type() -> DataType {
                $data_type
            }

            fn encode<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                // This builder allocates nothing until it meets a null.
                let (mut nulls, mut encode) = (NullBufferBuilder::new(values.size_hint().0), $encode);
                let stored = values.map(|value| {
                    let stored = value.copied().and_then(&mut encode);
                    nulls.append(stored.is_some());
                    stored.unwrap_or_default()
                });
                let stored = Vec::from_iter(stored).into();
                Arc::new(PrimitiveArray::<$arrow>::new(stored, nulls.finish()).with_data_type($data_type))
            }

            fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>> {
                let mut decode = $decode;
                array.as_primitive::<$arrow>().iter().map(move |value| value.and_then(&mut decode))
            }
        }
    };
}

/// Readers disagree on filters over NaN, so none is ever stored.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

/// Times mostly repeat from row to row, and converting one costs more than comparing it.
fn remembering_last<A: Copy + PartialEq, B: Copy>(convert: impl Fn(A) -> B) -> impl FnMut(A) -> B {
    let mut last = None;
    move |value| match last {
        Some((known, converted)) if known == value => converted,
        _ => last.insert((value, convert(value))).1,
    }
}

primitive!(f64, Float64Type, DataType::Float64, finite, finite);
primitive!(i64, Int64Type, DataType::Int64, Some, Some);
primitive!(i32, Int32Type, DataType::Int32, Some, Some);
primitive!(
    NaiveDate,
    Date32Type,
    DataType::Date32,
    |day: NaiveDate| Some(day.to_epoch_days()),
    NaiveDate::from_epoch_days
);
primitive!(
    Time,
    TimestampMicrosecondType,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    remembering_last(|time: Time| Some(time.timestamp_micros())),
    remembering_last(Time::from_timestamp_micros)
);

impl Value for bool {
    fn data_type() -> DataType {
        DataType::Boolean
    }

    fn encode<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(values.map(Option::<&bool>::copied).collect::<BooleanArray>())
    }

    fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>> {
        array.as_boolean().iter()
    }
}

impl Value for Text {
    fn data_type() -> DataType {
        DataType::Utf8
    }

    fn encode<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(values.map(|value| value.map(|text| &**text)).collect::<StringArray>())
    }

    /// Names repeat, mostly in runs, so equal ones share an allocation.
    fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>> {
        let mut known = HashSet::<Text, RandomState>::default();
        let mut last = Text::from("");
        array.as_string::<i32>().iter().map(move |value| {
            let value = value?;
            if value != &*last {
                last = known.get(value).cloned().unwrap_or_else(|| {
                    let text = Text::from(value);
                    known.insert(text.clone());
                    text
                });
            }
            Some(last.clone())
        })
    }
}

impl Value for Blob {
    fn data_type() -> DataType {
        DataType::Binary
    }

    fn encode<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(values.map(|value| value.map(|bytes| &**bytes)).collect::<BinaryArray>())
    }

    fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>> {
        array.as_binary::<i32>().iter().map(|value| value.map(Blob::from))
    }
}

/// A field of a row: a [`Value`], or an `Option` of one for a nullable column.
pub trait Cell: Sized {
    const NULLABLE: bool;
    fn data_type() -> DataType;
    fn encode<'a>(cells: impl Iterator<Item = &'a Self>) -> ArrayRef
    where
        Self: 'a;
    /// Yields `None` for a null that the field cannot hold.
    fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>>;
}

impl<V: Value> Cell for V {
    const NULLABLE: bool = false;

    fn data_type() -> DataType {
        <V as Value>::data_type()
    }

    fn encode<'a>(cells: impl Iterator<Item = &'a Self>) -> ArrayRef
    where
        Self: 'a,
    {
        <V as Value>::encode(cells.map(Some))
    }

    fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>> {
        <V as Value>::decode(array)
    }
}

impl<V: Value> Cell for Option<V> {
    const NULLABLE: bool = true;

    fn data_type() -> DataType {
        <V as Value>::data_type()
    }

    fn encode<'a>(cells: impl Iterator<Item = &'a Self>) -> ArrayRef
    where
        Self: 'a,
    {
        <V as Value>::encode(cells.map(Option::as_ref))
    }

    fn decode(array: &dyn Array) -> impl Iterator<Item = Option<Self>> {
        <V as Value>::decode(array).map(Some)
    }
}
