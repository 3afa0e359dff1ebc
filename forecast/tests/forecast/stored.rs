use gatecast_forecast::*;

use crate::world::*;

#[test]
fn models_survive_storage_and_the_correction_is_small() {
    assert!(BaseModel::from_bytes(&MODEL.base.to_bytes()).unwrap() == MODEL.base);
    assert!(Correction::from_bytes(&MODEL.correction.to_bytes()).unwrap() == MODEL.correction);
    assert!(MODEL.correction.to_bytes().len() < 36_000);
}

#[test]
fn damaged_foreign_and_newer_bytes_are_refused() {
    let bytes = MODEL.correction.to_bytes();
    for place in (6..bytes.len()).step_by(97) {
        let mut flipped = bytes.clone();
        flipped[place] ^= 1;
        assert_eq!(Correction::from_bytes(&flipped), Err(ModelError::Damaged));
        assert_eq!(Correction::from_bytes(&bytes[..place]), Err(ModelError::Damaged));
    }
    assert_eq!(BaseModel::from_bytes(&bytes), Err(ModelError::NotAModel { expected: "base model" }));
    assert_eq!(Correction::from_bytes(&[]), Err(ModelError::NotAModel { expected: "correction" }));
    let newer = [&bytes[..4], &[99, 0], &bytes[6..]].concat();
    assert_eq!(Correction::from_bytes(&newer), Err(ModelError::Newer { found: 99 }));
}
