"""Answers from weights that this process holds."""

from collections import Counter
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from ontarget import languages
from ontarget.columns import IDENTIFIERS, LANGUAGE_SOURCE, SOURCES
from ontarget.data.run_index import short_fingerprint
from ontarget.data.runs import Result
from ontarget.engine import batching
from ontarget.engine.jobs import Job, Options
from ontarget.errors import InputError
from ontarget.generation.call import Call, warn_of_endless_reasoning
from ontarget.generation.restating import restated
from ontarget.guard.wrapper import Wrapper, is_built_in
from ontarget.models import processes
from ontarget.models.loading import Model
from ontarget.resuming import Steps
from ontarget.values import digest


def answer(
    model: Model,
    jobs: list[Job],
    options: Options,
    own_phrases: dict | None,
    batch_size: int | str,
    run_dir: str | Path | None,
    progress: bool,
) -> pd.DataFrame:
    call = LocalCall(model, jobs, options, own_phrases, batch_size)
    groups = [[call.place_of(job) for job in group] for group in batching.by_prompt(jobs)]
    answers = call.answers(groups, run_dir, "decoding" if progress else None)
    tokens: Counter = Counter(computed=0, delivered=0)
    for counts in call.team.gather(call.counts):
        tokens.update(counts)
    answers.attrs["tokens"] = dict(tokens)
    return answers


class LocalCall(Call):
    def __init__(
        self, model: Model, jobs: list[Job], options: Options, own_phrases: dict | None, batch_size: int | str
    ) -> None:
        is_reframed = model.codec.frame == "alpaca" and bool(model.tokenizer.chat_template)
        framing = [own_phrases, model.codec.template_options, is_reframed]
        super().__init__(model.name, jobs, options, framing, processes.team_for(model))
        self.model = model
        self.jobs = jobs
        self.batch_size = batch_size
        self.counts: Counter = Counter()
        self.dtype = str(model.weights.dtype)

        # The tuned model, and its base if some job reads it. Hashing their weights takes a while, so it is done once.
        readers = [model]
        if model.base and any(map(_reads_base, jobs)):
            readers.append(model.base)
        fingerprints = self.team.from_first(lambda: [reader.weights.fingerprint for reader in readers])
        if "+edited:" in fingerprints[0]:  # it may have been cast
            self.dtype = str(model.network.dtype)
        self._short_fingerprints = list(map(short_fingerprint, fingerprints))
        self._readers = []
        for reader, fingerprint in zip(readers, fingerprints):
            self._readers.append([fingerprint, str(reader.weights.dtype), sorted(reader.stop_ids)])

        self.provenance = {"model": model.name, "weights": fingerprints[0], "dtype": self.dtype}
        if len(readers) > 1:
            self.provenance |= {"base": readers[1].name, "base_weights": fingerprints[1]}
        self.provenance |= asdict(options)
        self.provenance |= {"device": model.weights.device, "batch_size": batch_size, "num_processes": self.team.size}

    def place_of(self, job: Job) -> int:
        return job.prompt * len(self.methods) + job.setting

    def compute(self, groups: list[list[int]]) -> Steps:
        with closing(restated(self._decode(groups), self.jobs, self.options, self.batch_size, self.counts)) as steps:
            for results, under_way in steps:
                self.counts["delivered"] += sum(len(result["token_ids"]) for result in results.values())
                yield results, under_way

    def _decode(self, groups: list[list[int]]) -> Steps:
        prompts = [[self.jobs[place] for place in group] for group in groups]
        with closing(batching.decode(self.model, prompts, self.options, self.batch_size, self.counts)) as steps:
            for finished, running in steps:
                results = {self.place_of(search.job): search.result() for search in finished}
                for result in results.values():
                    check_reasoning_format(self.model, result["token_ids"])
                tokens_so_far = sum(len(search.live[0].tokens) for search in running)
                yield results, tokens_so_far / self.options.max_new_tokens

    def key(self, place: int, row_id: str | None = None) -> str:
        job = self.jobs[place]
        row_id = row_id or job.draw_id
        readers = self._readers if _reads_base(job) else self._readers[:1]
        streams = {}
        for name, stream in job.streams.items():
            shifts = [[shift.layer, shift.key] for shift in stream.shifts]
            streams[name] = [stream.tokens, stream.base, stream.once, shifts]
        if is_built_in(job.method):
            row: list | dict = [row_id, languages.wanted(job.row.fields).removesuffix("-Hans")]  # none parts zh-Hans
        else:  # a user's method may read any column
            numbers = {column: row_id for column in IDENTIFIERS if job.row[column] == job.row["id"]}
            row = {**job.row.fields, **numbers}
            if row.get(LANGUAGE_SOURCE) in SOURCES:
                del row[LANGUAGE_SOURCE]
        parts = [readers, streams, self.identities[job.setting], self.options.identity, job.stop.texts, row]
        if isinstance(job.method, Wrapper):
            parts += [job.method.description(self.options), job.method.inputs(job.row)]
        is_in_streams = is_built_in(job.method) and not isinstance(job.method, Wrapper)  # as Steer's sentences are
        if self._method_editions[job.setting] and not is_in_streams:
            parts.append(self._method_editions[job.setting])
        return digest(parts + job.stand_in)

    def is_reusable(self, place: int, result: Result) -> bool:
        if "abandoned_draft" in result:  # its tokens are a translation's, without the draft's reasoning
            return True
        check_reasoning_format(self.model, result["token_ids"])
        return self.jobs[place].stop.is_sound(result)

    def provenance_columns(self, place: int) -> dict[str, str]:
        cells = {"weights": self._short_fingerprints[0], "dtype": self.dtype.removeprefix("torch.")}
        if _reads_base(self.jobs[place]):
            cells["base_weights"] = self._short_fingerprints[1]
        return cells


def _reads_base(job: Job) -> bool:
    return any(stream.base for stream in job.streams.values())


def check_reasoning_format(model: Model, token_ids: list[int]) -> None:
    """Refuse an answer that holds reasoning in a format that is not read, since it would be scored as the answer."""
    markers = model.codec.reasoning.unknown
    if markers and not markers.keys().isdisjoint(token_ids):
        marker = next(markers[token] for token in token_ids if token in markers)
        raise InputError(
            f"{model.name} wrote {marker}, which marks reasoning in a format that ontarget does not read. Turn its "
            "reasoning off with template_options=, or run it on a server that sets reasoning apart."
        )


def warn_of_reasoning(answers: pd.DataFrame, max_new_tokens: int) -> None:
    if "reasoning_tokens" in answers:
        is_empty = (answers["reasoning_tokens"] == max_new_tokens) & (answers["finish"] == "length")
        warn_of_endless_reasoning(is_empty.sum(), len(answers), max_new_tokens)
