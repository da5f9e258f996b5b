"""The commands that only read data: convert and inspect."""

import shlex
from collections.abc import Callable
from typing import Any

from detext import storage
from detext.args import DetextArg
from detext.args.defaults import with_defaults
from detext.cli.arguments import ConvertArgs, InspectArgs
from detext.console import log, print_table, say
from detext.errors import DetextError
from detext.spec.schema import Schema


def convert(args: ConvertArgs) -> None:
    """Write any input as sharded DeText TFRecords, whole or split by time or query."""
    from detext.ingest import conversion
    from detext.ingest.inputs.input import Input
    from detext.ingest.roles.display import report_roles
    from detext.ingest.roles.inference import find_roles

    if args.split and (len(args.split) not in (2, 3) or not args.split[0]):
        raise DetextError("--split takes the shares of train, dev and perhaps test, as in 0.8 0.1 0.1.")
    data = Input.of(args.input_file, "input_file", args.as_training())
    found = find_roles(data)
    resolved, schema = found.args, found.schema
    report_roles(found)
    folder = storage.admit(args.output_dir)
    counts = conversion.convert(
        data.read_as(resolved), schema, folder, args.split, args.shard_mb, args.random_seed
    )
    words = ["detext-train", "@" + storage.join(folder, conversion.FLAGS)]
    for name, count in counts.items():
        path = storage.join(folder, name) if name else folder
        log.info(f"Wrote {count:,} {schema.unit} to {path}")
        words += [f"--{name or 'train'}_file", path]
    say(f"To train:\n  {shlex.join([*words, '--out_dir', 'run'])}")


def inspect(args: InspectArgs) -> None:
    """Describe a data set, warn of leaks, and print the command that trains on it."""
    from detext.ingest.inputs.input import Input
    from detext.ingest.inspection import Profile, shared_queries
    from detext.ingest.lists.assembly import read_records
    from detext.ingest.roles.display import described_roles, outcome_hint, reason_rows, unused_hint
    from detext.ingest.roles.inference import find_roles

    given = args.as_training()
    data = Input.of(args.input_file, "input_file", given)
    found = find_roles(data)
    resolved, schema = found.args, found.schema
    others = {flag: getattr(args, flag) for flag in ("dev_file", "test_file")}
    inputs = [data.read_as(resolved)]
    inputs += [data.beside(path, flag, resolved) for flag, path in others.items() if path]
    profiles = [(one.origin, Profile.of(read_records(one, schema), schema)) for one in inputs]
    lengths, room = _token_counter(given.replace(**vars(resolved)), schema)

    print_table(["task", schema.task], list(described_roles(found).items()), "left")
    if found.reasons:
        say()
        print_table(["column", "role", "reason"], reason_rows(found), "left")
    if hint := outcome_hint(found):
        say(hint)
    for origin, profile in profiles:
        say()
        print_table(["file", origin], list(profile.facts(lengths, room)), "left")
    say()
    for origin, profile in profiles:
        if leak := profile.order_leak():
            log.warning(f"{origin}: {leak}")
    for leak in shared_queries(profiles):
        log.warning(leak)
    say(f"To train:\n  {given.command()}")
    if hint := unused_hint(found):
        say(f"{hint}\n  {given.replace(all_columns=True).command()}")


def _token_counter(args: DetextArg, schema: Schema) -> tuple[Callable[[list[bytes]], Any], int]:
    """Returns a function from texts to their lengths, and how many tokens of each the model would read."""
    from detext.features.subwords import Subwords
    from detext.features.words import splitter_of
    from detext.pretrained.hub import HubModel
    from detext.pretrained.loading import Pretrained
    from detext.pretrained.tokenizer_files import tokenizer_of
    from detext.spec.characters import packaged_characters
    from detext.spec.model_spec import Analyzer, markers
    from detext.train.preparation.transformer import with_transformer

    model = Pretrained(HubModel(args.bert_hub_url, "bert_hub_url")) if args.bert_hub_url else None
    args = with_defaults(with_transformer(args, schema, model)[0] if model else args, 1)
    room = args.max_len - 2 * markers(args)
    if not model:
        return lambda texts: splitter_of(Analyzer(), packaged_characters())(texts).texts.lengths, room
    subwords = Subwords(*tokenizer_of(model.files, model.settings.lowers), packaged_characters())
    return lambda texts: subwords([text.decode() for text in texts]).lengths, room
