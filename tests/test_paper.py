import json

import pytest
from scipy.stats import ttest_ind

from helpers import ncg, paint_folders
from ncg_sdk.errors import DataError
from ncg_training import make_recipe, paper
from ncg_training.paper.report import Figure


def test_figures_agree_with_scipy():
    ours, theirs = [0.8, 0.82, 0.81], [0.7, 0.76, 0.79]
    figure = Figure.of(ours, theirs)
    assert (figure.mean, figure.deviation) == pytest.approx((0.81, 0.01))
    assert figure.p == pytest.approx(ttest_ind(ours, theirs, equal_var=False).pvalue)
    assert str(Figure.of([1, 1], [1, 1])) == "100.0 ± 0.0"


def test_one_command_runs_every_experiment(tiny_encoder, tmp_path):
    paint_folders(tmp_path / "train", each=12)
    paint_folders(tmp_path / "test", each=4, first_seed=20)
    options = ["--encoder", tiny_encoder, "--repeats", 2, "--epochs", 20, "--learning-rate", 0.05, "--json"]
    result = ncg("reproduce", "--data", tmp_path, *options)
    tables = {name: {row["name"]: row for row in rows} for name, rows in json.loads(result.stdout)["tables"].items()}
    assert [len(rows) for rows in tables.values()] == [6, 6, 4, 6, 6, 6, 6]
    assert tables["baselines"]["NCG DRL"]["curve"] == tables["ablation"]["both"]["curve"]
    assert min(tables["baselines"][name]["top1"]["mean"] for name in ("multi-class", "NCG PSM", "masked probe")) > 0.6
    # With no edges and nothing masked, being told the priors cannot reach the labels.
    assert tables["weights"]["zero"]["top1"]["mean"] == tables["weights"]["zero"]["top1_all_priors"]["mean"]
    curve = tables["curve"]["masked probe"]["curve"]
    assert (len(curve), curve) == (26, sorted(curve))


def test_it_needs_a_split_to_measure_on(colour_data, tiny_encoder):
    with pytest.raises(DataError, match="train/ and test/"):
        paper.reproduce(colour_data, None, tiny_encoder, make_recipe("paper"))
