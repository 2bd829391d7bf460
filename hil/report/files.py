"""Writes everything that `hil report` makes of a release: the page, the Markdown summary and Allure's dashboard."""

from pathlib import Path
from typing import NamedTuple

from hil.atomic import write_atomically
from hil.release.folders import make_ignored
from hil.release.gate import Gate
from hil.release.history import earlier_releases
from hil.release.merge import Release
from hil.report.dashboard import find_allure, render_dashboard
from hil.report.markdown import render_markdown
from hil.report.page import write_page


class ReportFiles(NamedTuple):
    release: Release
    gate: Gate
    reports: Path  # The folder that holds the runs of earlier releases.
    out: Path
    is_compared_afterwards: bool  # The changes come from `--against`, and not from the run's own baseline.

    def write_page_and_summary(self) -> dict[str, Path]:
        summary = self.out / "summary.md"
        page = self._write_page()
        write_atomically(summary, render_markdown(self.release, self.gate).encode())
        (self.out / "allure.html").unlink(missing_ok=True)  # An earlier release's dashboard would pass for this one's.
        return {"page": page, "summary": summary}

    def write_dashboard(self, allure: str | None, history: Path | None) -> Path:
        """Raises NoAllure. The page is written again, since it can only now link to the dashboard."""
        beside_the_runs = self.release.runs[-1].folder.absolute().parent
        history = history or beside_the_runs / f"allure-history{'-simulated' if self.release.simulated else ''}.jsonl"
        dashboard = self.out / "allure.html"
        render_dashboard(self.release, self.gate, find_allure(allure), history, dashboard)
        self._write_page(dashboard=dashboard.name)
        return dashboard

    def _write_page(self, dashboard: str = "") -> Path:
        page, earlier = self.out / "release.html", earlier_releases(self.release, self.reports)
        write_page(
            page, self.release, self.gate, earlier, after_the_fact=self.is_compared_afterwards, dashboard=dashboard
        )
        return page


def default_folder(release: Release, were_runs_named: bool) -> Path:
    """The latest run's own folder, or `merged` beside it if the user named several runs."""
    latest = release.runs[-1].folder
    folder = latest.parent / "merged" if were_runs_named and len(release.runs) > 1 else latest
    make_ignored(folder)
    return folder
