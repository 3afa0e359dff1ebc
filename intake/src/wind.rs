/// Speed, and the bearing that the wind comes from, of its eastward and northward components.
pub(crate) fn speed_and_direction(u_ms: f64, v_ms: f64) -> (f64, f64) {
    (u_ms.hypot(v_ms), (-u_ms).atan2(-v_ms).to_degrees().rem_euclid(360.0))
}
