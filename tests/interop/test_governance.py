"""Delta Sharing and OpenLineage, with their own clients."""

import json
import os
import socket
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import delta_sharing
import pandas as pd
import pytest
import requests
from deltalake import DeltaTable
from harness.desk import Desk
from harness.processes import until
from openlineage.client import event_v2
from openlineage.client.facet_v2 import (
    column_lineage_dataset,
    output_statistics_output_dataset,
    schema_dataset,
)
from openlineage.client.serde import Serde

NOW = datetime(2026, 6, 1, 9, tzinfo=UTC)
ROLES = """
[[role]]
id = "desk"
tables = ["gold/*"]

[[role]]
id = "acme"
tables = ["gold/forecast", "gold/forecast_latest", "gold/portfolio_forecast"]
attributes = { owner = "acme" }
mask = ["q10_mw"]
"""


def in_order(frame):
    return frame.sort_values(list(frame.columns[:3]), ignore_index=True)


def test_the_sharing_client_reads_gold_whole_or_as_the_role_may_see_it(tmp_path, spawn):
    desk = Desk(tmp_path, spawn, ROLES).fill(NOW)
    for role in ["desk", "acme"]:
        desk.token(role, "--sharing-profile", tmp_path / f"{role}.share", "--expires", "1h")
    desk.serve(NOW)
    tables = delta_sharing.SharingClient(tmp_path / "desk.share").list_all_tables()
    assert {"forecast", "forecast_latest", "actuals", "vintages"} <= {table.name for table in tables}
    for name in ["forecast_latest", "actuals"]:
        shared = delta_sharing.load_as_pandas(f"{tmp_path}/desk.share#gatecast.gold.{name}")
        pd.testing.assert_frame_equal(
            in_order(shared), in_order(DeltaTable(desk.lake / "gold" / name).to_pandas(engine="datafusion"))
        )

    acme, client = (
        f"{tmp_path}/acme.share#gatecast.gold",
        delta_sharing.SharingClient(tmp_path / "acme.share"),
    )
    [schema] = client.list_schemas(client.list_shares()[0])
    assert [table.name for table in client.list_tables(schema)] == [
        "forecast",
        "forecast_latest",
        "portfolio_forecast",
    ]
    gold = DeltaTable(desk.lake / "gold/forecast_latest").to_pandas(engine="datafusion")
    expected = gold[gold.site_id == "hill"].assign(q10_mw=float("nan"))
    pd.testing.assert_frame_equal(
        in_order(delta_sharing.load_as_pandas(f"{acme}.forecast_latest")), in_order(expected)
    )
    assert delta_sharing.load_as_pandas(f"{acme}.portfolio_forecast").empty
    assert len(delta_sharing.load_as_pandas(f"{acme}.forecast", limit=5)) == 5
    assert (
        delta_sharing.get_table_version(f"{acme}.forecast")
        == DeltaTable(desk.lake / "gold/forecast").version()
    )
    with pytest.raises(requests.HTTPError, match="403"):
        delta_sharing.load_as_pandas(f"{acme}.actuals")
    with pytest.raises(requests.HTTPError, match="current version"):
        delta_sharing.load_as_pandas(f"{acme}.forecast", version=0)

    desk.command("run", "--now", (NOW + timedelta(days=2)).isoformat())
    later = {"op": "literal", "value": "2026-06-03T00:00:00Z", "valueType": "timestamp"}
    hint = {
        "op": "greaterThan",
        "children": [{"op": "column", "name": "delivery_start", "valueType": "timestamp"}, later],
    }
    assert (
        delta_sharing.load_as_pandas(
            f"{acme}.forecast", jsonPredicateHints=json.dumps(hint)
        ).issued_at.nunique()
        == 1
    )
    assert delta_sharing.load_as_pandas(f"{acme}.forecast").issued_at.nunique() == 2


