"""Prints the spans of OTLP requests as JSON, as OpenTelemetry's own packages read them.

Each argument is a file with one request's body. A field that the protocol lacks, and a GenAI
attribute that the conventions lack, are errors.
"""

import gzip
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

GEN_AI = {name for name in vars(gen_ai_attributes).values() if isinstance(name, str)}


def plain(value: AnyValue) -> object:
    if value.HasField("array_value"):
        return [plain(item) for item in value.array_value.values]
    return getattr(value, str(value.WhichOneof("value")))


def attributes(pairs: Iterable[KeyValue]) -> dict[str, object]:
    found = {pair.key: plain(pair.value) for pair in pairs}
    assert {key for key in found if key.startswith("gen_ai.")} <= GEN_AI, found
    return found


def spans(body: bytes) -> Iterator[dict[str, object]]:
    is_gzipped = body.startswith(b"\x1f\x8b")
    request = ExportTraceServiceRequest.FromString(gzip.decompress(body) if is_gzipped else body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "the request has unknown fields"
    for batch in request.resource_spans:
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            yield {
                "name": span.name,
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "start": span.start_time_unix_nano,
                "end": span.end_time_unix_nano,
                "failed": span.status.code == Status.STATUS_CODE_ERROR,
                **attributes(batch.resource.attributes),
                **attributes(span.attributes),
            }


if __name__ == "__main__":
    bodies = (Path(name).read_bytes() for name in sys.argv[1:])
    json.dump([span for body in bodies for span in spans(body)], sys.stdout)
