import pytest
from torch import nn

from uda import UserError
from uda.config.files import as_plain, load_config, named_files
from uda.pipeline.recipes import TrainOptions, choose_config
from uda.pipeline.validation import check_config
from uda.studies.plan import plan_study
from uda.trained.model_file import read_model_config, save_model


@pytest.mark.parametrize("name", named_files("configs"))
def test_shipped_configs_are_valid_and_survive_dumping(name):
    cfg = load_config(name)
    check_config(cfg)
    assert as_plain(load_config(None, as_plain(cfg))) == as_plain(cfg)


@pytest.mark.parametrize("name", named_files("studies"))
def test_shipped_studies_have_distinct_valid_rows(name):
    plan, reference, _ = plan_study(named_files("studies")[name], None, 1.0)
    assert len({str(as_plain(cfg)) for cfg in plan.values()}) == len(plan)
    assert reference in {row for _, row, _ in plan}


@pytest.mark.parametrize(
    "name", ["pdam/{}_cpu", "stainteacher/{}_cpu", "stainteacher/{}_dense", "stainteacher/{}_best"]
)
def test_both_targets_share_one_recipe(name):
    tnbc, kumar = (as_plain(load_config(name.format(target))) for target in ("tnbc", "kumar"))
    assert [key for key in tnbc if tnbc[key] != kumar[key]] == ["DATA"]


def test_a_python_tag_is_refused_and_nothing_runs(tmp_path):
    (tmp_path / "base.yaml").write_text(f"SEED: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    (tmp_path / "a.yaml").write_text("_BASE_: base.yaml")
    with pytest.raises(UserError, match=r"base\.yaml.*plain YAML"):
        load_config(str(tmp_path / "a.yaml"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["SOLVER.MAX_ITERS", "5"], "Did you mean SOLVER.MAX_ITER?"),
        (["SOLVER.MAX_ITER", "many"], "SOLVER.MAX_ITER cannot be 'many'"),
        (["SOLVER.MAX_ITER"], "KEY VALUE pairs"),
        (["INPUT.SIZE", "100"], "a multiple of 32"),
        (["--schedule", "0"], "SCHEDULE is 0"),
        (["MODEL.ADAPTATION.LEVELS", "[ImageLvl]"], "Did you mean ImageLevel?"),
        (["--config", "pdam/tnbc-cpu"], "Did you mean pdam/tnbc_cpu?"),
        ([], "--target"),
        (["--config", "pdam/demo"], "--source"),
    ],
)
def test_mistakes_name_their_cure(cli, tmp_path, arguments, expected):
    assert expected in cli("train", "--output", tmp_path, *arguments, status=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("SEED: 1\nSEED: 2", "SEED is given twice"),
        ("rows: {a: {}, a: {SEED: 1}}", "a is given twice"),
        ("SOLVER: {MAX_ITER: 1}\nSOLVER.MAX_ITER: 2", "SOLVER.MAX_ITER is given twice"),
        ("SEED: .inf", "SEED cannot be"),
        ("SEED: &a [*a]", "over 100,000 values"),
    ],
)
def test_an_ambiguous_or_endless_file_is_refused(tmp_path, content, cause):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(UserError, match=cause):
        load_config(str(tmp_path / "a.yaml"))


def test_values_are_read_as_people_type_them(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "_BASE_: pdam/tnbc_cpu\r\nSOLVER:\r\n  BASE_LR: 1e-4\r\n  MAX_ITER: 1e3", encoding="utf-8-sig"
    )
    cfg = load_config(
        str(tmp_path / "a.yaml"), {"INPUT.SCALES": "(1, 2)", "MODEL.SEMANTIC_ON": "False", "DATA.CHANNEL": 0}
    )
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.MAX_ITER, cfg.INPUT.SCALES) == (1e-4, 1000, [1, 2])
    assert (cfg.MODEL.SEMANTIC_ON, cfg.DATA.CHANNEL) == (False, "0")


def chosen(**options):
    return choose_config(TrainOptions(target="images", **options))


def starting_model(folder, config, settings):
    save_model(folder / "model.safetensors", nn.Linear(1, 1), load_config(config, settings))
    return folder


def test_flags_outrank_the_config_which_outranks_the_starting_model_and_the_defaults(tmp_path):
    own = {"TEST": {"TILE": 256, "VIEWS": 2, "SCORE_THRESHOLD": 0.2}, "MODEL.DENSE.WIDTHS": [4, 4, 4, 4], "SEED": 7}
    model = starting_model(
        tmp_path, "stainteacher/dense", own | {"TEACHER.MASK_THRESHOLD": 0.7, "MODEL.DEVICE": "cuda"}
    )
    (tmp_path / "a.yaml").write_text("_BASE_: stainteacher/adapt\nTEST: {VIEWS: 3, SCORE_THRESHOLD: 0.3}")
    cfg = chosen(init=model, config=str(tmp_path / "a.yaml"), settings={"TEST.SCORE_THRESHOLD": 0.4})
    assert (cfg.TEST.TILE, cfg.TEST.VIEWS, cfg.TEST.SCORE_THRESHOLD) == (256, 3, 0.4)
    assert (cfg.MODEL.DENSE.WIDTHS, cfg.TEACHER.MASK_THRESHOLD) == ([4, 4, 4, 4], 0.7)
    assert (cfg.SEED, cfg.MODEL.DEVICE) == (0, "auto")
    by_flag = as_plain(chosen(init=model))
    assert by_flag["TEACHER"]["MASK_THRESHOLD"] == 0.7
    assert by_flag == as_plain(chosen(settings={"MODEL.INIT": model}))
    assert by_flag == as_plain(chosen(init=model, config="stainteacher/adapt"))


def test_the_adapting_recipe_is_the_default_run_in_a_command_and_in_a_study(tmp_path):
    default = chosen(test="labelled")
    assert as_plain(default.TEST) == as_plain(read_model_config("nuclei").TEST)
    assert as_plain(chosen(test="labelled", config="stainteacher/adapt")) == as_plain(default)
    data = {"DATA.TARGET": default.DATA.TARGET, "DATA.TEST": default.DATA.TEST}
    (tmp_path / "study.yaml").write_text(f"settings: {data}\nrows: {{adapted: stainteacher/adapt}}")
    assert [as_plain(cfg) for cfg in plan_study(tmp_path / "study.yaml", None, 1.0).configs.values()] == [
        as_plain(default)
    ]


def test_a_recipe_that_was_not_asked_for_yields_to_the_starting_model(tmp_path):
    model = starting_model(tmp_path, "stainteacher/cpu", {"MODEL.SEMANTIC_ON": False, "TEST.VIEWS": 2})
    cfg = chosen(init=model)
    assert (cfg.MODEL.SEMANTIC_ON, cfg.TEST.VIEWS, cfg.SOLVER.MAX_ITER) == (False, 2, 800)
