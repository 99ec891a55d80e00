"""The report holds the right numbers, keeps names as text, and reads the data once."""

import re
from collections import Counter
from html.parser import HTMLParser

import dask
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from sklearn.linear_model import LogisticRegression

import xassess as xa

pytestmark = pytest.mark.usefixtures("figures")

rng = np.random.default_rng(0)
COORDS = {"time": pd.date_range("2020", periods=200), "lat": [0, 60], "lon": [0, 10]}
OBS = xr.DataArray(rng.normal(0, 2, (200, 2, 2)), COORDS, name="t", attrs={"units": "K"})
PRED = OBS + rng.normal(0.5, 1, OBS.shape)
SERIES = {"lat": 0, "lon": 0, "drop": True}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.rows, self.links = [], {}, [], []
        self.feed(path.read_text("utf-8"))
        self.prose, self.captions = " ".join(self.texts["p"]), self.texts["figcaption"]
        assert "Not drawn" not in self.prose

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.rows += [[]] * (tag == "tr")
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1], []).append(text)
            if self.tags[-1] in ("th", "td"):
                self.rows[-1].append(text)

    def row(self, *start):
        return next(row[len(start) :] for row in self.rows if tuple(row[: len(start)]) == start)


def numbers(cell):
    return [float(x) for x in re.findall(r"[-+]?[\d.]+", cell.replace("−", "-"))]


@pytest.fixture
def report(tmp_path):
    return lambda a, **options: Page(a.report(tmp_path / "report.html", **options))


def test_numbers_comparison_and_methods_from_one_read(report):
    reads = Counter()

    def read(block, name, block_id=None):
        reads[name, block_id] += 1
        return block

    def lazy(side, name):
        data = side.chunk(time=50).data
        return side.copy(data=data.map_blocks(read, name, meta=data._meta))

    rough = (OBS + 3 * (PRED - OBS)).where(OBS.time.dt.day > 1)
    models = {"rough": lazy(rough, "rough"), "fine": lazy(PRED, "fine")}
    a = xa.assess(models, obs=lazy(OBS[10:], "obs")).bootstrap(200, confidence=0.9)
    page = report(a)
    assert len(reads) == 12 and set(reads.values()) == {1}
    assert plt.get_fignums() == []

    errors = (PRED - OBS).where(rough.notnull())[10:]
    areas = np.sin(np.radians([30, 90])) - np.sin(np.radians([-30, 30]))
    rmse = float((errors**2).weighted(xr.DataArray(areas, dims="lat")).mean() ** 0.5)
    n, _, cell, _ = page.row("fine")
    assert n == "736" and numbers(cell)[0] == pytest.approx(rmse, rel=5e-3)
    limits = a.rmse().sel(model="fine", stat=["lower", "upper"]).values
    assert numbers(cell)[1:] == pytest.approx(limits, rel=5e-3)
    difference, *_, verdict = page.row("fine", "RMSE (K)")
    assert numbers(difference)[0] == pytest.approx(-2 * rmse, rel=5e-3) and verdict == "better"
    assert "10 only in pred, left out" in " ".join(page.texts["li"])
    assert "Of 760 matched positions, 736 were scored and 24 left out" in page.prose
    for fact in ("weighted by cell area", "90% confidence", "200 resamples", "rate of 10%"):
        assert fact in page.prose
    assert page.tags.count("img") == len(page.captions) == 8


def test_chunks_do_not_pile_up_and_progress_shows(report, monkeypatch, capsys):
    held = []

    def count(key, result, graph, state, worker):
        held.append(sum(np.shape(own) == (40,) for own in state["cache"].values() if is_data(own)))

    def is_data(own):
        return isinstance(own, np.ndarray) and own.dtype == np.float32

    monkeypatch.setattr("xassess.plots.report._QUIET_SECONDS", 0)
    values = da.random.default_rng(0).random(2400, "float32", chunks=40)
    obs = xr.DataArray(values, {"time": pd.date_range("2000", periods=2400)})
    with dask.config.set(scheduler="synchronous"), Callback(posttask=count):
        report(xa.assess(obs + 1, obs=obs))
    assert 0 < max(held) < 20  # of 120
    assert "computing" in capsys.readouterr().err


def test_names_stay_text_and_nothing_is_fetched(report):
    name = r"""<script>"'&amp; $\oops{$"""
    obs = OBS.sel(**SERIES).rename(name).assign_attrs(long_name=name, units="<i>$")
    pred = PRED.sel(**SERIES).drop_attrs()
    page = report(xa.assess({name: pred, "<b": pred + 1}, obs=obs), title=name)
    assert not {"script", "i"} & set(page.tags)
    assert page.texts["title"] == page.texts["h1"] == [name]
    assert page.texts["h2"] == [f"{name} (<i>$)"] and page.row(name)[0] == "200"
    assert all(link.startswith("data:") for link in page.links)


