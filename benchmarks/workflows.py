"""Jobs that no peer does, through each interface, with the answers compared between those."""

import tempfile
from functools import partial

from harness import best_time, cluster, cube, duration, same_values

import xassess as xa


def report(ds):
    with tempfile.TemporaryDirectory() as folder:
        ds.assess.report(f"{folder}/report.html", progress=False)


def cell_regression(ds):
    options = {"target": "obs", "features": ["pred"], "folds": xa.TimeBlocks(5)}
    return ds.assess.cross_validate(xa.CellRegression(), **options).pred


JOBS = {
    "RMSE interval": lambda ds: ds.assess.bootstrap().rmse("time"),
    "comparison with persistence": lambda ds: (
        ds.assess.compare("rmse", xa.persistence(ds.obs), "time").difference
    ),
    "RMSE by spatial fold": lambda ds: ds.assess.groupby(ds.assess.folds(xa.SpaceBlocks(5))).rmse(),
    "CellRegression over 5 folds": cell_regression,
    "report": report,
}


def computed(job, ds):
    result = job(ds)
    return None if result is None else result.compute()


def timed(ds):
    return [best_time(partial(computed, job, ds), most=5) for job in JOBS.values()]


if __name__ == "__main__":
    ds = cube((730, 80, 170))
    columns = [timed(ds), timed(ds.chunk(time=146))]
    with cluster():
        columns.append(timed(ds.chunk(time=146).persist()))
    print("| Job | NumPy | dask threads | A cluster |\n|---|---|---|---|")
    for name, *row in zip(JOBS, *columns, strict=True):
        seconds, (answer, *others) = zip(*row, strict=True)
        for other in others * (answer is not None):
            same_values(other, answer, rtol=1e-6, atol=1e-9)
        print(f"| {name} | {' | '.join(map(duration, seconds))} |")
