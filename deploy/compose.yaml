name: stream-hoi
services:
  server:
    build: {context: .., dockerfile: deploy/Dockerfile}
    # No TLS, so the ports are published on loopback only. The token is still checked.
    command: [--insecure]
    ports: ["127.0.0.1:8051:8051", "127.0.0.1:50051:50051"]
    environment:
      STREAM_HOI_TOKEN: ${STREAM_HOI_TOKEN:?Set it to 16 characters or more}
    volumes: ["data:/data", "cache:/cache"]
    cap_drop: [ALL]
    restart: unless-stopped
volumes:
  data:
  cache:
