//! How a table is declared: one struct gives its rows, its Delta schema and its documentation.

use std::sync::Arc;

use deltalake::arrow::array::{ArrayRef, RecordBatch};
use deltalake::arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::Result;

/// The column that orders a followed table's writes.
pub(crate) const CHANGE_ID: Column = Column {
    name: "change_id",
    doc: "Number of the write that last changed this row. Later steps read on from the last one they saw. 0 after a rebuild.",
    data_type: || DataType::Int64,
    nullable: false,
};

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub doc: &'static str,
    pub data_type: fn() -> DataType,
    pub nullable: bool,
}

impl Column {
    pub fn comment(&self) -> &'static str {
        self.doc.trim()
    }

    /// The name of the column's type in Delta.
    pub fn type_name(&self) -> &'static str {
        match (self.data_type)() {
            DataType::Float64 => "double",
            DataType::Int64 => "long",
            DataType::Int32 => "integer",
            DataType::Boolean => "boolean",
            DataType::Date32 => "date",
            DataType::Timestamp(..) => "timestamp",
            DataType::Binary => "binary",
            _ => "string",
        }
    }
}

#[derive(Debug)]
pub struct TableDef {
    /// The folder below the lake, such as `gold/actuals`.
    pub name: &'static str,
    pub doc: &'static str,
    pub fields: &'static [Column],
    /// The column that says whose row it is.
    pub key: &'static str,
    /// The columns that place a row in time; the same one twice for an instant.
    pub time: (&'static str, &'static str),
    /// Whether another table is derived from this one, which then has a `change_id` column.
    pub followed: bool,
    /// Whether each data file is stored twice. For small tables whose rows nothing else can bring back.
    pub copied: bool,
}

impl TableDef {
    pub fn comment(&self) -> &'static str {
        self.doc.trim()
    }

    pub fn columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.fields.iter().chain(self.followed.then_some(&CHANGE_ID))
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns().any(|column| column.name == name)
    }

    pub fn arrow_schema(&self) -> SchemaRef {
        arrow_schema(self.columns())
    }
}

impl PartialEq for TableDef {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub(crate) fn arrow_schema<'a>(columns: impl Iterator<Item = &'a Column>) -> SchemaRef {
    let field = |column: &Column| Field::new(column.name, (column.data_type)(), column.nullable);
    Arc::new(Schema::new(columns.map(field).collect::<Vec<_>>()))
}

/// A row of one table.
pub trait Row: Sized + Send + Sync {
    const TABLE: &'static TableDef;
    #[doc(hidden)]
    fn encode(rows: &[Self]) -> Vec<ArrayRef>;
    /// The batch has the table's columns, in order.
    #[doc(hidden)]
    fn decode(batch: &RecordBatch, take: impl FnMut(Self)) -> Result<()>;
}

/// Declares a table. Doc comments become the table's and the columns' comments. A column that is added
/// later must be an `Option`, so that older files read as null.
#[macro_export]
macro_rules! table {
    (
        $(#[doc = $doc:literal])+
        $row:ident in $name:literal, key $key:ident, time $start:ident..$end:ident, followed $followed:literal
        $(, copied $copied:literal)? {
            $($(#[doc = $field_doc:literal])+ $field:ident: $type:ty,)+
        }
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $row {
            $($(#[doc = $field_doc])+ pub $field: $type,)+
        }

        impl $crate::Row for $row {
            const TABLE: &'static $crate::TableDef = &$crate::TableDef {
                name: $name,
                doc: concat!($($doc),+),
                fields: &[$($crate::Column {
                    name: stringify!($field),
                    doc: concat!($($field_doc),+),
                    data_type: <$type as $crate::Cell>::data_type,
                    nullable: <$type as $crate::Cell>::NULLABLE,
                },)+],
                key: stringify!($key),
                time: (stringify!($start), stringify!($end)),
                followed: $followed,
                copied: false $(|| $copied)?,
            };

            fn encode(rows: &[Self]) -> Vec<$crate::arrow::array::ArrayRef> {
                vec![$(<$type as $crate::Cell>::encode(rows.iter().map(|row| &row.$field)),)+]
            }

            fn decode(
                batch: &$crate::arrow::array::RecordBatch,
                mut take: impl FnMut(Self),
            ) -> Result<(), $crate::LakeError> {
                let missing = |column| $crate::LakeError::Column { table: $name, column, problem: "has a null" };
                let mut columns = batch.columns().iter();
                $(
                    let column = columns.next().ok_or_else(|| missing(stringify!($field)))?;
                    let mut $field = <$type as $crate::Cell>::decode(column);
                )+
                for _ in 0..batch.num_rows() {
                    take(Self {
                        $($field: $field.next().flatten().ok_or_else(|| missing(stringify!($field)))?,)+
                    });
                }
                Ok(())
            }
        }
    };
}
