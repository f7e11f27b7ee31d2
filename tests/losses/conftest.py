import pytest

pytest.register_assert_rewrite("losses.conformance", "losses.harness")


@pytest.fixture(params=["eager", "general", "traced"])
def path(request):
    """Each of the ways in which torch's loss is evaluated."""
    from losses import harness

    return getattr(harness, request.param)