def test_each_variable_has_its_chapter(report):
    obs, pred = OBS.sel(**SERIES), PRED.sel(**SERIES)
    a = xa.assess(
        xr.Dataset({"t": pred, "wet": pred > 0}), obs=xr.Dataset({"t": obs, "wet": obs > 0})
    )
    page = report(a)
    assert [title.split()[0] for title in page.texts["h2"]] == ["t", "wet"]
    accuracy = numbers(page.rows[-1][2])[0]
    assert accuracy == pytest.approx(float(((pred > 0) == (obs > 0)).mean()), abs=1e-3)
    assert {"Predictions against observations", "Confusion table"} <= set(page.captions)


def test_figures_suit_the_data(report):
    obs, pred = OBS.sel(**SERIES), PRED.sel(**SERIES)
    members = xa.assess(xr.concat([pred, pred - 1, obs + 1], "member"), obs=obs).ensemble()
    assert "Rank histogram; flat is best" in report(members).captions
    chance = (1 / (1 + np.exp(-pred))).drop_attrs()
    page = report(xa.assess(chance, obs=obs > 0))
    brier = float(((chance - (obs > 0)) ** 2).mean())
    assert "ROC curve" in page.captions
    assert numbers(page.row("200")[0])[0] == pytest.approx(brier, rel=5e-3)
    page = report(xa.assess(["a", "b", "b"] * 9, obs=["a", "a", "b"] * 9))
    assert [numbers(cell)[0] for cell in page.row("a")] == [0.5, 0.667]  # bias ratio and F1


def test_a_classifier_in_cross_validation(report):
    table = pd.DataFrame({"f": PRED.values[:, 0, 0], "wet": OBS.values[:, 0, 0] > 0})
    cv = xa.cross_validate(
        table, LogisticRegression(), target="wet", features=["f"], folds=xa.KFold(3)
    )
    assert cv.assess.count() == 200
    page = report(cv.assess)
    assert {"Confusion table", "ROC curve"} <= set(page.captions)
    assert "held out in cross-validation (KFold" in page.prose


def test_a_doubtful_dim_gives_scores_without_intervals(report):
    obs = xr.DataArray(np.arange(30.0), {"step": np.arange(30)})
    page = report(xa.assess(obs + 2, obs=obs))
    assert page.row("30")[:2] == ["2.00", "2.00"]
    assert "block=1" in page.prose and "confidence" not in page.prose


def test_members_scored_one_by_one_point_to_the_ensemble(report):
    obs = OBS.sel(**SERIES)
    a = xa.assess(xr.concat([PRED.sel(**SERIES), obs + rng.normal(size=200)], "member"), obs=obs)
    assert ".ensemble('member')" in report(a).prose
    assert ".ensemble(" not in report(a.ensemble("member")).prose


def test_two_real_files(report, shared):
    pred, obs = (
        xr.open_dataset(shared(f"fvg_aq_{name}.nc"), chunks={})
        for name in ("forecast_hourly", "obs_o3")
    )
    errors = (pred.o3 - obs.o3).compute()
    bias = report(xa.assess(pred, obs=obs)).row(f"{int(errors.count()):,}")[0]
    assert numbers(bias)[0] == pytest.approx(float(errors.mean()), rel=5e-3)


@pytest.mark.parametrize("name", ["absent/report.html", "data.nc", "."])
def test_a_bad_path_is_refused_before_any_work(name, tmp_path, no_compute):
    with no_compute(), pytest.raises(xa.InputError, match=r"\.html file"):
        xa.assess(PRED.chunk(), obs=OBS).report(tmp_path / name)


def test_the_methods_name_what_gave_the_limits(tmp_path):
    rng = np.random.default_rng(0)
    obs, noise = xr.DataArray(rng.normal(size=(2, 200)), dims=("side", "time"))
    a = xa.assess(obs + noise, obs=obs)
    assert a.bootstrap().rmse().bootstrap_method == "studentized"
    assert a.event(">", 0).bootstrap().pss().bootstrap_method == "Student's t"
    few = xa.assess((obs + noise)[:6], obs=obs[:6])
    assert few.bootstrap().replicates("rmse").bootstrap_method == "studentized"
    text = few.report(tmp_path / "few.html").read_text("utf-8")
    assert "from Student" in text and "only 6 steps" in text and "resamples" not in text
