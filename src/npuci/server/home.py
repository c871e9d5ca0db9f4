"""Says where the server keeps things: in a team's folder, or in the reports folder of one checkout."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from npuci.config.document import Document
from npuci.config.load import REPORTS, all_pools
from npuci.errors import UsageError
from npuci.report.files import run_folder
from npuci.run.request import HISTORY_FILE
from npuci.server.queue.records import Run
from npuci.server.settings import RepoSettings, ServerSettings

SETTINGS_FILE = "server.yaml"
DATABASE_FILE = "server.sqlite3"
RESERVE_FILE = "reserve"  # holds some space, which a server on a full disk frees


def name_for(folder_name: str) -> str:
    """Return a valid name for the repo that has this folder's name."""
    return re.sub(r"^\W|[^\w.+-]", "_", folder_name)[:64] or "repo"


@dataclass(frozen=True)
class ServerHome:
    """Holds the server's settings, and gives the paths in its folder."""

    folder: Path
    settings: ServerSettings
    checkout: Path | None = None  # set where the server has no settings, and shows this checkout's runs
    checkout_history: Path | None = None  # that checkout's history, if it is not in its reports folder

    @classmethod
    def of_team(cls, folder: Path) -> ServerHome:
        """Read `server.yaml` and the pool files beside it."""
        folder = folder.expanduser().resolve()
        if not (folder / SETTINGS_FILE).exists():
            raise UsageError(f"There is no {SETTINGS_FILE} in {folder}. Write one with `npuci server.init`.")
        document = Document.read(folder / SETTINGS_FILE, SETTINGS_FILE)
        settings = document.validate(ServerSettings)
        pools = all_pools(folder, settings.pools, document)
        return cls(folder, settings.model_copy(update={"pools": pools}))

    @classmethod
    def of_checkout(cls, root: Path, history: Path | None = None) -> ServerHome:
        settings = ServerSettings(version=1, repos={name_for(root.name): RepoSettings(clone=str(root))})
        return cls(root / REPORTS / "server", settings, root, history)

    @property
    def database(self) -> Path:
        return self.folder / DATABASE_FILE

    def repo_folder(self, repo: str) -> Path:
        return self.folder / "repos" / repo

    def reports(self, repo: str) -> Path:
        """Return the repo's reports folder, laid out as in a checkout. Its dashboards begin at `index.html`."""
        return self.checkout / REPORTS if self.checkout else self.repo_folder(repo) / REPORTS

    def history(self, repo: str) -> Path:
        return self.checkout_history or self.reports(repo) / HISTORY_FILE

    def run_folder(self, run: Run) -> Path | None:
        """Return the folder with the run's logs and reports, or None before it is planned and once it has expired."""
        return run_folder(self.reports(run.repo), run.report) if run.report and not run.expired else None

    def artifacts(self, run: Run) -> Path | None:
        """Return the folder that has each job's artifacts in `<target>/<op>/`, if the run has any."""
        return None if run.expired else self.repo_folder(run.repo) / "artifacts" / str(run.id)

    def begun_steps(self, run: Run) -> Path:
        """Return the folder that marks which of the run's steps with secrets have begun, in any attempt at it."""
        return self.repo_folder(run.repo) / "begun" / str(run.id)

    def shared_artifacts(self, repo: str) -> Path:
        """Return the folder that holds each of the artifacts' files once. The runs' folders have hard links to them."""
        return self.repo_folder(repo) / "shared-artifacts"

    def files_of(self, run: Run) -> list[Path]:
        """Return the folders of all that the run has left."""
        return [folder for folder in (self.run_folder(run), self.artifacts(run), self.begun_steps(run)) if folder]

    @property
    def fork_caches(self) -> Path:
        """Holds the cache of each fork's run, while that is going."""
        return self.folder / "fork-caches"

    def run_url(self, run: Run) -> str:
        return f"{self.settings.public_url}/runs/{run.id}"
