//! Physics, learning, correction, the market calendar and scoring, with no I/O and no clock.
