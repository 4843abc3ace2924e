import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def one_oracle_thread():
    """PyTorch's idle threads spin, which starves everything else on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
