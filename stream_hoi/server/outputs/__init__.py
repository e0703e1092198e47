"""Other programs that are told about events: MQTT, webhooks and Frigate."""
