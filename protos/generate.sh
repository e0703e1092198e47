#!/usr/bin/env bash
# Regenerates stream_hoi/v1 from the contract. Give another folder to write there instead.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-.}
"${PYTHON:-python}" -m grpc_tools.protoc -I protos --python_out="$out" --pyi_out="$out" \
    --grpc_python_out="$out" protos/stream_hoi/v1/detection.proto