def through_the_client(event):
    """Builds the event from the library's own classes, which check it, and gives what they serialize."""
    made = {"producer": event["producer"]}

    def output(name, namespace, facets, outputFacets):
        lineage = {
            column: column_lineage_dataset.Fields(
                [column_lineage_dataset.InputField(**field) for field in of["inputFields"]]
            )
            for column, of in facets["columnLineage"]["fields"].items()
        }
        fields = [schema_dataset.SchemaDatasetFacetFields(**field) for field in facets["schema"]["fields"]]
        statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
        return event_v2.OutputDataset(
            namespace,
            name,
            facets={
                "schema": schema_dataset.SchemaDatasetFacet(fields, **made),
                "columnLineage": column_lineage_dataset.ColumnLineageDatasetFacet(lineage, **made),
            },
            outputFacets={
                "outputStatistics": statistics(outputFacets["outputStatistics"]["rowCount"], **made)
            },
        )

    rebuilt = event_v2.RunEvent(
        eventType=event_v2.RunState(event["eventType"]),
        eventTime=event["eventTime"],
        run=event_v2.Run(**event["run"]),
        job=event_v2.Job(**event["job"]),
        inputs=[event_v2.InputDataset(**dataset) for dataset in event["inputs"]],
        outputs=[output(**dataset) for dataset in event["outputs"]],
        **made,
    )
    return Serde.to_dict(rebuilt)


def without_empties(value):
    if isinstance(value, dict):
        return {key: without_empties(item) for key, item in value.items() if item not in ([], {})}
    return [without_empties(item) for item in value] if isinstance(value, list) else value


def test_a_run_sends_events_that_the_openlineage_library_would_have_written(tmp_path, spawn):
    posted = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            posted.append((self.path, self.headers["Authorization"], body))
            self.send_response(201)
            self.send_header("Content-Length", "0")
            self.end_headers()

    collector = HTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    desk = Desk(tmp_path, spawn, '[lineage]\nfile = "events.jsonl"\n').fill(NOW)
    events = [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]
    steps = ["base", "check", "sum", "forecast", "actuals", "portfolio_actuals"]
    assert [event["job"]["name"] for event in events[1::2]] == steps
    for event in events:
        assert without_empties(through_the_client(event)) == without_empties(event)
    [forecast] = [output for output in events[7]["outputs"] if output["name"] == f"{desk.lake}/gold/forecast"]
    assert forecast["outputFacets"]["outputStatistics"]["rowCount"] == 2 * 48
    base = {"namespace": "file", "name": f"{desk.lake}/gold/base_forecast", "field": "base_mw"}
    assert base in forecast["facets"]["columnLineage"]["fields"]["mean_mw"]["inputFields"]

    url = f'url = "http://127.0.0.1:{collector.server_port}"\napi_key_env = "KEY"\n'
    desk.config.write_text(desk.config.read_text() + url)
    spawn(
        os.environ["GATECAST_BIN"], "--config", desk.config, "run", "--trigger", "every=1h", env={"KEY": "k"}
    )
    until(lambda: len(posted) >= 2, "events")
    collector.shutdown()
    assert [(path, key, body["eventType"]) for path, key, body in posted[:2]] == [
        ("/api/v1/lineage", "Bearer k", kind) for kind in ["START", "COMPLETE"]
    ]


def test_forecasts_go_on_while_the_lineage_endpoint_answers_nothing(tmp_path, spawn):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        desk = Desk(tmp_path, spawn, f'[lineage]\nurl = "http://127.0.0.1:{deaf.getsockname()[1]}"\n').fill(
            NOW
        )
        job = spawn(os.environ["GATECAST_BIN"], "--config", desk.config, "run", "--trigger", "every=1s")
        # The queue fills only if runs outpace the requests that time out.
        until(lambda: "lineage events were dropped" in job.log(), "a full queue")
        assert job.stop() == 0
    assert set(DeltaTable(desk.lake / "ops/runs").to_pandas(engine="datafusion").outcome) <= {"ok", "stopped"}
