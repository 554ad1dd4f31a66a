"""Fetches a model from the Hugging Face Hub as a GGUF file for llama.cpp, and prints its path.

OWNER/REPO/FILE.gguf is downloaded as it is. OWNER/REPO must be a SmolLM2 model, and is converted.
A model that is there already needs no network.
"""

import argparse
import sys
import tempfile
from pathlib import Path

SOURCE_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def fetch(repo: str, file: str, target: Path) -> None:
    # These take a second to import, which a model that is there already should not cost.
    from huggingface_hub import hf_hub_download
    from smollm_to_gguf import convert

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        for name in [file] if file else SOURCE_FILES:
            hf_hub_download(repo, name, local_dir=scratch)
        finished = Path(scratch, file or "model.gguf")
        if not file:
            convert(Path(scratch), finished)
        finished.replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="OWNER/REPO/FILE.gguf or OWNER/REPO")
    parser.add_argument("directory", type=Path, help="where models are kept")
    args = parser.parse_args()

    parts = args.model.split("/")
    repo, file = "/".join(parts[:2]), "/".join(parts[2:])
    if len(parts) < 2 or {"", ".", ".."} & set(parts) or (file and not file.endswith(".gguf")):
        parser.error(f"{args.model} is neither OWNER/REPO/FILE.gguf nor OWNER/REPO")
    target = args.directory / (args.model if file else f"{repo}.gguf")
    if not target.exists():
        print(f"Fetching {args.model}", file=sys.stderr)
        try:
            fetch(repo, file, target)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            sys.exit(f"Cannot fetch {args.model}: {cause}")
    print(target)


if __name__ == "__main__":
    main()
