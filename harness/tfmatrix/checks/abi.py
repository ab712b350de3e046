"""abi: each function, enum and struct that the binding declares agrees with the library's headers. Nothing is run."""

import tomllib
from pathlib import Path
from typing import Any

from tfmatrix.abi.comparison import Comparison, Mismatch
from tfmatrix.abi.of_binding import provide_declarations
from tfmatrix.abi.of_library import Headers, provide_headers
from tfmatrix.abi.stored import Stored
from tfmatrix.checks.context import Context
from tfmatrix.diagnosis.causes import EVIDENCE_LINES, finding
from tfmatrix.results.record import Finding
from tfmatrix.results.stops import Untested

BASELINES: dict[str, dict[str, Any]] = tomllib.loads(Path(__file__).with_name("abi_baselines.toml").read_text("utf-8"))
KINDS = ("functions", "enums", "constants", "structs")


def run(context: Context) -> None:
    of_binding, (of_library, unpinned) = prepare(context)
    declared, headers = of_binding.load(), of_library.load()
    comparison = Comparison(declared, headers)
    harmless = [each for each in comparison.mismatches if each.is_harmless]
    in_baseline = [each for each in comparison.mismatches if not each.is_harmless and _is_in_baseline(context, each)]
    wrong = [each for each in comparison.mismatches if each not in (*harmless, *in_baseline)]
    context.metrics |= {
        "read_from": declared.source,
        "headers": headers.source,
        "compared": comparison.compared.total(),
        **{kind: comparison.compared[kind] for kind in KINDS},
        "not_compared": dict(sorted(comparison.not_compared.items())),
        **({"headers_not_read": headers.unread} if headers.unread else {}),
        **{
            name: sorted({each.subject for each in mismatches})
            for name, mismatches in (("wrong", wrong), ("wrong_in_baseline", in_baseline), ("harmless", harmless))
        },
    }
    release = f"libtensorflow {context.library.description.version or context.library.origin}"
    findings = [
        *(_finding(each, f"{declared.source} differs from {release}", warning=False) for each in wrong),
        *(_finding(each, f"{declared.source} differs from {release}, as the baseline says") for each in in_baseline),
        *(_finding(each, f"{declared.source} differs harmlessly from {release}") for each in harmless),
    ]
    context.record_findings([*findings, *([_not_pinned(unpinned)] if unpinned else [])])
    if not comparison.compared["functions"]:
        raise Untested("unconfigured", f"no function that the headers declare could be compared in {declared.source}")


def prepare(context: Context) -> tuple[Stored, Headers]:
    def read() -> tuple[Stored, Headers]:
        # The binding comes first, so that no wheel is borrowed for one that declares nothing.
        declared = provide_declarations(context.build_request, context.cell.binding)
        return declared, provide_headers(context.job, context.library, context.cell.options.abi.headers)

    return context.carried("declarations", tuple[Stored, Headers], read)


def _is_in_baseline(context: Context, mismatch: Mismatch) -> bool:
    """The matrix excuses by name. The committed baseline excuses one declaration, and only in the places it lists."""
    if {mismatch.subject, mismatch.enum} & {*filter(None, context.cell.options.abi.baseline)}:
        return True
    places = BASELINES.get(context.cell.binding.driver, {}).get(mismatch.signature, [])
    return all(each.is_harmless or each.place in places for each in mismatch.differences)


def _finding(mismatch: Mismatch, differs: str, warning: bool = True) -> Finding:
    texts = [each.text for each in sorted(mismatch.differences, key=lambda each: each.is_harmless)]
    more = f" ({len(texts) - 1} more in the evidence)" if len(texts) > 1 else ""
    both = [f"binding: {mismatch.declared}", f"header:  {mismatch.wanted}"]
    return finding(
        "declaration-mismatch",
        f"{mismatch.subject} in {differs}: {texts[0]}{more}",
        [*texts[1 : EVIDENCE_LINES - 1], *both],
        wanted=mismatch.wanted,
        found=mismatch.declared,
        fix="Declare it as the header does." if warning else None,
        warning=warning,
        subject=mismatch.subject,
    )


def _not_pinned(wheel: str) -> Finding:
    message = f"the lock file does not name {wheel}, whose headers were borrowed"
    return finding("lock-mismatch", message, fix="Run `tfmatrix lock` to pin it.", warning=True)
