"""What the manual quotes from the source is still there, and its links lead somewhere."""

import re
import subprocess

import pytest
from conftest import ROOT

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


def read(path):
    return (ROOT / path).read_text()


def test_troubleshooting_quotes_only_messages_that_the_source_has():
    folders = ["gpu", "producers/lib", "server", "shm"]
    source = "".join(read(path) for folder in folders for path in (ROOT / folder).glob("*.c"))
    strings = [text.replace('\\"', '"') for text in re.findall(r'"((?:[^"\\\n]|\\.)*)"', source)]
    quoted = re.findall(r"^\| `(.*?)` \|", read("docs/troubleshooting.md"), re.MULTILINE)

    assert quoted
    for message in quoted:
        pattern = re.compile("%.+".join(map(re.escape, message.split("…"))))
        assert any(map(pattern.search, strings)), message


def test_the_servers_man_page_has_the_options_that_its_help_has(build):
    usage = subprocess.check_output([build / "pixringd", "--help"], text=True)
    terms = re.findall(r"^\.TP\n(.*)", read("docs/man/pixringd.8").replace("\\-", "-"), re.M)
    assert set(re.findall(r"--[a-z-]+", " ".join(terms))) == set(re.findall(r"--[a-z-]+", usage))


def test_the_librarys_man_page_has_the_prototypes_that_its_header_has():
    def prototypes(text):
        found = re.findall(r"^(?:static inline )?(\w[\w *]*pixring_\w+\([^)]*\))", text, re.M)
        return {" ".join(each.split()) for each in found if "_sized(" not in each}

    page, declared = read("docs/man/pixring.3"), prototypes(read("producers/lib/pixring.h"))
    assert declared and prototypes(page) == declared
    # `make install` makes a link for each name here.
    names = re.findall(r"pixring_\w+", page.split(".SH SYNOPSIS")[0])
    assert set(names) == set(re.findall(r"(\w+)\(", " ".join(declared)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
