"""`diff` and its page."""

import html
import json
import re
from collections import Counter

import numpy as np
import pytest

import scorefleet
from fixtures.reports import reports

REFERENCES, (FIRST, SECOND) = reports(30, systems=2)
SECOND[3] = "<script>alert(1)</script> No effusion."
SECOND[4] = ""
IDS = [f"s{row}" for row in range(30)]


@pytest.fixture
def scored(tmp_path):
    for name, column, texts in (
        ("r", "reference", REFERENCES),
        ("a", "prediction", FIRST),
        ("b", "prediction", SECOND),
    ):
        rows = (json.dumps({"id": key, column: text}) for key, text in zip(IDS, texts, strict=True))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    files = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    return lambda *metrics: scorefleet.score(files, tmp_path / "r.jsonl", metrics, out=tmp_path / "run")


@pytest.mark.parametrize(("score", "sign"), [("chrf", 1), ("ter", -1)])
def test_the_largest_loss_comes_first(cli, scored, score, sign):
    a, b = scored("chrf", "ter").rows[score].to_numpy().reshape(2, -1)
    order = np.argsort(sign * (b - a), kind="stable")
    records = cli("diff", "run", "a", "b", "--score", score, "--top", "3", "--format", "json").records
    assert [(record["id"], record["a"], record["b"], record["difference"]) for record in records] == [
        (IDS[row], a[row], b[row], b[row] - a[row]) for row in [*order[:3], *order[-3:]]
    ]
    assert f"worse on {np.count_nonzero(sign * (b - a) < 0)}," in cli("diff", "run", "a", "b", "--score", score).out
    assert cli("diff", "run", "a", "a", "--format", "json").records == []
    assert cli("diff", "run", "a", "a", "-o", "same.html").code == 0


def test_findings_are_counted_as_the_metric_counts_them(cli, scored, stand_ins, tmp_path):
    result = scored(f"{stand_ins.chexbert()},uncertain=negative")
    for name in "rab":
        (tmp_path / f"{name}.jsonl").unlink()
    counts = cli("diff", "run", "a", "b", "--by-finding", "--format", "json").records
    assert len(counts) == 14
    for each in counts:
        for system in "ab":
            hits = each["references"] - each[f"{system}_missed"]
            expected = [result[system, f"chexbert-{each['finding']}-{name}"] for name in ("recall", "precision")]
            totals = each["references"], hits + each[f"{system}_invented"]
            assert [hits / max(total, 1) for total in totals] == pytest.approx(expected)
    rows = cli("diff", "run", "a", "b", "--score", "sembscore", "--top", "30", "--format", "json").records
    assert Counter(name for row in rows for name in row["b_missed"]) == +Counter(
        {each["finding"]: each["b_missed"] for each in counts}
    )
    assert cli("diff", "run", "a", "b", "--score", "chexbert-edema-f1").code == 2


def test_only_the_page_has_words(cli, scored, stand_ins, tmp_path, encoded):
    radgraph = stand_ins.radgraph()
    scored("chrf", radgraph)
    encoded.clear()
    for form in ("table", "json", "csv", "markdown", "latex"):
        said = cli("diff", "run", "a", "b", "--format", form)
        assert (said.code, re.search("lung|heart|effusion", said.out + said.err, re.IGNORECASE)) == (0, None)
    assert not encoded
    assert cli("diff", "run", "a", "b", "--top", "1", "-o", "page.html").code == 0
    assert 0 < sum(encoded) <= 6, "only the rows that are shown are labelled"

    assert cli("diff", "run", "a", "b", "--top", "30", "--entity-rows", "all", "-o", "page.html").code == 0
    page = (tmp_path / "page.html").read_text()
    assert ((tmp_path / "page.html").stat().st_mode & 0o077, "<script" in page) == (0, False)
    shown = html.unescape(re.sub("<[^>]*>", "", page))
    assert all(text in shown for text in REFERENCES + FIRST + SECOND)
    expected, found = (
        [{(entity["text"].lower(), entity["label"]) for entity in graph} for graph in graphs]
        for graphs in (scorefleet.label(texts, radgraph)["radgraph"].to_pylist() for texts in (REFERENCES, SECOND))
    )
    missed = Counter(entity for ours, theirs in zip(expected, found, strict=True) for entity in ours - theirs)
    table = re.search("Most often missed.*?</table>", page, re.DOTALL)[0]
    listed = [re.findall(r">([^<>\n]+)<", row) for row in table.split("<tr>")[2:]]
    assert len(listed) == 15
    counts = {(words, label.replace("::", ", ")): count for (words, label), count in missed.items()}
    assert all(counts.get((html.unescape(words), label), 0) == int(b) for words, label, _, b in listed)
    marked = {html.unescape(words).lower() for words in re.findall(r'class="missed-b" [^>]*>([^<]+)', page)}
    assert len(marked & {words for words, _ in missed}) > 0.8 * len(marked)


def test_radcliq_is_explained_by_its_base_and_its_own_radgraph(cli, scored, stand_ins, tmp_path):
    scored(stand_ins.radcliq())
    asked = "diff run a b --score radcliq-v1-inverse --top 1 --format json -o page.html"
    worse, better = cli(*asked.split()).records
    assert (worse["score"], worse["difference"] > 0 > better["difference"]) == ("radcliq-v1", True)
    assert "Most often missed" in (tmp_path / "page.html").read_text()


def test_the_page_does_without_a_model_that_is_gone(cli, scored, stand_ins, tmp_path):
    model = re.search("model=([^,]+)", stand_ins.radgraph())[1]
    link = tmp_path / model.rpartition("/")[2]
    link.symlink_to(model)
    scored(stand_ins.radgraph().replace(model, str(link)))
    link.unlink()
    said = cli("diff", "run", "a", "b", "-o", "page.html")
    assert (said.code, "no entities" in said.err, "<mark" in (tmp_path / "page.html").read_text()) == (0, True, False)


def test_refusals(cli, scored, tmp_path):
    scored("chrf")
    before = (tmp_path / "a.jsonl").read_text()
    for wrong in ("a c", "a b --score bleu", "a b -o run/p.html", "a b -o a.jsonl", "a b -o .", "a b --by-finding"):
        assert cli("diff", "run", *wrong.split()).code == 2, wrong
    assert (tmp_path / "a.jsonl").read_text() == before
    (tmp_path / "a.jsonl").write_text(before.replace("lung", "liver"))
    assert "has changed" in cli("diff", "run", "a", "b", "-o", "page.html").err
    assert not list(tmp_path.rglob("*.html"))
