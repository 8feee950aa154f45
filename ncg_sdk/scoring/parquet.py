"""Parquet output. Rows travel and wait as Arrow batches."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from ncg_sdk.scoring.rows import Row

_LABEL = pa.struct({"id": pa.string(), "name": pa.string(), "probability": pa.float64()})
_NOT_TEXT = {"confidence": pa.float64(), "labels": pa.list_(_LABEL), "unfamiliar": pa.bool_()}
_SCHEMA = pa.schema({field: _NOT_TEXT.get(field, pa.string()) for field in Row.__struct_fields__})
_PARTS_IN_ROW_GROUP = 128


class Parquet:
    def encode(self, rows: Sequence[Row]) -> bytes:
        return bytes(pa.RecordBatch.from_pylist(msgspec.to_builtins(rows), _SCHEMA).serialize())

    def join(self, parts: Iterable[bytes], file: BinaryIO) -> None:
        batches = (pa.ipc.read_record_batch(part, _SCHEMA) for part in parts)
        with pq.ParquetWriter(file, _SCHEMA) as writer:
            while group := list(islice(batches, _PARTS_IN_ROW_GROUP)):
                writer.write_table(pa.Table.from_batches(group))
