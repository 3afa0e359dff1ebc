//! What gateways and jobs say to each other over MQTT.
