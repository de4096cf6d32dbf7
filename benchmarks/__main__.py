"""Run the named benchmark modules, or all of them, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

DIRECTORY = Path(__file__).parent
TOPICS = sorted(path.stem for path in DIRECTORY.glob("[!_]*.py"))

if unknown := set(sys.argv[1:]) - set(TOPICS):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are: {' '.join(TOPICS)}")
failed = []
for topic in sys.argv[1:] or TOPICS:
    print(f"\n## {topic}\n", flush=True)
    program = f"from benchmarks.{topic} import main; main()"
    if subprocess.run([sys.executable, "-c", program], cwd=DIRECTORY.parent).returncode:
        failed.append(topic)
sys.exit(f"failed: {' '.join(failed)}" if failed else 0)
