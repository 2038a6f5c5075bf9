"""What the judges' tests share. They import it before pytest loads its fixtures, hence PYTEST_DONT_REWRITE."""

import json
import zlib

import pytest

from fixtures import judges
from fixtures.judge_servers import MockServer
from fixtures.reports import reports
from scorefleet.metrics.judges import green
from scorefleet.models.llm import server

REFERENCES, (PREDICTIONS,) = reports(200)


class StandInJudges:
    def __init__(self, folder):
        self.folder = folder
        self.package = judges.write_packages(folder / "packages")

    @property
    def green(self):
        return judges.write_judge(self.folder / "green", judges.brief_green())

    @property
    def crimson(self):
        return judges.write_judge(self.folder / "crimson", judges.brief_crimson())

    def spec(self, name, *options):
        return ",".join([f"{name}:model={getattr(self, name)}", f"package={self.package}", *options])


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return StandInJudges(tmp_path_factory.mktemp("judges"))


@pytest.fixture
def serve(monkeypatch):
    """Starts mock servers, with the pauses between tries made short."""
    monkeypatch.setattr(server, "FIRST_PAUSE_SECONDS", 0.005)
    for variable in server.KEY_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    started = []

    def start(respond=None, **options):
        started.append(MockServer(respond or verdict_for, **options))
        return started[-1]

    yield start
    for mock in started:
        mock.stop()


def green_verdict(errors, matches):
    lines = "".join(f"\n{kind}: {count}." for kind, count in zip(green.ERRORS.values(), errors, strict=True))
    zeros = "".join(f"\n{kind}: 0." for kind in green.ERRORS.values())
    sections = [f"{green.SIGNIFICANT}{lines}", f"{green.INSIGNIFICANT}{zeros}", f"{green.MATCHED}\n{matches}. Heart."]
    return "\n\n".join([f"{green.EXPLANATION}\nThey differ in zebra.", *sections])


def crimson_verdict(matched, total):
    findings = [{"id": f"R{number}", "clinical_significance": "urgent"} for number in range(total)]
    matches = [{"ref_id": finding["id"]} for finding in findings[:matched]]
    answer = {"reference_findings": findings, "predicted_findings": [], "matched_findings": matches, "errors": {}}
    return json.dumps(answer)


def verdict_for(body):
    """One that depends on the prompt alone."""
    number = zlib.crc32(json.dumps(body.get("messages") or body["prompt"]).encode())
    return crimson_verdict(number % 7, 7) if "messages" in body else green_verdict([number % 5] * 6, number % 7)


def write_rows(path, texts, column):
    path.write_text("".join(json.dumps({"id": f"r{row}", column: text}) + "\n" for row, text in enumerate(texts)))
    return path
