"""The flags of every command."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

from opverify.version import __version__


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="opverify",
        description="Is this WebGPU result for this ONNX operator right, and if not, why?",
        epilog="Settings can also be OPVERIFY_* variables, such as OPVERIFY_DATA_DIR and OPVERIFY_TOKEN.",
    )
    parser.add_argument("--version", action="version", version=f"opverify {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".")

    _add_serve_flags(command("serve", "start the HTTP service and its dashboard"))
    _add_server_flag(command("devices", "list the WebGPU adapters"))
    _add_check_flags(command("check", "verify case files, or the cases that come with opverify"))
    _add_hunt_flags(command("hunt", "generate cases, and shrink the ones that fail"))
    _add_model_flags(command("model", "find why a model is wrong on a runtime, and mend it"))
    _add_init_flags(command("init", "write a kernel folder to start from"))
    command("setup", "fetch the browsers' WGSL compiler, with npm")
    _add_worker_flags(command("worker", "lend this machine's adapters to a server's fleet"))
    credentials = command("credentials", "make the certificate and key that a fleet's members share")
    credentials.add_argument("folder", type=Path, metavar="FOLDER")
    return parser


def _add_data_dir_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="where runs are stored")


def _add_server_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--server", metavar="URL", help="use this server's GPUs; its token is OPVERIFY_TOKEN")


def _add_credentials_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--credentials", type=Path, metavar="FOLDER", help="from `opverify credentials`; a fleet needs it off loopback"
    )


def _add_worker_flags(parser: ArgumentParser) -> None:
    parser.add_argument("address", metavar="ADDRESS", help="the HOST:PORT of `opverify serve --fleet`")
    parser.add_argument("--name", help="its devices are then NAME/gpu0 and so on; by default the machine's name")
    _add_credentials_flag(parser)


def _add_serve_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--host", help="default 127.0.0.1; any other address requires a token")
    parser.add_argument("--port", type=int, help="default 8000; 0 picks a free one")
    parser.add_argument("--device", help="the adapter for cases that name none")
    parser.add_argument("--fleet", metavar="ADDRESS", help="let hosts join at this HOST:PORT")
    parser.add_argument("--cluster", metavar="ADDRESS", help="use the workers of the Dask scheduler at this HOST:PORT")
    _add_credentials_flag(parser)
    # For `Client()`: print only the URL, and stop when standard input ends.
    parser.add_argument("--private", action="store_true", help=SUPPRESS)
    _add_data_dir_flag(parser)


def _add_judging_flags(parser: ArgumentParser) -> None:
    """The flags of every command that judges a candidate and records a run."""
    parser.add_argument(
        "--with",
        dest="candidate",
        metavar="CANDIDATE",
        help="a kernel folder, onnxruntime:cpu, onnxruntime:webgpu, onnxruntime-web[@VERSION][:BACKEND], "
        "js:FILE.mjs, python:FILE.py:FUNCTION or command:PROGRAM; by default the built-in kernels",
    )
    parser.add_argument(
        "--against", metavar="CANDIDATE", help="an earlier candidate: show what is broken or fixed since"
    )
    _add_server_flag(parser)
    parser.add_argument(
        "--device",
        help="an id, a host or part of a name; 'all' for every kind; 'chromium' for a headless browser; "
        "'link' for someone else's browser; add ':baseline' for WebGPU's default limits",
    )
    parser.add_argument("--link-listen", metavar="HOST:PORT", help="where the link is served; default 127.0.0.1")
    parser.add_argument("--link-url", metavar="URL", help="the https address of a tunnel or proxy that leads there")
    parser.add_argument("--link-certificate", metavar="FILE.pem", help="a private key and its certificates")
    parser.add_argument("--timeout", dest="case_timeout", type=float, metavar="SECONDS", help="for one case")
    parser.add_argument(
        "--tint",
        choices=("auto", "required", "off"),
        help="whether your WGSL must also compile with Tint, as in browsers; by default, if that is installed",
    )
    parser.add_argument(
        "--strict", action="store_true", help="do not accept `ambiguous`: right only under another reading of the specs"
    )
    parser.add_argument(
        "--excuse",
        action="append",
        default=[],
        metavar="READING",
        help="accept a named shortcut, such as float16_arithmetic, however far off it leaves a result; may be repeated",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write a JSON report")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write a JUnit report")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write a Markdown report")
    parser.add_argument("--no-store", action="store_true", help="do not keep a local run")
    _add_data_dir_flag(parser)


def _add_check_flags(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="files or folders of cases")
    parser.add_argument("--op", metavar="NAME", help="only this operator; also names it for a test.json")
    parser.add_argument("--match", metavar="TEXT", help="only cases whose name contains this")
    parser.add_argument("--time", action="store_true", help="also time the kernels whose outputs are right")
    parser.add_argument(
        "--baseline", type=Path, metavar="FILE", help="an earlier JSON report: fail only on regressions"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="list passing cases too")
    _add_out_flag(parser)
    _add_judging_flags(parser)


def _add_hunt_flags(parser: ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP")
    parser.add_argument("--seconds", type=float, default=30.0, help="the time budget (default 30)")
    parser.add_argument("--cases", type=int, help="stop after this many cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="confine the cases, as in dtype=float32, rank=4 or mode=linear,cubic; may be repeated",
    )
    parser.add_argument("--first", action="store_true", help="stop soon after the first failure")
    _add_out_flag(parser)
    _add_judging_flags(parser)


def _add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", help="a file, or hf:OWNER/REPOSITORY/FILE")
    parser.add_argument("--inputs", type=Path, metavar="FILE.npz", help="inputs by name; the others are generated")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=LENGTH", help="a symbolic dimension")
    parser.add_argument("--seed", type=int, default=0, help="of the generated inputs")
    parser.add_argument(
        "--rank", type=int, metavar="N", help="measure the harm of N nodes; by default up to 3 if the model fails"
    )
    parser.add_argument("--repair", type=Path, metavar="OUT.onnx", help="write a mended model, if one is found")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every node, and every output")
    _add_out_flag(parser)
    _add_judging_flags(parser)


def _add_out_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("opverify-findings"), metavar="DIR", help="for failing cases")


def _add_init_flags(parser: ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP")
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="default: OP-kernel, in lower case")
