//! Simulated plant and a broker on loopback, for the demo and tests.
