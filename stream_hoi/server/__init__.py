"""The gRPC service, the cameras it pulls, and its client."""
