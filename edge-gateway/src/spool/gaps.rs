//! Keeping the list of unsent gaps short.

use gatecast_wire::Gap;

/// Past this many, gaps of one cause are merged even with sound data between them.
const MOST_GAPS: usize = 32;

/// Adds `gap`, joined to one of the same cause that it touches.
pub(super) fn add(gaps: &mut Vec<Gap>, mut gap: Gap) {
    let crowded = gaps.len() >= MOST_GAPS;
    while let Some(at) =
        gaps.iter().rposition(|other| other.cause == gap.cause && (crowded || touch(other, &gap)))
    {
        let other = gaps.remove(at);
        gap.sequences = hull(gap.sequences, other.sequences);
        gap.span = hull(gap.span, other.span);
    }
    gaps.push(gap);
}

fn touch(a: &Gap, b: &Gap) -> bool {
    match (a.sequences.zip(b.sequences), a.span.zip(b.span)) {
        (Some((a, b)), _) => a.0 <= b.1.saturating_add(1) && b.0 <= a.1.saturating_add(1),
        (None, Some((a, b))) => a.0 <= b.1 && b.0 <= a.1,
        (None, None) => false,
    }
}

fn hull<T: Ord + Copy>(a: Option<(T, T)>, b: Option<(T, T)>) -> Option<(T, T)> {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(a).or(b)
}
