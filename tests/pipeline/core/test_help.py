"""What `npuci --help` shows."""

import re

from support.repo import Repo

from npuci.tasks import namespace


def test_help_lists_every_task_once_under_a_purpose(tmp_path):
    text = Repo(tmp_path).npuci("--help").expect(0).stdout
    listed = re.findall(r"(?m)^  (\S+)  ", text)
    assert sorted(listed) == sorted(namespace.task_names), "Add the new task to PURPOSES in npuci/tasks/program.py"
    assert re.search(r"Test a change:\n  ci ", text)
    assert not re.search(r"sudo|--pty|core-opts", text)


def test_invokes_own_options_still_work(repo):
    assert "add on atlas-a2" in repo.npuci("--pty", "--echo", "-T", "5", "plan").expect(0).stdout
    assert "new-op" in repo.npuci("--complete", "--", "npuci").expect(0).stdout


def test_a_task_keeps_the_bytecode_of_what_it_imports_unless_python_is_told_not_to(repo, tmp_path):
    kept = {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
    repo.npuci("plan", env=kept | {"PYTHONDONTWRITEBYTECODE": "1"}).expect(0)
    assert not (tmp_path / "bytecode").exists()
    repo.npuci("plan", env=kept).expect(0)
    assert list(tmp_path.glob("bytecode/**/npuci/plan/select.*.pyc"))
