import json
import runpy
from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import recordbeam as rb

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(("name", "width"), [("recommender", 302), ("click_log", 13 + 2**18)])
def test_a_recipe_gives_a_dataset_that_a_model_learns_from(name, width, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / name / "sample.py"))
    result = json.loads(cli("build", "--recipe", EXAMPLES / name / "recipe.yaml", "--json").stdout)
    assert result["sagemaker"]["hyperparameters"]["feature_dim"] == width
    model = LogisticRegression(C=0.1, solver="liblinear").fit(*rb.read("out/train"))
    x, y = rb.read("out/test")
    assert roc_auc_score(y, model.decision_function(x)) > 0.75
