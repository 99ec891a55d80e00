"""`.assess` on Dataset and DataArray."""

from typing import Any, Unpack

import xarray as xr

from xassess.assessment import Assessment
from xassess.errors import InputError
from xassess.folds import Folds, Splitter
from xassess.pairing.options import PairingOptions
from xassess.request import Request


@xr.register_dataset_accessor("assess")
@xr.register_dataarray_accessor("assess")
class AssessAccessor(Assessment[Any]):
    """Call it to name the two sides, or use it as the Assessment of those found by name."""

    def __init__(self, obj: xr.Dataset | xr.DataArray) -> None:
        self._obj = obj

    @property
    def _request(self) -> Request:
        # xarray caches the accessor while the object may change, so it pairs afresh each time.
        return Request.of(self._obj, None, None, {})

    def __call__(
        self, pred: Any = None, *, obs: Any = None, **options: Unpack[PairingOptions]
    ) -> Assessment[Any]:
        """Pair a prediction with observations; see `xassess.assess`."""
        return Assessment(Request.of(self._obj, pred, obs, options))

    def folds(self, splitter: Splitter) -> Folds:
        """The folds that a splitter, such as ``TimeBlocks(5)``, makes of these data."""
        if not isinstance(splitter, Splitter):
            raise InputError(f"folds takes a splitter such as xa.TimeBlocks(5), not {splitter!r}.")
        return splitter.split(self._obj)

    def __repr__(self) -> str:
        try:
            return super().__repr__()
        except InputError as error:
            return f"<xassess accessor>\n{error}"

    def _repr_html_(self) -> None:
        return None
