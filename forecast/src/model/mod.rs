//! Fitted models and their stored form.
//!
//! Stored bytes are a four-byte tag, a little-endian `u16` format version, the fields in postcard's stable
//! wire format, and a little-endian CRC-32 of all that. The order of the serialised fields and the meaning
//! of every feature are part of the format: a change to either needs a new version, beside the old one.
//! `features.rs` says what a new feature needs.

mod format_1;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::model::BaseModel;
use crate::correction::Correction;

const VERSION: u16 = 3;
/// Format 2 lacks the last field of either half: the record of errors, and their persistence. Zeros read as none.
const EMPTY_LAST_FIELD: [u8; 3] = [0; 3];
const BASE_TAG: &[u8; 4] = b"GCBM";
const CORRECTION_TAG: &[u8; 4] = b"GCCM";

/// The two halves are fitted together, and stored apart so that the 5-minute run loads no trees.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub base: BaseModel,
    pub correction: Correction,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    #[error("these bytes are not a Gatecast {expected}")]
    NotAModel { expected: &'static str },
    #[error("the model has format version {found} and this release reads up to {VERSION}: upgrade Gatecast")]
    Newer { found: u16 },
    #[error("the stored model is damaged: train the site again")]
    Damaged,
}

impl BaseModel {
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(BASE_TAG, self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        Some(decode::<format_1::BaseModel, _>(BASE_TAG, "base model", bytes)?)
            .filter(Self::is_valid)
            .ok_or(ModelError::Damaged)
    }
}

impl Correction {
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(CORRECTION_TAG, self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        Some(decode::<format_1::Correction, _>(CORRECTION_TAG, "correction", bytes)?)
            .filter(Self::is_valid)
            .ok_or(ModelError::Damaged)
    }
}

fn encode(tag: &[u8; 4], model: &impl Serialize) -> Vec<u8> {
    // Postcard fails only on sequences of unknown length, which models do not have.
    let fields = postcard::to_stdvec(model).unwrap_or_default();
    let mut bytes = [tag, &VERSION.to_le_bytes()[..], &fields].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn decode<Format1: DeserializeOwned, T: DeserializeOwned + From<Format1>>(
    tag: &[u8; 4],
    expected: &'static str,
    bytes: &[u8],
) -> Result<T, ModelError> {
    let rest = bytes.strip_prefix(tag).ok_or(ModelError::NotAModel { expected })?;
    let (version, rest) = rest.split_first_chunk().ok_or(ModelError::Damaged)?;
    let found = u16::from_le_bytes(*version);
    if found > VERSION {
        return Err(ModelError::Newer { found });
    }
    let (fields, checksum) = rest.split_last_chunk().ok_or(ModelError::Damaged)?;
    if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
        return Err(ModelError::Damaged);
    }
    let model = match found {
        1 => postcard::from_bytes::<Format1>(fields).map(T::from),
        2 => postcard::from_bytes(&[fields, &EMPTY_LAST_FIELD].concat()),
        _ => postcard::from_bytes(fields),
    };
    model.map_err(|_| ModelError::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::correction::{linear_features, network_features};
    use crate::plant::kind::PlantKind;

    #[test]
    fn kinds_are_stored_as_the_false_and_true_of_format_1() {
        assert_eq!(postcard::from_bytes(&[0]), Ok(PlantKind::Wind));
        assert_eq!(postcard::from_bytes(&[1]), Ok(PlantKind::Solar));
    }

    #[test]
    fn format_2_reads_as_a_model_with_no_record() {
        let as_format_2 = |bytes: Vec<u8>, last_field: usize| {
            let mut old =
                [&bytes[..4], &2_u16.to_le_bytes(), &bytes[6..bytes.len() - 4 - last_field]].concat();
            old.extend(crc32fast::hash(&old).to_le_bytes());
            old
        };
        let Model { base, correction } = Model::default();
        assert_eq!(BaseModel::from_bytes(&as_format_2(base.to_bytes(), 3)), Ok(base));
        assert_eq!(Correction::from_bytes(&as_format_2(correction.to_bytes(), 1)), Ok(correction));
    }

    #[test]
    fn the_features_of_a_stored_format_keep_their_positions() {
        let checksum = |names: &[&str]| crc32fast::hash(names.join(" ").as_bytes());
        let (base, networks) = (crate::base::features::NAMES, network_features::NAMES);
        assert_eq!(
            [checksum(&base[..26]), checksum(&networks[..38]), checksum(linear_features::NAMES)],
            [0xe18d6ef7, 0xa72faef6, 0x11879c36],
            "stored models refer to features by position: add new ones at the end"
        );
        assert_eq!((VERSION, base.len(), networks.len()), (3, 30, 38), "more features need a higher version");
    }
}
