"""The gRPC service, its messages and its client."""
