//! The gateway: reads plant and publishes 5-minute batches.
