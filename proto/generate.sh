#!/usr/bin/env bash
# Rewrites the Python stubs from the proto file.
#
# Stubs refuse any grpcio or protobuf older than their generator, so the generator is pinned to the lower
# bounds in pyproject.toml and has an environment of its own.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=build/protoc
python3 -m venv $venv
$venv/bin/pip install --quiet grpcio-tools==1.71.0 mypy-protobuf==3.6.0
PATH=$venv/bin:$PATH python -m grpc_tools.protoc --proto_path=proto \
  --python_out=$venv --mypy_out=quiet:$venv --grpc_python_out=$venv ncg/v1/ncg.proto

# The stubs live inside the SDK, so that the wheel claims no top-level `ncg`.
for stub in ncg_pb2.py ncg_pb2.pyi ncg_pb2_grpc.py; do
  sed -e 's/^from ncg\.v1 import/from ncg_sdk.service import/' -e 's/ncg\.v1\.ncg_pb2/ncg_sdk.service.ncg_pb2/' \
    $venv/ncg/v1/$stub > ncg_sdk/service/$stub
done
