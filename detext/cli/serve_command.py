"""`detext serve`."""

import os

from detext.args.flag import flags_of, narrow
from detext.cli.arguments import CatalogueArgs, ServeArgs
from detext.errors import DetextError

_KEY_VARIABLE = "DETEXT_API_KEY"


def serve(args: ServeArgs) -> None:
    """Serve a trained model over HTTP, with the rerank APIs that existing clients speak."""
    _check(args)
    key = _api_key()
    from detext.inference.loading import BackendConfig
    from detext.server import process
    from detext.server.limits import Limits
    from detext.server.loaded_model import Source

    source = narrow(
        args,
        Source,
        rerank_top=(*args.rerank_top, 10)[0],
        backend=narrow(args, BackendConfig),
        corpus_flags={"encoding": args.encoding, "max_bad_rows": args.max_bad_rows},
    )
    process.serve(source, narrow(args, Limits), narrow(args, process.ServerConfig, key=key))


def _check(args: ServeArgs) -> None:
    if args.rerank_top and not args.first_pass_model_dir:
        raise DetextError("--rerank_top needs --first_pass_model_dir, the model that picks the documents.")
    if len(args.rerank_top) > 1:
        raise DetextError("--rerank_top takes one number here. detext evaluate compares several.")
    if not args.corpus_file and (given := list(filter(args.is_given, flags_of(CatalogueArgs)))):
        raise DetextError(f"--{given[0]} says how to read --corpus_file. Give that too, or remove it.")


def _api_key() -> bytes:
    """Returns the key that callers must send; empty if there is none."""
    given = os.environ.get(_KEY_VARIABLE)
    if given is not None and not given.strip():  # As when a secret has failed to arrive.
        raise DetextError(f"{_KEY_VARIABLE} is empty. Give it a key, or unset it to serve without one.")
    return os.fsencode(given or "").strip()
