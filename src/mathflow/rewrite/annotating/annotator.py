"""Trying annotations on a file, and keeping those with which everything checks as before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from mathflow.check.analysis import Analysis
from mathflow.check.runs import Run
from mathflow.rewrite.annotating import functions, writing
from mathflow.rewrite.annotating.proposals import Proposal
from mathflow.rewrite.annotating.signatures import Signature
from mathflow.rewrite.annotating.vocabulary import Vocabulary
from mathflow.rewrite.drafts import Draft
from mathflow.rewrite.edits import Editable, Unsuitable
from mathflow.rewrite.revision import Revision, Version

# By the function's place among the definitions of its file.
Signatures: TypeAlias = dict[int, Signature]


def has_functions(analysis: Analysis) -> bool:
    return analysis.source is not None and "def" in analysis.source.text


def annotate(
    revision: Revision, paths: Iterable[Path], show: Callable[[int], None]
) -> dict[Path, int]:
    """Annotate files until nothing more is learnt. Return how many functions each has changed."""
    paths = list(paths)
    pending, annotators = dict.fromkeys(paths), dict[Path, _Annotator]()
    while pending:
        path = next(iter(pending))
        show(len(paths) - len(pending))
        del pending[path]
        if (version := revision.open(path)) is None or version.analysis.source is None:
            continue
        annotator = annotators.get(path) or _Annotator(revision, version)
        if annotator.extend(version):
            annotators[path] = annotator
            # What these files' functions are given, or get back, may now be known better.
            importers = revision.importers(path)
            pending |= {p: None for p in paths if p in importers or path in revision.importers(p)}
    return {path: len(annotator.accepted) for path, annotator in annotators.items()}


class _Annotator:
    """Writes all that is accepted anew on the file as it was read, so that it gets one preamble."""

    def __init__(self, revision: Revision, version: Version) -> None:
        assert version.analysis.source is not None
        self._revision, self._path = revision, version.path
        self._untouched: Draft = version.draft
        self._file = Editable(version.analysis.source)
        self._headers = functions.headers(self._file)
        importers = (analysis.source for analysis in version.of_importers if analysis.source)
        self._words = Vocabulary(self._file, importers)
        self.accepted: Signatures = {}

    def extend(self, version: Version) -> bool:
        """Add what can be added, in rounds, as one annotation may tell enough for another."""
        before = self.accepted
        while True:
            known, runs = self.accepted, self._runs(version)
            proposals = {
                place: Proposal(header, runs[place], self._words, known.get(place, {}))
                for place, header in self._headers.items()
                # The types with which a function fails are not to be written down.
                if runs[place] and not any(run.has_failed for run in runs[place])
            }
            version = self._settle(version, self._informed(version, proposals))
            if self.accepted == known:
                return known != before
            self._revision.accept(version)

    def _runs(self, version: Version) -> defaultdict[int, list[Run]]:
        found = defaultdict[int, list[Run]](list)
        for analysis in version.analyses:
            for place, runs in analysis.spans.runs(str(self._path)).items():
                found[place] += [
                    r for r in runs if analysis is version.analysis or not r.is_general
                ]
        return found

    def _general_runs(self, version: Version) -> defaultdict[int, list[Run]]:
        found = version.analysis.spans.runs(str(self._path)).items()
        return defaultdict(
            list, {at: [run for run in runs if run.is_general] for at, runs in found}
        )

    def _informed(self, version: Version, proposals: dict[int, Proposal]) -> dict[int, Proposal]:
        """Let each proposal learn what the body requires, and drop those with nothing to add."""
        unnamed = {place: each.parameters(named=False) for place, each in proposals.items()}
        generals = self._general_runs(self._with(unnamed, version, alone=True) or version)
        for place, proposal in proposals.items():
            for run in generals[place][:1] if unnamed[place] else ():
                proposal.learn(run)
        return {
            at: each for at, each in proposals.items() if unnamed[at] or each.result(generals[at])
        }

    def _settle(self, version: Version, proposals: dict[int, Proposal]) -> Version:
        """Accept the proposals together, or else by halves, or else one with fewer names."""
        if better := self._attempt(version, proposals):
            return better
        items = list(proposals.items())
        if len(items) > 1:
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                version = self._settle(version, dict(half))
            return version
        ((place, proposal),) = items
        for names in (None, 1, 0):
            before = proposal.parameters()
            if names is not None:
                proposal.name_at_most(names)
                if proposal.parameters() == before:
                    continue
                if better := self._attempt(version, proposals):
                    return better
            if better := self._keep(version, {place: proposal.parameters()}):
                return better
        return version

    def _attempt(self, version: Version, proposals: dict[int, Proposal]) -> Version | None:
        parameters = {place: proposal.parameters() for place, proposal in proposals.items()}
        trial = self._with(parameters, version, alone=True)
        if not trial or trial.reports - version.reports:
            return None
        generals = self._general_runs(trial)
        whole = {at: parameters[at] | each.result(generals[at]) for at, each in proposals.items()}
        return self._keep(version, whole)

    def _keep(self, version: Version, added: Signatures) -> Version | None:
        if not (trial := self._with(added, version)) or not _is_as_good(trial, version):
            return None
        self.accepted = self._merged(added)
        return trial

    def _merged(self, added: Signatures) -> Signatures:
        return self.accepted | {
            at: self.accepted.get(at, {}) | new for at, new in added.items() if new
        }

    def _with(self, added: Signatures, current: Version, *, alone: bool = False) -> Version | None:
        """Check the file with these annotations too, if they can be written."""
        if not any(added.values()):
            return current
        signatures = {self._headers[at].node: each for at, each in self._merged(added).items()}
        try:
            edits = writing.edits_for(self._file, self._words, signatures)
        except Unsuitable:
            return None
        return self._revision.version(self._path, self._untouched.edited(edits), alone=alone)


def _is_as_good(new: Version, old: Version) -> bool:
    """Tell whether the reports are the same, and no less is checked."""
    pairs = zip(new.analyses, old.analyses, strict=True)
    return new.reports == old.reports and all(
        after.plain.operations >= before.plain.operations
        and len(after.unread) <= len(before.unread)
        for after, before in pairs
    )
