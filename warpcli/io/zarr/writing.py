"""Write OME-Zarr 0.5, block by block."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from warpcli.geometry.matrices import Array
from warpcli.io.family import LABEL_INTENTS
from warpcli.io.image import Image, WriteOptions
from warpcli.io.zarr.chunk_writing import Chunks
from warpcli.io.zarr.journal import Journal
from warpcli.io.zarr.layout import Block, Layout
from warpcli.io.zarr.ome_metadata import root_attributes
from warpcli.io.zarr.unfinished_store import VERSION, building, check_replaceable, publish
from warpcli.runtime.context import collecting_warnings, current_job
from warpcli.runtime.file_stamps import stamp
from warpcli.runtime.progress import Progress
from warpcli.runtime.provenance import Provenance
from warpcli.runtime.threads import Background

_METADATA, _NOTE = "zarr.json", "warpcli"

Writer = Callable[[Chunks, Journal, Sequence[Block]], Iterable[Block]]
"""It writes blocks in any order, and yields each once that is in the journal."""


@dataclass(frozen=True)
class StoreJob:
    """What a command that can be resumed or spread says of its store. The writer shows its progress."""

    provenance: Provenance | None
    resume: bool
    writer: Writer | None = None


def check(path: Path, image: Image) -> None:
    root_attributes(image, Layout.of(image, 1).factors)


def chunks_of(root: Path, image: Image, options: WriteOptions) -> Chunks:
    layout, meaning = Layout.of(image, options.levels), image.meaning
    labels = options.labels or meaning.intent in LABEL_INTENTS or meaning.palette is not None
    return Chunks(
        root, layout, root_attributes(image, layout.factors)[1], options.compression, labels, meaning.alpha
    )


def samples_of(block: Block, image: Image, chunks: Chunks) -> tuple[Array, list[str]]:
    """What a block is written from, and the warnings that came of making it."""
    with collecting_warnings() as warnings:
        return chunks.read_source(block) if block.levels[0] else image.read(block.frame, block.box), warnings


def _write_here(
    image: Image, threads: int, chunks: Chunks, journal: Journal, blocks: Sequence[Block]
) -> Iterator[Block]:
    """Each block is compressed while the next is made."""

    def save(block: Block, made: list[tuple[Array, list[str]]]) -> Block:
        samples, warnings = made.pop()
        journal.add(chunks.write(block, samples, threads), warnings)
        return block

    saving = None
    try:
        for block in blocks:
            # In a list that `save` empties, so that a written block is let go at once.
            made = [samples_of(block, image, chunks)]
            if saving:
                yield saving.result()
            saving = Background(partial(save, block, made))
    finally:
        if saving:
            saving.wait()
    if saving:
        yield saving.result()


def _write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="ascii")


def _write_arrays(chunks: Chunks, journal: Journal, slab_bytes: int, writer: Writer, silent: bool) -> None:
    def work(block: Block) -> int:
        return chunks.layout.box_in(block.source, block.box).size

    stages = [list(filter(None, map(journal.left_of, stage))) for stage in chunks.layout.stages(slab_bytes)]
    # Of what is left to do: chunks that took no time would make the rest look quick.
    progress = Progress(sum(work(block) for stage in stages for block in stage) or 1, silent=silent)
    progress.advance(0)
    for stage in filter(None, stages):
        for block in writer(chunks, journal, stage):
            progress.advance(work(block))
    for level in range(len(chunks.layout.factors)):
        _write_json(chunks.root / str(level) / _METADATA, chunks.metadata(level))


def _note(root: Path, name: str, provenance: Provenance) -> dict[str, Any]:
    """How a finished store is known. It has replaced any input of its own name, which so cannot count."""
    read = {file: then for file, then in provenance.read.items() if Path(file).parts[0] != name}
    digest = hashlib.sha256(json.dumps([provenance.job, read], sort_keys=True).encode()).hexdigest()
    size = sum((stamp(level) or [0])[0] for level in root.glob("[0-9]*"))
    return {"version": VERSION, "job": digest, "bytes": size}


def finished_by(path: Path, provenance: Provenance) -> list[str] | None:
    """If this job made the store, which has lost nothing since: the warnings that its blocks gave."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        note = json.loads((path / _METADATA).read_bytes())["attributes"][_NOTE]
        warnings = list(map(str, note.pop("warnings")))
        if note == _note(path, path.name, provenance):
            return warnings
    return None


def write(path: Path, image: Image, options: WriteOptions, job: StoreJob | None = None) -> None:
    given, batch = job or StoreJob(None, False), current_job()
    attributes = root_attributes(image, Layout.of(image, options.levels).factors)[0]
    writer = given.writer or partial(_write_here, image.for_any_order(), options.threads)
    with building(path, given.provenance, given.resume or batch.resume, insist=given.resume) as run:
        # Under the lock, since another run may have finished since the first look.
        check_replaceable(path, options.overwrite)
        (run.store / _METADATA).unlink(missing_ok=True)
        chunks = chunks_of(run.store, image, options)
        journal = Journal(run.journal, chunks)
        _write_arrays(chunks, journal, image.slab_bytes, writer, silent=job is None)
        # A batch keeps records of its own.
        if given.provenance and not batch.before_rename:
            note = _note(run.store, path.name, given.provenance)
            attributes[_NOTE] = note | {"warnings": journal.warnings}
        _write_json(run.store / _METADATA, {"zarr_format": 3, "node_type": "group", "attributes": attributes})
        publish(run, path, options.overwrite)
