"""make fuzz: a bounded, seeded atheris run on the parsers."""

import gzip
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ec2secrets"]):
    from tests.sandbox import samples
    from tests.soak.parsing import EXAMPLES, WORDS, parse_everything

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for number, example in enumerate([*EXAMPLES, gzip.compress(samples.script("x"))]):
            (corpus / str(number)).write_bytes(example)
        escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in WORDS)
        Path(folder, "words").write_text("".join(f'"{word}"\n' for word in escaped))
        bounds = (
            "-seed=1 -runs=150000 -max_total_time=600 -max_len=16384 -timeout=2 -rss_limit_mb=512"
        )
        options = [*bounds.split(), f"-dict={folder}/words", "-verbosity=0", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], *options, *sys.argv[1:], str(corpus)], parse_everything)
        atheris.Fuzz()
