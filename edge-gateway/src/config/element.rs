//! The `index` of a point, which picks one element of an array.

use std::fmt;

use super::{Findings, Instance, Row};

/// One position for each dimension, counted from 0. Empty for a point that is not in an array.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Index(pub Box<[usize]>);

impl Index {
    /// `None` means that a problem was reported.
    pub fn read(row: &Row, instance: &Instance, findings: &mut Findings) -> Option<Self> {
        let Some(template) = row.text("index") else { return Some(Self::default()) };
        let index = instance.fill(template).and_then(|text| {
            let positions = text.split([' ', ',']).filter(|position| !position.is_empty());
            let positions: Option<Box<[usize]>> = positions.map(|position| position.parse().ok()).collect();
            positions.filter(|positions| !positions.is_empty()).map(Self).ok_or_else(|| {
                format!("is {text:?}; allowed: a whole number from 0, or one for each dimension")
            })
        });
        findings.ok(row.place.key("index"), index)
    }

    /// The element's place in an array that is stored row by row, if it has one.
    pub fn offset(&self, dimensions: &[usize]) -> Option<usize> {
        let step = |offset: usize, (&position, &length): (&usize, &usize)| {
            offset.checked_mul(length)?.checked_add(position).filter(|_| position < length)
        };
        self.0.iter().zip(dimensions).try_fold(0, step).filter(|_| self.0.len() == dimensions.len())
    }

    /// The inverse of `offset`.
    pub fn of_offset(mut offset: usize, dimensions: &[usize]) -> Self {
        let mut positions = vec![0; dimensions.len()];
        for (position, length) in positions.iter_mut().zip(dimensions).rev() {
            (*position, offset) = (offset % length.max(&1), offset / length.max(&1));
        }
        Self(positions.into())
    }

    pub fn is_scalar(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
    }
}
