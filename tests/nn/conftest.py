from tests.ops.conftest import one_oracle_thread  # noqa: F401
