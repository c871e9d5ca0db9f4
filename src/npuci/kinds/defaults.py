"""Fills in a builder of pipeline.yaml with its kind's defaults."""

from __future__ import annotations

from typing import TypeVar

from npuci.config.builder import Builder, HostTest, StepSettings

AnyStep = TypeVar("AnyStep", bound=StepSettings)


def with_defaults(given: Builder, default: Builder) -> Builder:
    """Returns the builder as it applies. A `test.run` of its own also replaces the kind's `prepare` and `host_test`."""
    test, host_test = default.test, default.host_test
    kept = test.model_dump(include={"sources"}, exclude_unset=True)  # a kind sets it if its tests read the sources
    if "run" in given.test.model_fields_set:
        test = test.model_copy(update={"prepare": ""})
        if "host_test" not in given.model_fields_set:
            test = test.model_copy(update={"inputs": test.inputs + _shared_places(host_test)})
            host_test = HostTest()
    host_test = _merge(host_test, given.host_test)
    if not host_test.run and "tests" not in given.host_test.model_fields_set:
        host_test = HostTest()
    prepare = "\n".join(filter(None, (test.prepare, given.test.prepare)))
    steps = {
        "build": _merge(default.build, given.build),
        "host_test": host_test.model_copy(update={"inputs": host_test.inputs + _shared_places(host_test)}),
        "test": _merge(test, given.test).model_copy(update={"prepare": prepare, **kept}),
    }
    return default.model_copy(update={key: getattr(given, key) for key in given.model_fields_set} | steps)


def _shared_places(host_test: HostTest) -> tuple[str, ...]:
    """Returns the places of host tests that are the same for every op, such as the unit tests' framework."""
    return tuple(place for place in host_test.tests if "{" not in place)


def _merge(default: AnyStep, given: AnyStep) -> AnyStep:
    added = {"inputs": default.inputs + given.inputs, "env": default.env | given.env}
    return default.model_copy(update={key: getattr(given, key) for key in given.model_fields_set} | added)
