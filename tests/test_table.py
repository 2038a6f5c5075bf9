"""`table`, and a simulation of its test between arms of seeds."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.report.table import Seeds
from scorefleet.stats import bootstrap, seeds

REFERENCES, SYSTEMS = reports(120, systems=6)
SEEDED = ("--seeds", "seed_*", "--baseline", "base")


def mixed(low, high, seed):
    choices = np.random.default_rng(seed).integers(low, high + 1, len(REFERENCES))
    return [SYSTEMS[choice][row] for row, choice in enumerate(choices)]


@pytest.fixture
def result(tmp_path):
    systems = {f"base/seed_{seed}": mixed(0, 1, seed) for seed in range(3)}
    systems |= {f"ours/seed_{seed}": mixed(4, 5, seed) for seed in range(3)}
    # Better than the base on these rows, but only by the luck of one seed.
    systems |= {"lucky/seed_0": mixed(0, 1, 7), "lucky/seed_1": mixed(0, 1, 8), "lucky/seed_2": SYSTEMS[5]}
    return scorefleet.score(systems | {"prior": SYSTEMS[0]}, REFERENCES, ["chrf", "ter"], out=tmp_path / "run")


def test_an_arm_is_the_mean_of_its_seeds(cli, result):
    records = cli("table", "run", *SEEDED, "--scale", "ter=0.01", "--format", "json").records
    cells = {(record["system"], record["score"]): record for record in records}
    assert [system for system, score in cells if score == "ter"] == ["base", "ours", "lucky", "prior"]
    for score, scale in (("chrf", 1), ("ter", 0.01)):
        values = [scale * result[f"ours/seed_{seed}", score] for seed in range(3)]
        ours = cells["ours", score]
        assert (ours["value"], ours["sd"], ours["seeds"]) == pytest.approx((np.mean(values), np.std(values, ddof=1), 3))
        assert [system for system, label in cells if label == score and cells[system, label]["best"]] == ["ours"]
        assert ours["p_value"] < 0.05 < cells["lucky", score]["p_value"]
    assert (cells["base", "ter"]["p_value"], cells["prior", "ter"]["sd"]) == (None, None)


def test_without_seeds_the_test_is_that_of_compare(cli, result):
    asked = ("run", "--baseline", "prior", "--score", "ter", "--format", "json")
    ours, theirs = ([record["p_value"] for record in cli(name, *asked).records] for name in ("table", "compare"))
    assert ours == [*theirs[:-1], None]
    assert {record["p_value"] for record in cli("table", "run", "--format", "json").records} == {None}


def test_formats(cli, result):
    asked = ("table", "run", *SEEDED, "--system", "ours", "--digits", "1", "--format")
    head, _, base, ours, _, legend = cli(*asked, "markdown").out.splitlines()
    assert head == "| system | chrf ↑ | ter ↓ |"
    assert re.fullmatch(r"\| base( \| \d+\.\d ± \d\.\d){2} \|", base)
    assert re.fullmatch(r"\| ours( \| \*\*\d+\.\d\*\* ± \d\.\d\\\*){2} \|", ours)
    assert "3 seeds" in legend
    assert re.search(r"\\toprule.*downarrow.*\\midrule.*\\textbf.*\\bottomrule", cli(*asked, "latex").out, re.DOTALL)
    assert re.search(r"ours +\[\d+\.\d\] ± \d\.\d\*", cli(*asked, "table").out)


@pytest.mark.parametrize(
    "wrong",
    ["--seeds fold_*", "--seeds */seed_*", "--baseline ours", "--score x", "--scale x=2", "--scale 0", "--system x"],
)
def test_a_mistake_is_refused(cli, result, wrong):
    refused = cli("table", "run", *wrong.split())
    assert (refused.code, refused.out) == (2, "")


@pytest.mark.parametrize(
    ("pattern", "system", "arm"),
    [
        ("seed_*", "base/seed_10/test", "base/test"),
        ("seed*", "seed_0-large", "large"),
        ("seed*", "base_seed42_lr3", "base_lr3"),
        ("_s*", "base_small_s1", "base_small"),
        ("seed*", "reseeded", None),
        ("run*", "run1", "run*"),
    ],
)
def test_only_the_seed_leaves_a_name(pattern, system, arm):
    assert Seeds(pattern).arm_of(system) == arm


def test_any_name_stays_text_in_latex(cli, tmp_path):
    names = [r"\input{x} 50% & $a_b^2$ #~", "[x]", "*", 'a--b\n"<|>`', "β≤é ą 模型🙂"]
    for test_set, references in (("val_1", REFERENCES), ("[test]", SYSTEMS[0])):
        scorefleet.score(
            dict(zip(names, SYSTEMS, strict=False)), references, "chrf", out=tmp_path / "run", test_set=test_set
        )
    table = cli("table", "run", "--baseline", names[3], "--format", "latex").out
    assert r"\textbackslash{}input\{x\} 50\% \& \$a\_b" in table
    assert table.count(r"\midrule") == 2
    if not shutil.which("pdflatex"):
        pytest.skip("LaTeX is not installed")
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{table}\\end{{document}}\n")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], input=b"", capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout[-500:]


@pytest.mark.parametrize("count", [2, 3, 5])
def test_the_test_between_arms_holds_its_level(monkeypatch, count):
    """A row's score is its own difficulty, how it suits the arm, the seed's luck, and noise."""
    monkeypatch.setattr(seeds, "_DRAWS", 1000)
    rows = 100
    weights = bootstrap.resamples(rows)[:300].T / rows
    rng = np.random.default_rng(count)

    def rate(first_sd, second_sd, gain=0.0, trials=500):
        found = []
        for _ in range(trials):
            difficulty = rng.gamma(2, size=rows)
            arms = []
            for mean, sd in ((0, first_sd), (gain, second_sd)):
                scores = difficulty + rng.normal(0, 0.5, rows) + rng.normal(mean, sd, (count, 1))
                scores += rng.normal(size=scores.shape)
                arms.append(seeds.Arm(scores.mean(axis=1), scores @ weights))
            found.append(seeds.arm_p_values(arms, 0)[1] < 0.05)
        return np.mean(found)

    # 6.5% is the level and the simulation's own error. With seeds this noisy, the rows alone would give over 40%.
    assert max(rate(0, 0), rate(0.15, 0.15), rate(1, 1), rate(1, 0.1)) <= 0.065
    assert rate(0.15, 0.15, gain={2: 2.0, 3: 1.0, 5: 0.6}[count], trials=100) > 0.85


def test_marks_that_rest_on_few_rows_come_with_a_note(cli, tmp_path):
    scorefleet.score({"a": ["clear", "no"], "b": ["xyz", "z"]}, ["clear", "no"], "chrf", out=tmp_path / "few")
    assert "fewer than 30" in cli("table", "few", "--baseline", "a").err
