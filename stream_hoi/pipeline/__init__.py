"""Per-stream state, scheduling and batching. Nothing here opens a socket."""
