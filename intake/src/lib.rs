//! Telemetry, weather and outages from users' files and weather services, as typed records.
