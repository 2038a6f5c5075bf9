"""What the report ranks by, and how it names and folds many checkpoints."""

import base64
import re
from xml.etree import ElementTree

import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.inputs.checkpoint_names import run_and_step, run_names
from scorefleet.report.page import render_page
from scorefleet.report.question import Question
from scorefleet.storage.run_dir import RunDir

REFERENCES, SYSTEMS = reports(40, systems=3)


@pytest.mark.parametrize(
    "names",
    [
        {"base/checkpoint-500/val_preds": "base", "large/checkpoint-500/val_preds": "large"},
        {"out/lr3/epoch=2-step=500": "lr3", "out/lr5/epoch=2-step=500": "lr5"},
        {"base_step100": "base", "base/seed_1/global_step_7": "base/seed_1"},
        {"ckpt-5/beam": "beam", "ckpt-5/greedy": "greedy"},
        {"step-5": "checkpoints"},
        {"a/step-5": "a/step-", "a/ckpt-5": "a/ckpt-"},
    ],
)
def test_runs_are_named_as_people_would(names):
    assert list(run_names([run_and_step(system)[0] for system in names]).values()) == list(names.values())


def test_bleu_4_ranks_unless_a_score_is_named(cli, tmp_path):
    """The words in another order win BLEU-1 and lose BLEU-4."""
    systems = {"shuffled": [" ".join(sorted(text.split())) for text in REFERENCES], "fluent": SYSTEMS[2]}
    (tmp_path / "p.yaml").write_text(
        "metrics: [{metric: coco-bleu, scores: {BLEU-1: coco-bleu-1, BLEU-4: coco-bleu-4}}]"
    )
    scorefleet.score(systems, REFERENCES, preset=tmp_path / "p.yaml", out=tmp_path / "run")
    for options, verdict in (([], "fluent</b> has the best BLEU-4"), (["--score", "BLEU-1"], "shuffled</b> has")):
        cli("report", "run", *options)
        assert verdict in (tmp_path / "run/report.html").read_text()
    assert cli("diff", "run", "shuffled", "fluent").out.startswith("BLEU-4")


def test_charts_are_sound_where_all_is_equal(tmp_path):
    for run, names in (("curves", ["epoch=0.25", "epoch=0.5", "a\0<b>"]), ("dots", ["a\0<b>&"])):
        scorefleet.score(dict.fromkeys(names, REFERENCES), REFERENCES, "chrf", out=tmp_path / run)
        (picture,) = re.findall(r'base64,([^"]+)"', render_page(RunDir(tmp_path / run), Question(), 0))
        svg = base64.b64decode(picture).decode()
        assert ("100" in "".join(ElementTree.fromstring(svg).itertext()), "nan" in svg) == (True, False)


def test_many_checkpoints_fold_away_and_the_chosen_one_is_marked(tmp_path):
    names = [f"{run}/checkpoint-{step}/val_preds" for run in ("base", "large") for step in range(20)]
    for test_set, references, best in (("val", REFERENCES, 7), ("test", SYSTEMS[1], 30)):
        systems = dict.fromkeys(names, SYSTEMS[0]) | {names[best]: references}
        scorefleet.score(systems, references, "chrf", out=tmp_path / "run", test_set=test_set)
    page = render_page(RunDir(tmp_path / "run"), Question(chosen_on="val"), 0)
    assert re.findall(r"</i>([^<]*)", page) == ["base", "large"] * 2
    assert f"<b>{names[7]}</b>, chosen on val" in page
    unfolded = re.sub("<details>.*?</details>", "", page, flags=re.DOTALL)
    assert (names[39] in page, names[39] in unfolded) == (True, False)


def test_a_page_replaces_no_file_of_a_run(cli, tmp_path):
    scorefleet.score(["clear"], ["clear"], "chrf", out=tmp_path / "kept")
    codes = [cli("report", "kept", "-o", f"kept/{name}").code for name in ("manifest.json", "a.html", "a.html")]
    assert codes == [2, 0, 0]
