"""The built-in package beside a checkout."""

import ast
import json

import pandas as pd
import pytest

from harness import api
from harness.errors import UsageError
from harness.portable import aiter_tree, catalog
from tests.aiter.cases import SHAPES
from tests.conftest import ROOT

PACKAGE = aiter_tree.BUILTIN / "aiter"
REFUSED = {"fused_moe_1stage", "asm_stage1", "fmoe_g1u1", "moe_stage1_g1u1"}  # these take anything
REFUSED |= {"flydsl_moe_stage1", "flydsl_moe_stage2", "_flydsl_stage2_wrapper"}
SURVEY = """
import importlib, inspect, json
from harness.portable import journal
for path in {paths}:
    module, _, name = path.rpartition(".")
    parameters = inspect.signature(getattr(importlib.import_module(module), name)).parameters
    journal.note(json.dumps([path, list(parameters)]))
"""


def test_parameters_have_aiters_names_in_aiters_order(checkout, tmp_path):
    theirs = {}
    for file in PACKAGE.rglob("*.py"):
        module, text = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts), file.read_text()
        for node in ast.parse((checkout / file.relative_to(PACKAGE.parent)).read_text()).body:
            public = isinstance(node, ast.FunctionDef) and not node.name.endswith("_fake") and node.name not in REFUSED
            if public and any(mark in text for mark in (f"def {node.name}(", f"\n{node.name} =", f" as {node.name}\n")):
                theirs[f"{module}.{node.name}"] = [argument.arg for argument in node.args.args]
    del theirs["aiter.jit.utils.torch_guard.torch_compile_guard"]  # takes keywords only
    source = (ROOT / "candidates/mm/aiter_stock.py").read_text() + SURVEY.format(paths=list(theirs))
    (tmp_path / "survey.py").write_text(source)
    (run,) = api.check(tmp_path / "survey.py", shapes=[SHAPES["mm"]], settings=api.Settings(device="cpu"))
    assert run.status == "pass", run.message
    ours = dict(json.loads(note) for note in run.notes if note.startswith("["))
    assert len(theirs) > 50
    assert {name: (ours[name], wanted) for name, wanted in theirs.items() if ours[name][: len(wanted)] != wanted} == {}


def test_tuning_tables_are_parts_of_aiters(checkout):
    for file in PACKAGE.rglob("*.json"):
        assert json.loads(file.read_text()) == json.loads((checkout / "aiter" / file.relative_to(PACKAGE)).read_text())
    for file in PACKAGE.rglob("*.csv"):
        ours, theirs = pd.read_csv(file), pd.read_csv(checkout / "aiter" / file.relative_to(PACKAGE))
        assert list(ours) == list(theirs)
        assert len(ours.astype(theirs.dtypes).merge(theirs.drop_duplicates())) == len(ours)


def test_the_catalog_is_up_to_date(checkout):
    assert catalog.survey(checkout) == catalog.LIST.read_text()


def test_a_checkout_may_be_named_by_its_package(checkout):
    assert aiter_tree.locate(checkout / "aiter", rocm=False).root == checkout.resolve()


@pytest.mark.parametrize(("name", "says"), [("absent", "is not a folder"), (".", "optCompilerConfig.json")])
def test_a_folder_that_is_no_checkout_is_bad_usage(tmp_path, name, says):
    with pytest.raises(UsageError, match=says):
        aiter_tree.locate(tmp_path / name, rocm=False)
