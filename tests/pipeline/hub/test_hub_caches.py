"""A runner keeps the folders of its pool's `caches`, and only a member's pass on main writes to them."""

import re

import pytest

pytestmark = pytest.mark.xdist_group("hub")

NOTES = 'echo "found:" $(ls "$JIT"); touch "$JIT/$(cat note)-{}"; '


def test_builds_and_tests_get_what_main_left_and_nothing_of_a_pull_request_or_a_guest(lab):
    lab.runner(caches=["JIT"])
    repo = lab.repo()
    repo.configure(pools={lab.pool: {"device": "none", "build_pool": lab.pool}})
    for step in ("build", "test"):
        repo.set_step(step, run=NOTES.format(step) + repo.pipeline["builders"][0][step]["run"])

    def found_by_the_test(note, *flags, **options):
        repo.write({"note": note})
        repo.commit()
        log = repo.npuci("ci", *flags, **options).expect(0).job["logs"]["test"]
        return re.search("found:(.*)", (repo.root / "reports" / log).read_text())[1].split()

    assert found_by_the_test("a") == ["a-build"]
    guest = {"NPUCI_HUB": str(lab.hub.enroll("cache-visitor", "--guest"))}
    assert found_by_the_test("guest", env=guest) == ["a-build", "a-test"]
    assert found_by_the_test("pull", "--pr", 7) == ["a-build", "a-test"]
    assert found_by_the_test("b") == ["a-build", "a-test", "b-build"]
