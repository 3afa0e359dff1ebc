//! Cutting a window into batches that the broker accepts.

use gatecast_wire::{Batch, EncodeError};

/// Room for a sequence number or a gap to change the encoded size.
const SLACK_BYTES: usize = 64;

/// Halves `batch` until every part encodes within `max_bytes` and the format's own limits. An asset's points stay
/// together unless they alone are too many. The parts still need their own ids.
pub(super) fn split(mut batch: Batch, max_bytes: usize) -> Result<Vec<Batch>, EncodeError> {
    match batch.encode() {
        Ok(bytes) if bytes.len() + SLACK_BYTES <= max_bytes => return Ok(vec![batch]),
        Ok(_) if batch.points.len() + batch.gaps.len() <= 1 => return Ok(vec![batch]),
        Ok(_) | Err(EncodeError::TooLarge { .. }) => {}
        Err(error) => return Err(error),
    }
    batch.points.sort_by(|a, b| a.asset_id.cmp(&b.asset_id));
    let middle = batch.points.len() / 2;
    let between_assets =
        (1..batch.points.len()).filter(|&at| batch.points[at - 1].asset_id != batch.points[at].asset_id);
    let cut = between_assets.min_by_key(|at| at.abs_diff(middle)).unwrap_or(middle);
    let gaps_cut = if cut == 0 { batch.gaps.len().div_ceil(2) } else { batch.gaps.len() / 2 };
    let second = Batch {
        id: batch.id.clone(),
        points: batch.points.split_off(cut),
        gaps: batch.gaps.split_off(gaps_cut),
        ..batch
    };
    let mut parts = split(batch, max_bytes)?;
    parts.extend(split(second, max_bytes)?);
    Ok(parts)
}
