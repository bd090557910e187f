"""What the server's benchmarks found, on its way to docs/performance.md."""

import re
import textwrap

from harness.rows import BUILD_DIR

FOLDER = BUILD_DIR / "serving-reports"


def report(name: str, findings: list[str]) -> None:
    """Prints them as a list, and keeps that for `publish`."""
    text = "".join(
        textwrap.fill(f"- {line}", 100, subsequent_indent="  ") + "\n" for line in findings
    )
    print(text, end="")
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / f"{name}.md").write_text(text, encoding="utf-8")


def publish(page: str) -> str:
    """Puts each kept report between the page's two comments that have its name."""

    def fill(place: re.Match[str]) -> str:
        path = FOLDER / f"{place['name']}.md"
        return f"{place[1]}\n{path.read_text('utf-8')}\n{place[3]}" if path.exists() else place[0]

    return re.sub(r"(<!-- (?P<name>\w+) -->\n).*?(<!-- end of \2 -->)", fill, page, flags=re.DOTALL)
