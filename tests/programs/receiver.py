"""Runs oteltest's OTLP receiver on loopback. Prints its URL, and then a line for each span that it decodes."""

import http.server
import json
import logging

import oteltest.sink


class OnLoopback(http.server.HTTPServer):
    def __init__(self, _address, handler):
        super().__init__(("127.0.0.1", 0), handler)
        print(f"http://127.0.0.1:{self.server_port}", flush=True)


class Printer:
    def handle_trace(self, request, _headers):
        for batch in request.resource_spans:
            service = next(it.value.string_value for it in batch.resource.attributes if it.key == "service.name")
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
                numbers = {it.key: it.value.int_value for it in span.attributes}
                print(json.dumps({"service": service, "name": span.name, "numbers": numbers, **ids}), flush=True)


oteltest.sink.HTTPServer = OnLoopback
oteltest.sink.HttpSink(Printer(), logging.getLogger()).run_server()
