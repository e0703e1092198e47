"""The server: backends that analyse video, cameras, events, outputs, gRPC and the page."""
