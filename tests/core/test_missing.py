import importlib
import pickle

import pytest

import inbook

NAMESPACES = (
    "accelerator amp autograd autograd.functional backends backends.cuda backends.cudnn backends.mps cuda "
    "compiler cuda.amp distributed linalg random special testing version"
)


@pytest.mark.parametrize("name", NAMESPACES.split())
def test_a_missing_name_is_told_with_the_nearest(name):
    module = importlib.import_module(f"inbook.{name}")
    near = module.__all__[0]
    with pytest.raises(AttributeError, match=rf"inbook\.{name}\.{near}s is not in it.*nearest.*: {near}"):
        getattr(module, f"{near}s")


def test_the_error_can_cross_to_another_process():
    with pytest.raises(AttributeError) as raised:
        inbook.linalg.eig  # noqa: B018
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_private_name_gets_no_advice():
    with pytest.raises(AttributeError, match=r"has no attribute '__wrapped__'$"):
        inbook.linalg.__wrapped__  # noqa: B018
