"""Structured logs: one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

logger = logging.getLogger("ncg_sdk.service")


def log(level: int, event: str, fault: BaseException | None = None, **fields: object) -> None:
    """Nothing that a client sent belongs in `fields`."""
    logger.log(level, event, exc_info=fault, extra={"fields": fields})


def log_as_json(level: str) -> None:
    """Other libraries' warnings too, so that every line parses."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logger.setLevel(level.upper())


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)
