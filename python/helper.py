"""What the programs need of Python's libraries.

    helper.py REQUEST.json FOLDER    runs one step, and writes FOLDER/answer.json
    helper.py --serve                answers a search's questions, a line of JSON each, on the socket that is its input

`ropewalk` prepares inputs on the submitting host and keeps FOLDER in its cache, so only a search needs Python on a
compute node. Each step imports only what it needs. Nothing is unpickled, and no code that a checkpoint carries is run,
but for its chat template in a sandbox. Only `capture` runs the Python that a sweep names.
"""

import importlib
import json
import sys
from pathlib import Path

MODULE_OF_STEP = {
    "fetch": "prepare.downloads",
    "download": "prepare.downloads",
    "describe": "prepare.tokenizing",
    "encode": "prepare.tokenizing",
    "encode_within": "prepare.tokenizing",
    "decode": "prepare.tokenizing",
    "tokenize": "prepare.corpora",
    "retokenize": "prepare.key_windows",
    "chat_frame": "prepare.chat",
    "stop_tokens": "prepare.chat",
    "examples": "prepare.prompts",
    "prompts": "prepare.prompts",
    "capture": "prepare.modules",
    "check_sampler": "sampling",
    "draw": "figures",
    "write_events": "events",
}


def run_step(request_file: Path, folder: Path) -> None:
    request = json.loads(request_file.read_text())
    step = getattr(importlib.import_module("ropewalk." + MODULE_OF_STEP[request["step"]]), request["step"])
    (folder / "answer.json").write_text(json.dumps(step(request, folder)))


def main() -> None:
    try:
        if sys.argv[1] == "--serve":
            importlib.import_module("ropewalk.sampling").serve()
        else:
            run_step(Path(sys.argv[1]), Path(sys.argv[2]))
    except ImportError as error:
        sys.exit(
            f"failed: {sys.executable} lacks {error.name}. Install Ropewalk with pip, which brings all that it needs, "
            "or set ROPEWALK_PYTHON to a Python that has it"
        )
    except Exception as error:
        sys.exit("failed: " + " ".join(str(error).split()))


if __name__ == "__main__":
    main()
