"""The event log, and announcing events to subscribers."""
