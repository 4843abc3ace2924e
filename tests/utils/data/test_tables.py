import numpy as np
import pandas as pd
import pytest

import inbook
from inbook.utils.data import DataLoader, TensorDataset

NUMBERS = np.arange(12.0).reshape(3, 4)
TABLE = pd.DataFrame({"age": [1.5, 2, 3], "rooms": [4, 5, 6], "town": list("xyx")}, index=[7, 3, 5])
SOURCES = {
    "columns": TABLE[["age", "rooms"]].to_numpy(),
    "reversed rows": TABLE[["age", "rooms"]][::-1].to_numpy(),
    "a frame": TABLE[["age", "rooms"]],
    "a series whose index has no 0": TABLE["rooms"],
    "nullable integers": TABLE["rooms"].astype("Int64"),
    "dummies": pd.get_dummies(TABLE["town"]).to_numpy(),
    "category codes": TABLE["town"].astype("category").cat.codes,
    "Fortran order": np.asfortranarray(NUMBERS),
    "negative strides": NUMBERS[::-1, ::-2],
    "broadcast": np.broadcast_to(NUMBERS[0], (3, 4)),
    "windows": np.lib.stride_tricks.sliding_window_view(NUMBERS[0], 2),
    "big-endian": NUMBERS.astype(">f4"),
    "a packed field": np.array([(1, 2.5)] * 3, "u1, f4")["f1"],
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("make", [inbook.tensor, inbook.as_tensor])
def test_batches_from_data_in_any_layout(name, make):
    batches = DataLoader(TensorDataset(make(SOURCES[name])), batch_size=2)
    assert [row for (batch,) in batches for row in batch.tolist()] == np.asarray(SOURCES[name]).tolist()
